"""The three ways to a list: from scores, from factors and from weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from recsys_accel.backends import get_backend
from recsys_accel.kernels.factor_top_k import FactorTopK
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.selection import Selection
from recsys_accel.kernels.weighted_top_k import WeightedTopK
from tests import reference
from tests.kernels.conftest import only, scaled, vectors


def lists_of(seen):
    return Lists.of(sparse.csr_array(seen)).take(slice(-1))


def top_k(engine, users, items, k, seen, allowed=None):
    return FactorTopK(engine, items)(users, k, lists_of(seen), allowed)


def check(found, scores, is_open):
    right = reference.top_k(scores, found.items.shape[1], is_open)
    assert_array_equal(found.items, right)
    assert_array_equal(
        found.scores, np.where(right < 0, -np.inf, np.take_along_axis(scores, right, 1))
    )


@pytest.mark.parametrize(("items", "k"), [(1, 1), (33, 33), (5003, 1), (5003, 40), (5003, 300)])
def test_scores_with_ties_zeros_and_minus_infinity(engine, items, k):
    rng, users = np.random.default_rng(k), scaled(engine, 13, 4)
    scores = np.rint(rng.normal(-6, 2, (users, items))).astype("f4")  # Both zeros are among them.
    scores[1], scores[2, 5:] = 7, -np.inf
    seen, allowed = rng.random(scores.shape) < 0.3, rng.random(items) < 0.9
    found = Selection(engine)(engine.to_device(scores.copy()), k, lists_of(seen), allowed)
    check(found, scores, ~seen & allowed & (scores > -np.inf))


@only("numpy", "jax", "cupy", "triton")
def test_a_catalogue_of_half_a_million(engine):
    scores = vectors(1, 530_001)
    scores[0, [0, 32 * 128, 32 * 128**2, 32 * 128**2 + 1, -1]] = 9, 8, 9, 7, 8
    found = Selection(engine)(engine.to_device(scores.copy()), 12, Lists.empty(1), None)
    check(found, scores, np.ones(scores.shape, bool))


def test_lists_that_are_scattered_repeated_and_out_of_order(engine):
    seen = np.random.default_rng(0).random((200, 70)) < 0.5
    for rows in ([199, 3, 3, -1, 100], [5, 4, -1, 6, 6]):
        scores, excluded = vectors(5, 70), Lists.of(sparse.csr_array(seen)).take(np.array(rows))
        found = Selection(engine)(engine.to_device(scores.copy()), 3, excluded, None)
        check(found, scores, ~np.pad(seen, [(0, 1), (0, 0)])[rows])


@pytest.mark.parametrize("k", [1, 7, 300, 5003])
def test_long_lists_of_a_long_catalogue_with_ties(engine, k):
    rng, count = np.random.default_rng(k), scaled(engine, 13, 1 if k > 7 else 3)
    users, items = (rng.integers(-3, 4, (rows, 6)).astype(np.float32) for rows in (count, 5003))
    seen = rng.random((count, 5003)) < scaled(engine, 0.3, 0.9)
    check(top_k(engine, users, items, k, seen), users @ items.T, ~seen)


@pytest.mark.parametrize("k", [1, 7, 333])
def test_factors_with_ties_exclusions_and_skewed_norms(engine, k):
    count = scaled(engine, 410, {1: 135, 7: 12, 333: 6}[k])
    engine.block_scores, rng = (
        scaled(engine, 50_000, 1430 if k == 1 else 50),
        np.random.default_rng(k),
    )
    # Whole numbers make the products exact, and tie often.
    users = np.rint(vectors(count, 6))
    items = np.rint(vectors(333, 6) * rng.lognormal(size=(333, 1))).astype(np.float32)
    seen, allowed = rng.random((count, 333)) < 0.2, rng.random(333) < 0.8
    users[3], seen[4], seen[5] = 0, True, False
    check(
        top_k(engine, users, items, k, seen, allowed),
        users.astype(float) @ items.T,
        ~seen & allowed,
    )


@pytest.mark.parametrize("factors", [1, 33, 130])
@pytest.mark.parametrize("size", [2.0**-60, 1, 2.0**70])
def test_factors_that_differ_only_past_their_tenth_bit(engine, factors, size):
    rng = np.random.default_rng(factors)
    users = rng.integers(1, 3, (2, factors)).astype("f4") / np.float32(size**0.5)
    items = (size * (1 + rng.integers(31, size=(300, factors)) / 2**15)).astype("f4")
    seen, on_device = np.zeros((2, 300), bool), map(engine.to_device, (users, items))
    check(top_k(engine, *on_device, 5, seen), users.astype(float) @ items.T, ~seen)


def test_every_score_is_negative(engine):
    items = -np.arange(1, 301, dtype=np.float32)[::-1, None]
    found = top_k(engine, np.ones((1, 1), "f4"), items, 3, np.eye(1, 300, 298))
    assert found.items.tolist() == [[299, 297, 296]]
    assert found.scores.tolist() == [[-1, -3, -4]]


@given(st.integers(1, 30), st.integers(1, 400), st.integers(1, 20), st.integers(0, 999))
def test_the_norm_bound_never_loses_an_item(users, items, factors, seed):
    rng = np.random.default_rng(seed)
    left = rng.integers(-3, 4, (users, factors)).astype(np.float32)
    right = (rng.integers(-2, 3, (items, factors)) * rng.zipf(2, (items, 1)).clip(0, 99)).astype(
        "f4"
    )
    seen, k = rng.random((users, items)) < rng.random(), int(rng.integers(1, items + 1) ** 0.5)
    found = top_k(get_backend("numpy"), left, right, k, seen)
    assert_array_equal(found.items, reference.top_k(left @ right.T, k, ~seen))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [5, 333])
def test_weights_with_ties_zeros_and_negative_entries(engine, form, k):
    rng, count = np.random.default_rng(k), scaled(engine, 256, 3 if k > 5 else 20)
    engine.block_scores = scaled(engine, 50_000, 100)
    weights = (rng.integers(-2, 3, (60, 333)) * (rng.random((60, 333)) < 0.02)).astype("f4")
    queries = (rng.random((count, 60)) < rng.random((count, 1)) ** 4).astype("f4")
    queries[0], queries[1] = 1, 0
    seen, allowed = rng.random((count, 333)) < 0.2, rng.random(333) < 0.8
    found = WeightedTopK(engine, form(weights))(
        sparse.csr_array(queries), k, lists_of(seen), allowed
    )
    check(found, queries @ weights, ~seen & allowed)


def test_no_item_is_lost_where_the_order_of_adding_decides(engine):
    rng = np.random.default_rng(0)
    weights = rng.permuted(np.tile(vectors(90, 1), 150), axis=0)  # Each column has the same sum.
    everything = sparse.csr_array(np.ones((1, 90), "f4"))
    found = WeightedTopK(engine, weights)(everything, 150, Lists.empty(1), None)
    assert sorted(found.items[0]) == list(range(150))
    assert (np.diff(found.scores) <= 0).all()
    assert_allclose(found.scores, weights[:, 0].sum(dtype=float), atol=2e-5)


@pytest.mark.parametrize("dense", [False, True])
def test_weighted_pairs(engine, dense):
    rng = np.random.default_rng(0)
    weights = vectors(40, 300) * (rng.random((40, 300)) < np.linspace(0, 1, 40)[:, None] ** 3)
    queries = sparse.random_array((23, 40), density=0.2, rng=rng, format="csr", dtype=np.float32)
    rows = np.repeat(np.arange(23), rng.choice([0, 1, 5, 400], 23))
    columns = rng.integers(300, size=len(rows))
    kernel = WeightedTopK(engine, weights if dense else sparse.csr_array(weights))
    found = kernel.pairs(queries, rows, columns)
    assert_allclose(found, (queries @ weights.astype(float))[rows, columns], atol=1e-5)
