from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import recsys_accel as ra
from tests.conftest import log_of
from tests.models.ratings.suite import LOG, MEAN, SPREAD, RatingModelSuite, best_biases, new_biases
from tests.models.suite import VALUES, all_scores


class TestBaseline(RatingModelSuite):
    model_class = ra.Baseline
    settings = (("regularization", 3.0), ("epochs", 60))
    changes = (("regularization", "auto"), ("user_regularization", 9), ("item_regularization", 0))

    def reference_scores(self, model, values):
        users, items = best_biases(values, 3, 3)
        return MEAN + users[:, None] + items

    def reference_fold_in(self, model, values):
        return MEAN + new_biases(model, values)[:, None] + model.item_biases_


class TestRandomRating(RatingModelSuite):
    model_class = ra.RandomRating
    explains = 0
    changes = (("seed", 1),)

    def reference_scores(self, model, values):
        return (
            MEAN
            + model.parameters_["user_factors"].astype(float) @ model.parameters_["item_factors"].T
        )

    def reference_fold_in(self, model, values):
        shares = (values != 0) / np.sqrt((values != 0).sum(1, keepdims=True))
        return MEAN + shares @ model.parameters_["item_keys"] @ model.parameters_["item_factors"].T


def test_weights_and_the_loss():
    weights = np.random.default_rng(0).uniform(1, 50, len(LOG))
    model = ra.Baseline(2, item_regularization=5, epochs=80).fit(replace(LOG, weights=weights))
    users, items = best_biases(VALUES, 2, 5, weights)
    assert_allclose(model.user_biases_, users, atol=1e-6)
    assert_allclose(model.item_biases_, items, atol=1e-6)
    errors = LOG.values - model.mean_ - users[LOG.user_codes] - items[LOG.item_codes]
    loss = weights @ errors**2 / weights.mean() + 2 * users @ users + 5 * items @ items
    assert model.history_["loss"][-1] == pytest.approx(loss)


@pytest.mark.parametrize("deviation", [0.2, 1.0])
def test_the_automatic_penalty_is_the_noise_over_the_signal(deviation):
    rng = np.random.default_rng(0)
    values = rng.normal(0, deviation, (3000, 1)) + rng.normal(0, 1, (3000, 40))
    model = ra.Baseline().fit(sparse.csr_array(values))
    assert model.parameters_["user_bias_penalty"][0] == pytest.approx(deviation**-2, rel=0.12)


def test_lists_follow_the_raw_scores_and_only_predict_clips():
    events = [("fan", "x", 1), ("a", "x", 0), ("a", 1, 0.1), ("a", 2, 0.4), ("a", 3, 0.2)]
    model = ra.Baseline(0, epochs=200).fit(log_of(*events))
    found = model.recommend("fan")
    assert found.item.tolist() == ["2", "3", "1"]
    assert_allclose(found.score, [1.4, 1.2, 1.1], atol=1e-5)
    assert model.predict("fan", found.item).tolist() == [1, 1, 1]


def test_random_ratings_are_normal_around_the_mean():
    data = ra.datasets.generate(2000, 500, 20_000)
    scores = ra.RandomRating().fit(data).recommend(k=500, exclude_seen=False).score[::97]
    assert (
        stats.kstest(scores, stats.norm(data.values.mean(), data.values.std()).cdf).statistic
        < 0.015
    )
    assert all_scores(ra.RandomRating().fit(LOG)).std() < SPREAD  # Clipped.


def test_ratings_past_float32_are_refused():
    with pytest.raises(ra.DataError, match="Scale them down"):
        ra.Baseline().fit(log_of((1, 1, 1e35), (1, 2, 1)))


def test_scores_that_round_to_one_come_in_the_order_of_ids(backend):
    """Beside a large mean, float32 cannot tell the items' biases apart."""
    ratings = 10_000 + 1e-4 * np.random.default_rng(0).random((6, 40))
    model = ra.Baseline(backend=backend).fit(sparse.csr_array(ratings))
    found = model.recommend(0, k=40, exclude_seen=False)
    assert sorted(zip(-found.score, found.item, strict=True)) == list(
        zip(-found.score, found.item, strict=True)
    )
    assert_allclose(found.score, model.predict(0, found.item), rtol=1e-5)
    assert model.recommend(0, k=5, exclude_seen=False).item.tolist() == found.item[:5].tolist()
