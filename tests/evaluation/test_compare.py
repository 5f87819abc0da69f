import json
from dataclasses import dataclass

import pytest

import recsys_accel as ra
from tests.conftest import log_of


@dataclass
class Broken(ra.Recommender):
    def learn(self, matrix):
        raise ZeroDivisionError("oops")


@pytest.fixture(scope="module")
def parts():
    return ra.split.by_user(ra.datasets.generate(300, 200, 9000))


def test_a_leaderboard(parts):
    given = [ra.Popular(), Broken(), ra.EASE(1), ra.EASE(), ra.Baseline()]
    board = ra.compare(given, *parts, ["recall@5", "coverage@5"], likes=4)
    assert list(board.models) == ["EASE()", "Popular", "EASE(regularization=1)", "Baseline"]
    right = ra.evaluate(ra.EASE().fit(parts[0].binarize(4)), parts[1], board.metrics, min_value=4)
    assert board.evaluations[board.best] == right
    assert board.models["Baseline"].mean_ == pytest.approx(parts[0].values.mean())
    assert not hasattr(given[0], "user_ids_")

    first, second, *_, last = json.loads(json.dumps(board.to_records(), allow_nan=False))
    assert (first["low"], first["high"], first["vs_best"]) == (*right.interval("recall@5"), 0)
    assert second["vs_best_low"] < second["vs_best"] == second["recall@5"] - first["recall@5"]
    assert (last["model"], last["error"], last["recall@5"]) == (
        "Broken",
        "ZeroDivisionError: oops",
        None,
    )
    assert board.to_pandas()["recall@5"].dtype == float


def test_lower_errors_come_first(parts):
    assert list(ra.compare({"a": ra.RandomRating(), "b": ra.Baseline()}, *parts).models) == [
        "b",
        "a",
    ]


def test_where_repeats_count_buying_again_joins_in():
    train = log_of((1, "x", 1), (1, "y", 9), (2, "x", 1))
    board = ra.compare([ra.Popular()], train, log_of((1, "y")), "hit_rate@1", exclude_seen=False)
    assert board.to_pandas()[["model", "hit_rate@1"]].to_numpy().tolist() == [
        ["BuyAgain", 1],
        ["Popular", 0],
    ]


def test_held_out_users_are_folded_in():
    train, history, test = ra.split.held_out_users(ra.datasets.load("cinema"), 200)
    board = ra.compare([ra.Popular(), ra.EASE()], train, test, history=history, likes=4)
    model = ra.EASE().fit(train.binarize(4))
    assert board.evaluations["EASE"] == ra.evaluate(
        model, test, history=history.binarize(4), min_value=4
    )
    assert board.difference("EASE", "Popular")[1] > 0


def test_what_cannot_be_compared(parts):
    with pytest.raises(ZeroDivisionError):
        ra.compare([Broken()], *parts)
    for models, options, cause in [
        ([ra.EASE], {}, "list of models"),
        ([ra.EASE(), ra.Baseline()], {"metrics": "rmse"}, "only ranks"),
        ([ra.EASE()], {"exclude": 1}, "'exclude'"),
    ]:
        with pytest.raises(ra.SettingError, match=cause):
            ra.compare(models, *parts, **options)
