import math
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score, ndcg_score

import recsys_accel as ra
from tests import reference
from tests.conftest import log_of


@pytest.fixture(scope="module")
def model():
    """Ranks 1, 2, ... 6 for "ann" and "bo", who have seen only item 0. "all" has seen it all."""
    events = [(f"fan{fan}", item) for item in range(1, 7) for fan in range(7 - item)]
    return ra.Popular().fit(
        log_of(*events, ("ann", 0), ("bo", 0), *(("all", item) for item in range(7)))
    )


def ann(*items):
    return log_of(*(("ann", item) for item in items))


@pytest.mark.parametrize(
    ("relevant", "metric", "value"),
    [
        ([1], "precision@5", 0.2),
        ([1], "precision@100", 0.01),
        ([1], "recall@5", 1),
        ([1, 1], "recall@5", 1),
        ([1, 2, 3], "ndcg@2", 1),
        ([1, 2, 3], "recall@2", 2 / 3),
        ([1, 2, 3], "capped_recall@2", 1),
        ([2, 4], "ndcg@5", (1 / math.log2(3) + 1 / math.log2(5)) / (1 + 1 / math.log2(3))),
        ([2, 4, 6], "map@5", (1 / 2 + 2 / 4) / 3),
        ([3, 4], "mrr@5", 1 / 3),
        ([3, 4], "mrr@2", 0),
        ([3], "hit_rate@2", 0),
        ([3], "HR@3", 1),
        ([1, 99], "recall@5", 0.5),
    ],
)
def test_by_hand(model, relevant, metric, value):
    assert ra.evaluate(model, ann(*relevant), metric) == {metric: pytest.approx(value)}


def test_a_short_list_is_measured_against_a_full_ideal(model):
    scores = ra.evaluate(model, ann(1, 2), ["ndcg@10"], candidates=[1])
    assert scores["ndcg@10"] == pytest.approx(0.613, abs=5e-4)


def test_who_is_left_out_is_counted(model):
    test = log_of(
        ("ann", 1, 1), ("ann", 0, 1), ("bo", 1, 2), ("bo", 1, -2), ("new", 1, 1), ("all", 99, 1)
    )
    scores = ra.evaluate(model, test, ["recall@3"])
    assert (scores.users.tolist(), scores.per_user["recall@3"].tolist()) == (["all", "ann"], [0, 1])
    assert scores.counts == {
        "scored_users": 2,
        "unknown_users": 1,
        "users_without_test_items": 7,
        "repeated_pairs": 1,
        "unknown_item_pairs": 1,
    }
    assert pickle.loads(pickle.dumps(scores)).counts == scores.counts


def test_repeats_count_when_seen_items_are_offered(model):
    assert ra.evaluate(model, ann(0, 1), "recall@1")["recall@1"] == 1
    assert ra.evaluate(model, ann(0, 1), "recall@1", exclude_seen=False)["recall@1"] == 0.5


def test_one_star_is_not_a_like(model):
    test = log_of(("ann", 1, 1), ("ann", 2, 5), ("ann", 3, 2), ("ann", 3, 2))
    assert ra.evaluate(model, test, ["mrr@5", "precision@5"], min_value=4) == {
        "mrr@5": 0.5,
        "precision@5": 0.2,
    }


def test_ids_meet_by_their_text(model):
    assert ra.evaluate(model, ann("1", "02"), "recall@5")["recall@5"] == 0.5
    by_text = ra.Popular().fit(log_of(("1", "7"), ("x", "8"), ("x", "y")))
    assert ra.evaluate(by_text, log_of((1, 8)), "mrr@5")["mrr@5"] == 1


def test_history_folds_users_in_beside_the_trained_ones(model):
    test = log_of(("new", 2), ("new", 1), ("ann", 2), ("nobody", 2))
    scores = ra.evaluate(model, test, "mrr@5", history=log_of(("new", 1), ("idle", 1)))
    assert dict(zip(scores.users, scores.per_user["mrr@5"], strict=True)) == {"ann": 0.5, "new": 1}
    assert (scores.counts["unknown_users"], scores.counts["repeated_pairs"]) == (1, 1)


def test_candidates_for_each_user(model):
    candidates = log_of(("ann", 5), ("ann", 6), ("bo", 6))
    scores = ra.evaluate(model, log_of(("ann", 6), ("bo", 6)), "mrr@5", candidates=candidates)
    assert scores.per_user["mrr@5"].tolist() == [0.5, 1]


@pytest.mark.parametrize("test", [("new", 1), ("ann", 0), ("ann", 1, 0)])
def test_scoring_nobody_is_an_error(model, test):
    with pytest.raises(ra.DataError, match="Nobody can be scored"):
        ra.evaluate(model, log_of(test))


@pytest.mark.parametrize("metrics", ["ndcg", "ndcg@0", "speed@3", []])
def test_unknown_metrics(model, metrics):
    with pytest.raises(ra.SettingError, match="ndcg@10"):
        ra.evaluate(model, ann(1), metrics)


def test_against_scikit_learn(backend):
    train, relevant = (reference.random_matrix(37, 23, 0.3, seed) for seed in (0, 1))
    model = ra.ImplicitALS(6, 4, 3.0, backend=backend).fit(train)
    scores = ra.evaluate(
        model, sparse.csr_array(relevant), ["ndcg@7", "map@23"], exclude_seen=False
    )
    truth, predicted = relevant.toarray() > 0, model.user_factors_ @ model.item_factors_.T
    assert scores["ndcg@7"] == pytest.approx(ndcg_score(truth, predicted, k=7))
    assert scores["map@23"] == pytest.approx(
        average_precision_score(truth, predicted, average="samples")
    )
    margin = 1.959964 * np.std(scores.per_user["ndcg@7"], ddof=1) / math.sqrt(37)
    assert scores.interval("ndcg@7") == pytest.approx(
        (scores["ndcg@7"] - margin, scores["ndcg@7"] + margin)
    )


def test_candidates_are_neither_a_count_nor_a_mask():
    train, test = ra.split.by_user(ra.datasets.generate(30, 120, 600))
    model = ra.Popular().fit(train)
    for count in (100, np.int64(100), 0.1, "all"):
        with pytest.raises(ra.SettingError, match="candidates takes a list of item ids"):
            ra.evaluate(model, test, candidates=count)
    mask = model.item_ids_ % 2 == 0
    for call in (
        lambda: ra.evaluate(model, test, candidates=mask),
        lambda: model.recommend(1, exclude=mask.tolist()),
        lambda: model.recommend(model.user_ids_ > 3),
    ):
        with pytest.raises(ra.UnknownIdError, match="not a mask of booleans"):
            call()
