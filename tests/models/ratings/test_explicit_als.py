from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import recsys_accel as ra
from tests.models.ratings.suite import LOG, RATED, RatingModelSuite, factor_scores, ridge_fold_in
from tests.models.suite import MATRIX, VALUES, all_scores


class TestExplicitALS(RatingModelSuite):
    model_class = ra.ExplicitALS
    explains = 1
    settings = (("factors", 3), ("epochs", 3), ("regularization", 2.0))
    changes = (
        ("factors", 4),
        ("epochs", 4),
        ("regularization", 3.0),
        ("frequency_scaling", 0.2),
        ("biases", False),
        ("bias_regularization", 1.0),
        ("solver", "exact"),
        ("cg_steps", 1),
    )

    def reference_scores(self, model, values):
        return factor_scores(model)

    def reference_fold_in(self, model, values):
        return ridge_fold_in(model, values, lambda _: 2.0001)


@pytest.mark.parametrize("biases", [True, False])
@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_it_minimises_its_objective(backend, biases, solver):
    weights = np.zeros(VALUES.shape)
    weights[RATED] = np.random.default_rng(0).uniform(1, 9, len(LOG))
    model = ra.ExplicitALS(3, 150, 0.6, 0.5, biases, 2.0, solver, backend=backend)
    model.fit(replace(LOG, weights=weights[RATED]))

    weights /= weights[RATED].mean()
    mean = np.average(VALUES, weights=weights)
    spread = np.sqrt(np.average((VALUES - mean) ** 2, weights=weights))
    users, items = model.user_factors_.astype(float), model.item_factors_.astype(float)
    own = (model.user_biases_, model.item_biases_) if biases else (np.zeros(37), np.zeros(23))
    errors = VALUES - mean - own[0][:, None] - own[1] - users @ items.T
    loss = (weights * errors**2).sum()
    for vectors, others, bias, pulls, rated in (
        (users, items, own[0], weights * errors, RATED),
        (items, users, own[1], (weights * errors).T, RATED.T),
    ):
        ridge = spread * 0.6 * rated.sum(1) ** 0.5
        assert_allclose(pulls @ others, ridge[:, None] * vectors, atol=0.02)
        assert_allclose(pulls.sum(1) * biases, 2 * bias, atol=0.02)
        loss += ridge @ (vectors**2).sum(1) + 2 * bias @ bias
    assert np.abs(users @ items.T).max() > 1
    assert model.history_["loss"][-1] == pytest.approx(loss, rel=1e-4)
    assert (np.diff(model.history_["loss"]) < 1e-4 * loss).all()


def test_folding_a_training_user_in_gives_their_scores(backend):
    model = ra.ExplicitALS(3, 4, 1.0, solver="exact", backend=backend).fit(MATRIX)
    assert_allclose(model.recommend_for(MATRIX).score, model.recommend().score, atol=1e-4)


@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_without_a_penalty_it_completes_a_low_rank_matrix(backend, solver):
    rng = np.random.default_rng(0)
    full = 3 + rng.uniform(-1, 1, (60, 2)) @ rng.uniform(-1, 1, (2, 40))
    known = sparse.csr_array(full * (rng.random(full.shape) < 0.6))
    model = ra.ExplicitALS(2, 40, 0, bias_regularization=0, solver=solver, backend=backend).fit(
        known
    )
    assert_allclose(all_scores(model), full.clip(known.data.min(), known.data.max()), atol=5e-3)


@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_more_factors_than_ratings_without_a_penalty(backend, solver):
    model = ra.ExplicitALS(30, 20, 0, solver=solver, backend=backend).fit(MATRIX)
    assert_allclose(all_scores(model)[RATED], VALUES[RATED], atol=0.02)


def test_scaling_the_automatic_penalty_is_refused():
    with pytest.raises(ra.SettingError, match="frequency_scaling needs a number"):
        ra.ExplicitALS(frequency_scaling=1).fit(MATRIX)
