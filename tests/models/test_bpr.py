import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import recsys_accel as ra
from tests.conftest import on_real_backends
from tests.models.suite import MATRIX, RankingModelSuite, all_scores


class TestBPR(RankingModelSuite):
    model_class = ra.BPR
    explains = 0
    elsewhere = ("loss",)
    settings = (("factors", 6), ("epochs", 4), ("negatives", "adaptive"), ("item_bias", True))
    changes = (
        ("factors", 7),
        ("epochs", 5),
        ("learning_rate", 0.02),
        ("regularization", 0.1),
        ("user_regularization", 0.2),
        ("positive_regularization", 0.2),
        ("negative_regularization", 0.2),
        ("item_bias", False),
        ("negatives", "uniform"),
        ("negatives", "popularity"),
        ("candidates", 2),
        ("sampling", "bootstrap"),
        ("schedule", "constant"),
        ("seed", 1),
    )
    samples = True

    def reference_scores(self, model, values):
        return model.user_factors_.astype(float) @ model.item_factors_.T

    def reference_fold_in(self, model, values):
        """Fit a margin of 3 over every pair of a liked item and any item."""
        vectors, bias = model.item_factors_[:, :-1].astype(float), model.item_factors_[:, -1]
        users = []
        for liked in values > 0:
            gaps = (vectors[liked, None] - vectors).reshape(-1, 6)
            wanted = 3 - (bias[liked, None] - bias).ravel()
            system = gaps.T @ gaps / len(gaps) + 4 * model.regularization * np.eye(6)
            users.append(np.linalg.solve(system, gaps.T @ wanted / len(gaps)))
        return np.array(users) @ vectors.T + bias


@pytest.fixture(scope="module")
def cinema():
    return ra.split.by_user(ra.datasets.load().binarize(4))


@pytest.mark.parametrize("sampling", ["shuffle", "bootstrap"])
@on_real_backends
def test_every_backend_and_order_reaches_the_same_quality(backend, sampling, cinema):
    def ndcg(**settings):
        model = ra.BPR(32, **settings).fit(cinema[0])
        assert model.history_["loss"][-1] < model.history_["loss"][0] * 0.6
        assert model.history_["auc"][-1] > 0.9
        return ra.evaluate(model, cinema[1], "ndcg@10")["ndcg@10"]

    found = ndcg(backend=backend, sampling=sampling)
    assert found == pytest.approx(ndcg(seed=1), abs=0.012)
    assert found > 0.21  # Popular has 0.16.


@pytest.mark.parametrize("item_bias", [False, True])
def test_folded_in_users_are_served_about_as_well_as_trained_ones(cinema, item_bias):
    train, test = cinema
    model = ra.BPR(item_bias=item_bias).fit(train)
    trained, folded = (
        ra.evaluate(model, test, "ndcg@10", history=one)["ndcg@10"] for one in (None, train)
    )
    assert folded > 0.9 * trained


def test_threads_are_reproducible_and_lose_no_quality():
    train, test = ra.split.by_user(ra.datasets.generate(4000, 1500, 300_000))
    one, four, again = (ra.BPR(16, 20, threads=threads).fit(train) for threads in (1, 4, 4))
    assert_array_equal(four.item_factors_, again.item_factors_)
    assert ra.evaluate(four, test, "ndcg@10") == pytest.approx(
        ra.evaluate(one, test, "ndcg@10"), abs=0.01
    )


def test_the_bias_column_stays_at_one(backend):
    model = ra.BPR(4, 3, item_bias=True, backend=backend).fit(MATRIX)
    assert (model.user_factors_[:, 4] == 1).all()
    assert model.item_factors_[:, 4].any()


def test_users_who_have_everything(backend):
    assert np.isfinite(
        all_scores(ra.BPR(4, 3, backend=backend).fit(sparse.csr_array(np.ones((3, 5)))))
    ).all()


def test_divergence_names_the_setting(backend):
    with pytest.raises(ra.SettingError, match="learning_rate=1000"):
        ra.BPR(learning_rate=1000, backend=backend).fit(MATRIX)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0),
        ("negative_regularization", -1),
        ("negatives", "hard"),
        ("candidates", 0),
        ("sampling", "x"),
    ],
)
def test_impossible_settings(name, value):
    with pytest.raises(ra.SettingError, match=f"^{name} must"):
        ra.BPR(**{name: value}).fit(MATRIX)
