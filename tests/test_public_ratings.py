"""Errors on public sets of ratings. They skip without ``RECSYS_ACCEL_TEST_DATA``."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

import recsys_accel as ra
from tests.conftest import slow

FILES = {
    "ml-100k": "ml-100k/u.data",
    "ml-1m": "ml-1m-ratings/ratings.csv.gz",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "movietweetings": "movietweetings-100k/ratings.dat",
}


@pytest.fixture(scope="module")
def rmse(public_data):
    """Give a model's mean RMSE over five folds."""
    folds = cache(lambda name: list(ra.split.k_fold(ra.read(public_data / FILES[name]), 5)))

    def measure(name, model):
        error = np.mean(
            [ra.evaluate(model.fit(train), test)["rmse"] for train, test in folds(name)]
        )
        print(f"{name} {model} {error:.4f}")
        return error

    return measure


@pytest.mark.parametrize(
    ("name", "model", "most"),
    [
        ("ml-100k", ra.FunkSVD(100, 20, 0.005, 0.02), 0.939),
        ("ml-100k", ra.FunkSVD(100, 20, 0.005, 0.02, biases=False), 0.943),
        ("ml-100k", ra.FunkSVD(), 0.915),
        ("ml-100k", ra.FunkSVD(20, 20, 0.007, 0.02, implicit=True), 0.924),
        ("ml-100k", ra.Baseline(user_regularization=15, item_regularization=10), 0.945),
        ("ml-100k", ra.ItemKNN(40, "pearson", feedback="ratings"), 0.931),
        ("ml-100k", ra.UserKNN(40, "pearson", feedback="ratings"), 0.936),
        ("ml-1m", ra.FunkSVD(100, 20, 0.005, 0.02), 0.873),
        ("ml-1m", ra.FunkSVD(), 0.850),
        ("ml-1m", ra.FunkSVD(20, 20, 0.007, 0.02, implicit=True), 0.862),
    ],
    ids=str,
)
def test_the_figures_that_surprise_publishes(rmse, name, model, most):
    assert most - 0.02 < rmse(name, model) < most


def test_guessing(rmse):
    assert rmse("ml-100k", ra.RandomRating()) == pytest.approx(1.518, abs=0.02)


def test_each_technique_lowers_the_error(rmse):
    steps = [{"biases": False}, {}, {"implicit": True}, {"implicit": True, "temporal": True}]
    errors = [rmse("ml-100k", ra.FunkSVD(**step)) for step in steps]
    assert all(before - after > 0.001 for before, after in pairwise(errors))


@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=slow if one == "ml-1m" else ()) for one in FILES]
)
def test_no_default_is_worse_than_the_biases_alone(rmse, name):
    models = [ra.FunkSVD(), ra.FunkSVD(implicit=True), ra.ExplicitALS()]
    models += [one(feedback="ratings") for one in (ra.TruncatedSVD, ra.ItemKNN)]
    assert max(rmse(name, model) for model in models) < rmse(name, ra.Baseline()) + 0.002


def test_real_zeros_count(public_data):
    data = ra.read(public_data / FILES["movietweetings"])
    assert (data.values == 0).any()
    assert ra.evaluate(ra.Baseline().fit(data), data).counts["scored_ratings"] == 100_000
    assert ra.Baseline().fit(data).mean_ == pytest.approx(data.values.mean(), abs=1e-12)
