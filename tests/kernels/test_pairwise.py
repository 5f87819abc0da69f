"""The steps and the samplers of ``PairwiseSGD``, seen through what it does to the tables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.kernels.pairwise_sgd import PairProblem, PairwiseSGD
from tests.kernels.conftest import only


def run(
    engine,
    values,
    users,
    items,
    rate,
    *,
    shares=None,
    candidates=1,
    bootstrap=False,
    penalties=(0, 0, 0),
):
    """Return the change of both tables and the figures. Negative values are seen, but not liked."""
    values, factors = np.array(values, float), users.shape[1]
    shares = np.ones(len(items), int) if shares is None else np.array(shares)
    liked, seen = sparse.csr_array(values.clip(0)), sparse.csr_array(values)
    problem = PairProblem(
        liked, seen, shares, candidates, bootstrap, penalties, np.ones(factors, "f4"), 1e-9
    )
    *tables, figures = PairwiseSGD(engine, problem)(
        engine.table(users), engine.table(items), rate, 0
    )
    return *(
        engine.to_host(new)[:, :factors] - old
        for new, old in zip(tables, (users, items), strict=True)
    ), figures


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("scale", [1, -1, 30, -30])
def test_a_step_is_the_gradient_of_the_objective(engine, bootstrap, scale):
    def objective(users, items):
        squares = 0.1 * users[0] @ users[0] + 0.2 * items[0] @ items[0] + 0.3 * items[2] @ items[2]
        return -jax.nn.log_sigmoid(users[0] @ (items[0] - items[2])) + squares / 2

    users, items = np.split(np.random.default_rng(0).normal(size=(4, 21)).astype("f4"), [1])
    users = users * np.float32(scale / 4)
    *steps, figures = run(
        engine, [[1, -1, 0]], users, items, 0.5, bootstrap=bootstrap, penalties=(0.1, 0.2, 0.3)
    )
    with jax.default_matmul_precision("highest"):
        right = jax.grad(objective, (0, 1))(jnp.array(users), jnp.array(items))
    for step, gradient in zip(steps, right, strict=True):
        assert_allclose(step, -0.5 * gradient, atol=1e-5)
    margin = users[0].astype(float) @ (items[0] - items[2])
    assert_allclose(figures, [1, np.logaddexp(0, -margin), margin > 0], atol=1e-4)


def draws(engine, values, **options):
    """Count each item's turns as the preferred one, less its turns as the negative."""
    values = np.array(values)
    users, items = np.ones((len(values), 1), "f4"), np.zeros((values.shape[1], 1), "f4")
    return run(engine, values, users, items, 1e-9, **options)[1][:, 0] / 0.5e-9


@pytest.mark.parametrize("bootstrap", [False, True])
def test_four_of_five_items_leave_only_the_fifth(engine, bootstrap):
    counts = draws(engine, [[1, 1, 0, 1, 1]] * 64 + [[1] * 5] * 64, bootstrap=bootstrap)
    assert (counts[[0, 1, 3, 4]] > 30).all()
    assert counts[2] == pytest.approx(-256, rel=0.2 if bootstrap else 1e-4)


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("shares", [[1] * 7, [500, 1, 2, 3, 9, 4, 5]])
def test_negatives_are_unseen_and_follow_their_shares(engine, bootstrap, shares):
    counts = draws(engine, [[-1, 0, 0, 1, -1, 0, -1]] * 6400, shares=shares, bootstrap=bootstrap)
    assert not counts[[0, 4, 6]].any()
    unseen = np.array(shares)[[1, 2, 5]]
    assert_allclose(-counts[[1, 2, 5]] / 6400, unseen / unseen.sum(), atol=0.025)


@only("arrays", "jax", "jax-on-device", "cupy", "triton")
def test_the_shares_of_all_seen_items_may_add_up_past_32_bits(engine):
    counts = draws(engine, [[-1, 0, 1, 0]] * 6400, shares=[10**6, 1, 2, 3])
    assert_allclose(counts / 6400, [0, -0.25, 1, -0.75], atol=0.025)


def test_only_the_bootstrap_repeats_preferences(engine):
    values = np.hstack([np.eye(640), np.zeros((640, 1))])
    values[:, :640] = 2 * values[:, :640] - 1
    assert_allclose(draws(engine, values)[:640], 1, rtol=1e-4)
    assert np.mean(draws(engine, values, bootstrap=True)[:640] == 0) == pytest.approx(
        1 / np.e, abs=0.06
    )


def test_the_highest_scored_candidate_is_the_negative(engine):
    users, items = np.ones((1, 1), "f4"), np.array([[0], [-1], [2], [1]], "f4")
    _, steps, figures = run(engine, [[1, 0, 0, 0]], users, items, 0.1, candidates=64)
    assert np.sign(steps[:, 0]).tolist() == [1, 0, -1, 0]
    assert figures.loss == pytest.approx(np.logaddexp(0, 2), rel=1e-5)


@only("jax", "jax-on-device", "cupy", "triton")
@pytest.mark.parametrize("bootstrap", [False, True])
def test_all_versions_on_batches_draw_the_same_triples(engine, bootstrap):
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 0, 1], (150, 300), p=[0.2, 0.75, 0.05])
    values[0], values[1], values[2] = 1, 0, np.arange(300) > 0
    options = {"shares": rng.integers(1, 9, 300), "bootstrap": bootstrap}
    assert_allclose(
        draws(engine, values, **options), draws(Backend(1), values, **options), atol=1e-3
    )
