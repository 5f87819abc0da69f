"""``RatingSGD`` against the gradient of its objective."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from recsys_accel.kernels.rating_sgd import Pulls, RatingProblem, RatingSGD, RatingState
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from tests import reference


def pose(matrix, factors, terms):
    """Return a problem, a state and pulls. Each further bias belongs to one user."""
    rng, (users, items) = np.random.default_rng(0), matrix.shape
    size = users + items + terms * users

    def draw(*shape, low=-0.5):
        return rng.uniform(low, 0.5, shape).astype("f4")

    features = users + items + matrix.tocoo().row[:, None] * terms + np.arange(terms)
    rules = (draw(count, low=0) for count in (users, items, size, size))
    problem = RatingProblem(
        matrix.astype("f4"),
        3 * draw(matrix.nnz, low=0),
        features,
        draw(matrix.nnz, terms),
        *rules,
        1e-9,
    )
    tables = [draw(rows, factors) for rows in (users, items, users, items)]
    return problem, RatingState(*tables[:2], draw(size)), tables[2:]


def objective(state, problem, pulls):
    rows, columns = problem.targets.tocoo().coords
    own = np.column_stack([rows, problem.targets.shape[0] + columns, problem.features])
    p, q, biases = state.users[rows], state.items[columns], state.biases[own]
    estimates = (
        (p * q).sum(1) + biases[:, :2].sum(1) + (biases[:, 2:] * problem.coefficients).sum(1)
    )
    errors = (problem.weights * (problem.targets.data - estimates) ** 2).sum()
    penalty = problem.user_penalties[rows] @ (p**2).sum(1) + problem.item_penalties[columns] @ (
        q**2
    ).sum(1)
    penalty += (problem.bias_penalties[own] * biases**2).sum()
    return (errors + penalty) / 2 - (pulls[0][rows] * p).sum() - (
        pulls[1][columns] * q
    ).sum(), errors


def check_epoch(engine, matrix, factors, terms, pulled, rate, tolerance):
    problem, state, pulls = pose(matrix, factors, terms)
    placed = {
        name: engine.preparing.to_device(getattr(problem, name))
        for name in ("weights", "features", "coefficients")
    }
    placed["targets"] = SparseMatrix.of(engine, problem.targets)
    after, errors = RatingSGD(engine, replace(problem, **placed), factors)(
        RatingState(
            engine.table(state.users),
            engine.table(state.items),
            engine.to_device(state.biases.copy()),
        ),
        Pulls(*(engine.table(one) for one in pulls[:pulled])),
        rate,
        0,
    )
    pulls = [one * (side < pulled) for side, one in enumerate(pulls)]
    with jax.enable_x64(True):
        wide = RatingState(*(one.astype(float) for one in state))
        right, right_errors = jax.grad(objective, has_aux=True)(wide, problem, pulls)
    for new, old, gradient, gain in zip(
        after, state, right, (1, 1, problem.bias_gains), strict=True
    ):
        step, right_step = (
            engine.to_host(new)[..., : old.shape[-1]] - old,
            -rate * gain * np.array(gradient),
        )
        assert_allclose(step, right_step, atol=tolerance * np.abs(right_step).max())
    assert errors == pytest.approx(float(right_errors), rel=tolerance)


@pytest.mark.parametrize(
    ("factors", "terms", "pulled"), [(5, 0, 0), (21, 3, 1), (5, 1, 2), (130, 2, 2)]
)
def test_a_step_is_the_gradient_of_the_objective(engine, factors, terms, pulled):
    apart = sparse.csr_array(([0.0, 2.0, -1.0], [3, 0, 2], [0, 1, 1, 2, 3]), (4, 5))
    check_epoch(engine, apart, factors, terms, pulled, 0.3, 1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_an_epoch_of_short_steps_meets_every_rating_once(engine, threads, monkeypatch):
    monkeypatch.setattr("recsys_accel.kernels.rating_sgd.numba._BLOCK_RATINGS", 10)
    monkeypatch.setattr("recsys_accel.kernels.rating_sgd.numba._TASK_RUNS", 4)
    matrix = sparse.vstack([reference.random_matrix(20, 75, 0.1), np.ones((1, 75))], "csr")
    engine.threads = threads
    check_epoch(engine, matrix, 5, 1, 2, 2e-5, 3e-3)
