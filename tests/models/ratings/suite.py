"""The tests that every model of ratings inherits, beside those of all models."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import recsys_accel as ra
from tests.conftest import log_of, on_one_backend
from tests.models.suite import MATRIX, VALUES, ModelSuite, all_scores, lists

RATED = VALUES != 0
MEAN, SPREAD = VALUES[RATED].mean(), VALUES[RATED].std()
LOG = ra.Interactions.from_sparse(MATRIX)


def best_biases(values, user_penalty, item_penalty, weights=None):
    """Solve the ridge regression of ``Baseline`` as one dense system."""
    users, items = np.nonzero(values)
    weights = np.ones(len(users)) if weights is None else weights / weights.mean()
    design = np.hstack([np.eye(len(values))[users], np.eye(values.shape[1])[items]])
    ridge = np.diag(np.repeat([user_penalty, item_penalty], values.shape))
    centred = values[users, items] - np.average(values[users, items], weights=weights)
    solved = np.linalg.solve(design.T * weights @ design + ridge, design.T * weights @ centred)
    return np.split(solved, [len(values)])


def new_biases(model, values):
    """Return the biases of users with these dense ratings, against the model's items."""
    rest = (values != 0) * (values - MEAN - model.item_biases_)
    return rest.sum(1) / ((values != 0).sum(1) + model.parameters_["user_bias_penalty"][0])


def factor_scores(model):
    products = model.user_factors_.astype(float) @ model.item_factors_.T
    return MEAN + model.user_biases_[:, None] + model.item_biases_ + products


def ridge_fold_in(model, values, ridge, start=None):
    """Return the scores of new users. ``ridge`` is a function of their number of ratings."""
    items, scores = model.item_factors_.astype(float), []
    design = np.column_stack([items, np.ones(len(items))])
    for at, row in enumerate(values):
        rated = row != 0
        base = MEAN + model.item_biases_ + (0 if start is None else items @ start[at])
        penalties = [SPREAD * ridge(rated.sum())] * model.factors
        system = design[rated].T @ design[rated] + np.diag(
            [*penalties, *model.parameters_["user_bias_penalty"]]
        )
        scores.append(base + design @ np.linalg.solve(system, (row - base)[rated] @ design[rated]))
    return np.array(scores)


class RatingModelSuite(ModelSuite):
    limits = (1, 8)
    basket_value = 8

    @pytest.mark.parametrize(
        ("unit", "origin"),
        [(20 / 7, -90 / 7), (100 / 7, -100 / 7), (1, 10_000), (1e-9, 0), (1e20, 0)],
    )
    def test_another_scale_gives_the_same_predictions_rescaled(self, make, model, unit, origin):
        other = make().fit(replace(LOG, values=LOG.values * unit + origin))
        assert_allclose(
            (all_scores(other).astype(float) - origin) / unit, all_scores(model), atol=2e-3
        )
        history = log_of((0, 3, 2.0), (0, 5, 7.0), (0, 8, 4.0))
        found = other.recommend_for(replace(history, values=history.values * unit + origin))
        assert_allclose(
            (found.score.astype(float) - origin) / unit,
            model.recommend_for(history).score,
            atol=2e-3,
        )

    def test_zero_is_a_rating(self, make, model, tmp_path):
        shifted = sparse.csr_array((MATRIX.data - 1, MATRIX.indices, MATRIX.indptr), MATRIX.shape)
        make().fit(shifted).save(tmp_path / "model")
        opened = ra.load(tmp_path / "model")
        assert_allclose(all_scores(opened), all_scores(model) - 1, atol=1e-4)
        assert len(opened.recommend(k=23)) == (~RATED).sum()

    @on_one_backend
    def test_the_latest_rating_of_a_pair_counts(self, make, model):
        rows = [(*pair, VALUES[tuple(pair)]) for pair in np.argwhere(RATED).tolist()]
        stale = [(user, item, 99) for user, item, _ in rows[::3]]
        by_time = [(*row, 2000) for row in rows[::-1]] + [(*row, 1000) for row in stale]
        for log in (log_of(*stale, *rows), log_of(*by_time)):
            assert_allclose(all_scores(make().fit(log)), all_scores(model), atol=1e-5)

    @on_one_backend
    def test_what_is_filtered_out_or_weightless_is_only_seen(self, make, tmp_path):
        low = LOG.values < 2
        plain = make().fit(LOG.filter(min_value=2, keep_seen=False))
        for log in (LOG.filter(min_value=2), replace(LOG, weights=3.0 * ~low)):
            make().fit(log).save(tmp_path / "model")
            opened = ra.load(tmp_path / "model")
            assert_allclose(all_scores(opened), all_scores(plain), atol=1e-4)
            assert len(opened.recommend(k=23)) == (~RATED).sum()
            assert len(opened.recommend_for(log, k=23)) == (~RATED).sum()

    def test_unknown_users_and_items_get_the_biases(self, model):
        biased = model if hasattr(model, "user_biases_") else ra.Baseline().fit(MATRIX)
        users, items = biased.user_biases_, biased.item_biases_
        found = model.predict([99, 3, 99], [5, 77, 77], unknown="fallback")
        assert_allclose(found, MEAN + np.array([items[5], users[3], 0]), atol=1e-5)
        best = np.argsort(-items)[:3].tolist()
        assert lists(model.recommend(99, k=3, unknown="fallback")) == {99: best}
        assert model.recommend_for([777], k=3).item.tolist() == best

    def test_equal_ratings_are_predicted(self, make):
        model = make().fit(replace(LOG, values=np.full(len(LOG), 0.1)))
        assert_array_equal(all_scores(model), np.float32(0.1))
        assert np.isfinite(model.recommend().score).all()

    @on_one_backend
    def test_data_without_ratings_is_refused(self, make, model):
        with pytest.raises(ra.DataError, match=r"needs ratings.*no values.*value="):
            make().fit(log_of((1, 2), (2, 3)))
        with pytest.raises(ra.DataError, match=r"needs ratings.*values of this data are 1"):
            make().fit(sparse.csr_array(RATED))
        with pytest.raises(ra.DataError, match="needs ratings"):
            model.recommend_for(log_of((1, 2)))
