"""Arrays of more than 2**31 entries. Only their ends are touched, so the rest takes no memory."""

import os
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from recsys_accel.kernels.cooccurrence import Cooccurrence
from recsys_accel.kernels.factor_top_k import FactorTopK
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.pairwise_sgd import PairProblem, PairwiseSGD
from recsys_accel.kernels.rating_sgd import Pulls, RatingProblem, RatingSGD, RatingState
from recsys_accel.kernels.row_solves import RowSolver
from recsys_accel.kernels.selection import Selection
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.weighted_top_k import WeightedTopK
from tests import reference
from tests.kernels.conftest import only, vectors

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs memory that is given on demand")

WIDTH = 256
FAR = 2**31 // WIDTH
"""The first row of a table that 32 bits cannot reach."""
SIDE = 46_400


def ending_in(engine, block, rows):
    """Return a matrix with this many rows of zeros before a block."""
    matrix = engine.zeros((rows + len(block), block.shape[1]), block.dtype)
    return engine.put(matrix, rows, 0, engine.to_device(block))


def run_only(engine, monkeypatch, choose):
    """Spare the interpreter the programs of a launch that ``choose`` leaves out."""
    monkeypatch.setattr(engine.launch, "choose", choose, raising=False)


@only("numpy", "triton")
@pytest.mark.parametrize("steps", [2, None])
def test_the_entries_and_the_fixed_table_of_als(engine, steps):
    if steps is None and engine.name != "numpy":
        pytest.skip("the exact solver is not fused")
    problems = reference.problems_of(np.array([5, 0, 130, 4100]), 5000, steps)
    fixed, start, spectrum = vectors(5000, WIDTH), vectors(4, WIDTH), np.full(WIDTH, 50, "f4")
    far = {"indices": (problems.indices + FAR).astype("i4")}
    far |= {"weights": problems.weights, "targets": problems.targets}
    far = {name: ending_in(engine, one[:, None], 2**31)[:, 0] for name, one in far.items()}
    solver = RowSolver(engine, replace(problems, indptr=problems.indptr + 2**31, **far), WIDTH)
    solved, _ = solver(ending_in(engine, fixed, FAR), spectrum, engine.table(start))
    right, _ = reference.solve_rows(problems, fixed, spectrum, start)
    assert_allclose(engine.to_host(solved), right, atol=5e-5)


@only("triton")
def test_the_solved_table_of_als(engine, monkeypatch):
    problems = reference.problems_of(np.array([5, 130, 4100]), 5000, 2)
    fixed, start, spectrum = vectors(5000, WIDTH), vectors(3, WIDTH), np.full(WIDTH, 50, "f4")
    indptr, ridge = (np.pad(one, (FAR, 0)) for one in (problems.indptr, problems.ridge))
    solver = RowSolver(engine, replace(problems, indptr=indptr, ridge=ridge), WIDTH)
    run_only(engine, monkeypatch, lambda programs: range(min(programs, 3)))
    solved, _ = solver(engine.table(fixed), spectrum, ending_in(engine, start, FAR))
    right, _ = reference.solve_rows(problems, fixed, spectrum, start)
    assert_allclose(engine.to_host(solved[FAR:]), right, atol=5e-5)


@only("triton")
def test_a_gram_matrix(engine):
    end = reference.random_matrix(9, 20, 0.3)
    matrix = sparse.hstack([sparse.csr_array((9, SIDE)), end], "csr", np.float32)
    gram = Cooccurrence(engine)(SparseMatrix.of(engine, matrix))
    assert_array_equal(engine.to_host(gram[SIDE:, SIDE:]), np.tril((end.T @ end).toarray()))


@only("numpy", "triton")
def test_weights(engine):
    end = np.rint(100 * vectors(2, SIDE))
    query = sparse.csr_array(([1, 2], [SIDE, SIDE + 1], [0, 2]), dtype="f4")
    found = WeightedTopK(engine, ending_in(engine, end, SIDE))(query, 3, Lists.empty(1), None)
    assert_array_equal(found.items[0], np.argsort(-end[0] - 2 * end[1], kind="stable")[:3])


@only("triton")
def test_scores(engine, monkeypatch):
    end, kernel = vectors(1, 2**16), Selection(engine)
    engine.block_scores = 2**11 * (2**11 - 1)  # The last user is alone in a block.
    run_only(engine, monkeypatch, lambda programs: range(programs if programs < 2**11 else 0))
    found = kernel(ending_in(engine, end, 2**15), 3, Lists.empty(2**15 + 1), None)
    assert_array_equal(found.items[-1], np.argsort(-end[0])[:3])


@only("triton")
def test_item_factors(engine, monkeypatch):
    user, end, table = vectors(1, WIDTH), vectors(100, WIDTH), engine.table
    FactorTopK(engine, end)  # Its trial runs whole.
    engine.table = lambda factors: factors if len(factors) > FAR else table(factors)  # No copy.
    run_only(engine, monkeypatch, lambda programs: range(programs)[-4:])
    allowed = np.arange(FAR + 100) >= FAR
    found = FactorTopK(engine, ending_in(engine, end, FAR))(user, 3, Lists.empty(1), allowed)
    assert_array_equal(found.items[0], FAR + np.argsort(-end @ user[0])[:3])


def last_pair():
    return sparse.csr_array(([1], ([FAR], [FAR])), dtype="f4")


@only("numpy", "triton")
def test_the_tables_of_bpr(engine):
    user, item = vectors(2, WIDTH)[:, None] / 16
    shares, trainable = np.ones(FAR + 1, "i4"), np.ones(WIDTH, "f4")
    problem = PairProblem(*[last_pair()] * 2, shares, 1, True, (0, 0, 0), trainable, 1e-9)
    tables = ending_in(engine, user, FAR), ending_in(engine, item, FAR)
    users, items, _ = PairwiseSGD(engine, problem)(*tables, 0.5, 0)
    step = 0.5 / (1 + np.exp(user[0] @ item[0]))  # The negative's vector is zero.
    assert_allclose(engine.to_host(users[FAR:]), user + step * item, atol=1e-6)
    assert_allclose(engine.to_host(items[FAR:]), item + step * user, atol=1e-6)


@only("numpy", "triton")
def test_the_tables_of_funk_svd(engine):
    user, item = vectors(2, WIDTH)[:, None] / 16
    entries = map(
        engine.to_device, (np.ones(1, "f4"), np.zeros((1, 0), "i4"), np.zeros((1, 0), "f4"))
    )
    rules = (np.zeros(size * (FAR + 1), "f4") for size in (1, 1, 2, 2))
    problem = RatingProblem(SparseMatrix.of(engine, last_pair()), *entries, *rules, 1e-9)
    tables = ending_in(engine, user, FAR), ending_in(engine, item, FAR)
    state = RatingState(*tables, engine.zeros((2 * FAR + 2,), "f4"))
    state, _ = RatingSGD(engine, problem, WIDTH)(state, Pulls(), 0.5, 0)
    step = 0.5 * (1 - user[0] @ item[0])
    assert_allclose(engine.to_host(state.users[FAR:]), user + step * item, atol=1e-6)
    assert_allclose(engine.to_host(state.items[FAR:]), item + step * user, atol=1e-6)
