"""What a researcher writes: a model from two methods, or a loss from one function."""

import pickle
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import recsys_accel as ra
from tests.conftest import run_python
from tests.models.suite import MATRIX, VALUES, RankingModelSuite, all_scores


@dataclass
class Walk(ra.Recommender):
    power: float = 0.5

    def learn(self, matrix):
        matrix.data[:] = 1  # It may spoil its copy.
        return {
            "links": matrix.T @ matrix,
            "counts": matrix.sum(axis=0) + 1,
            "users": matrix.shape[0],
        }

    def score(self, parameters, matrix):
        matrix.data[:] = 1 / parameters["users"]
        return (matrix @ parameters["links"].power(1)).toarray() / parameters[
            "counts"
        ] ** self.power


class TestWalk(RankingModelSuite):
    model_class = Walk
    changes = (("power", 1.0),)
    explains = 0
    large = (60_000, 2000, 200_000)

    def reference_scores(self, model, values):
        liked = 1.0 * (VALUES > 0)
        return (values > 0) @ liked.T @ liked / np.sqrt(liked.sum(axis=0) + 1) / 37

    reference_fold_in = reference_scores


def test_it_is_tuned_and_compared_like_the_rest():
    train, test = ra.split.by_user(ra.datasets.load("cinema").binarize(4))
    tuning = ra.tune(Walk(), {"power": [0.5, 5]}, train, split=2)
    assert tuning.best_params == {"power": 0.5}
    assert ra.compare([ra.Popular(), tuning.best_model], train, test, ["auc"]).best == "Walk"


def test_a_model_of_ratings():
    @dataclass
    class ItemMean(ra.RatingModel):
        def learn(self, matrix):
            return {"means": matrix.sum(axis=0) / np.bincount(matrix.indices)}

        def score(self, parameters, matrix):
            return parameters["means"]

    model = ItemMean().fit({"user": [1, 2, 2], "item": ["x", "x", "y"], "rating": [0, 4, 5]})
    assert model.predict(1, ["x", "y"]).tolist() == [2, 5]
    assert ra.evaluate(model, {"user": [1], "item": ["y"], "rating": [3]})["mae"] == 2


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"learn": lambda *_: np.ones(3)}, "dict of arrays"),
        ({"learn": lambda *_: {"a": print}}, "'a' as builtin"),
        ({"learn": lambda *_: {"a:json": 1}}, "Name each array"),
        ({"learn": lambda *_: {}, "score": lambda *_: np.ones((23, 37))}, r"shape \(23, 37\)"),
        ({"learn": lambda *_: {}, "score": lambda *_: np.full(23, np.nan)}, "NaN"),
        ({"learn": lambda *_: {}}, "needs a method score"),
    ],
)
def test_slips_are_named(methods, cause):
    with pytest.raises(ra.SettingError, match=cause):
        type("Slip", (ra.Recommender,), methods)().fit(MATRIX).recommend()


def test_settings_without_the_decorator_are_named():
    class Slip(ra.Recommender):
        power: float = 1

    with pytest.raises(ra.SettingError, match="@dataclass"):
        Slip().fit(MATRIX)


def logistic(margin):
    return -jax.nn.log_sigmoid(margin)


@pytest.mark.parametrize(
    "loss",
    [
        logistic,
        lambda liked, other: logistic(liked - other),
        lambda p, a, b, unused=0: logistic(p @ (a - b)),
    ],
)
def test_the_logistic_loss_as_a_function_gives_bpr(loss):
    own, usual = (
        ra.BPR(4, 3, item_bias=True, **one).fit(MATRIX)
        for one in ({"loss": loss}, {"backend": "jax"})
    )
    assert own.backend_ == "jax"
    assert_allclose(all_scores(own), all_scores(usual), atol=1e-4)
    assert_allclose(own.history_["loss"], usual.history_["loss"], rtol=1e-4)


def test_another_loss_learns_and_serves_without_the_function(tmp_path):
    def hinge(margin):
        return jnp.maximum(0, 1 - margin)

    train, test = ra.split.by_user(ra.datasets.load("cinema").binarize(4))
    model = ra.BPR(16, 20, 0.05, loss=hinge).fit(train)
    assert (
        ra.evaluate(model, test)["ndcg@10"]
        > 1.3 * ra.evaluate(ra.Popular().fit(train), test)["ndcg@10"]
    )
    model.save(path := tmp_path / "model")
    code = f"import sys, recsys_accel as ra; model = ra.load({str(path)!r})\n"
    code += "print(model.recommend(3).item, 'jax' in sys.modules)"
    assert run_python(code) == f"{model.recommend(3).item} False"

    with pytest.raises(ra.SettingError, match=r"function: hinge.*set_params"):
        ra.load(path).update(test)
    again = ra.load(path, "jax").set_params(loss=hinge).update(test)
    assert_allclose(again.item_factors_, model.update(test).item_factors_, atol=1e-5)


def test_a_model_with_a_loss_clones_and_pickles():
    model = ra.BPR(4, 1, loss=logistic).fit(MATRIX)
    assert clone(model).loss is logistic
    assert_allclose(all_scores(pickle.loads(pickle.dumps(model))), all_scores(model))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"loss": logistic, "backend": "numpy"},
            "loss of your own, backend must be one of 'auto', 'jax'",
        ),
        ({"loss": lambda: 0}, "loss takes"),
        ({"loss": lambda margin: jnp.ones(2) * margin}, "one JAX number"),
        ({"loss": lambda margin: jnp.sqrt(margin)}, "not finite"),
        ({"loss": "hinge"}, "'logistic'"),
    ],
)
def test_impossible_losses(settings, cause):
    with pytest.raises(ra.SettingError, match=cause):
        ra.BPR(4, 1, **settings).fit(sparse.csr_array(VALUES))


def test_it_is_an_object_like_the_others(tmp_path):
    assert (repr(Walk(power=1)), len({Walk(), Walk()})) == ("Walk(power=1)", 2)
    with pytest.raises(ra.SettingError, match="settings or notes: a function"):
        Walk(power=logistic).fit(MATRIX).save(tmp_path / "model")
