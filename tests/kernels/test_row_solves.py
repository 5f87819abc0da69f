from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from recsys_accel.kernels.row_solves import Observed, RequestSolver, RowSolver
from recsys_accel.kernels.row_solves.buckets import bucket_lengths
from tests import reference
from tests.kernels.conftest import only, scaled, vectors


def solve(engine, problems, fixed, spectrum, start, observed=None):
    factors, place = fixed.shape[1], engine.preparing.to_device
    entries = {name: place(getattr(problems, name)) for name in ("indices", "weights", "targets")}
    solved, objective = RowSolver(engine, replace(problems, **entries), factors)(
        engine.table(fixed), spectrum, engine.table(start), observed
    )
    solved = engine.to_host(solved)
    assert solved.dtype == np.float32
    assert not solved[:, factors:].any()
    return solved[:, :factors], objective


def check(engine, problems, fixed, start):
    spectrum = np.linspace(20, 90, fixed.shape[1], dtype=np.float32)
    solved, objective = solve(engine, problems, fixed, spectrum, start)
    right, right_objective = reference.solve_rows(problems, fixed, spectrum, start)
    assert_allclose(solved, right, atol=2e-5)
    assert_allclose(objective, right_objective, rtol=1e-4)
    assert not solved[np.diff(problems.indptr) == 0].any()


@pytest.mark.parametrize("steps", [1, 2, 3, None])
@pytest.mark.parametrize("factors", [5, 40])
def test_rows_of_uneven_lengths(engine, steps, factors):
    engine.shape_cost, engine.batch_floats = 3000, 20_000  # Several buckets, and ragged batches.
    rows = scaled(engine, 151, 31)
    problems = reference.random_problems(rows, 900, steps, longest=700)
    check(engine, problems, vectors(900, factors), vectors(rows, factors))


@only("numpy", "cupy", "triton")
@pytest.mark.parametrize("factors", [1, 17, 129])
def test_rows_at_the_edges_of_each_way_to_solve_them(engine, factors):
    lengths = np.array([0, 1, 128, 129, 4096, 4097, 0, 6144, 6145][: 6 if factors > 17 else 9])
    problems = reference.problems_of(lengths, 7000, steps=min(factors, 2))
    check(engine, problems, vectors(7000, factors), vectors(len(lengths), factors) / 16)


@only("numpy", "triton")
def test_a_row_with_more_segments_than_a_tile_has_rows(engine, monkeypatch):
    if "triton" in engine.versions:
        monkeypatch.setattr("recsys_accel.kernels.row_solves.triton.SEGMENT", 50)
    problems = reference.problems_of(np.array([3, 5003]), 7000, steps=1)
    check(engine, problems, vectors(7000, 20), vectors(2, 20))


@only("arrays", "triton")
def test_the_widest_table(engine, monkeypatch):
    if scaled(engine, False, True):  # At this width, the trial would take half a minute.
        monkeypatch.setattr("recsys_accel.kernels.fused.Fused.fault", lambda *_: None)
    problems = reference.problems_of(np.array([3, 0, 9]), 20, steps=2)
    check(engine, problems, vectors(20, 2049) / 8, vectors(3, 2049) / 8)


def test_reach_lengthens_the_change_and_the_objective_follows(engine):
    problems = reference.problems_of(np.array([1, 0, 50, 7, 200, 4100]), 5000, steps=2)
    fixed, start, spectrum = vectors(5000, 5), vectors(6, 5), np.full(5, 20, np.float32)
    start[1] = 0
    plain, _ = reference.solve_rows(problems, fixed, spectrum, start)
    solved, objective = solve(engine, replace(problems, reach=1.5), fixed, spectrum, start)
    assert_allclose(solved, start + 1.5 * (plain - start), atol=2e-5)
    scores = (fixed[problems.indices] * solved.repeat(np.diff(problems.indptr), 0)).sum(1, float)
    right = scores @ (problems.weights * scores - 2 * problems.targets)
    right += ((spectrum + problems.ridge[:, None]) * solved**2).sum()
    assert_allclose(objective, right, rtol=1e-4)


@pytest.mark.parametrize("steps", [None, 1, 12])
def test_offsets_lower_the_targets(engine, steps):
    problems = reference.problems_of(np.array([40, 0, 1, 3, 150, 4100, 0]), 5000, steps)
    fixed, offsets, spectrum = vectors(5000, 5), vectors(5000, 1)[:, 0], np.ones(5, "f4")
    observed = Observed(engine.to_device(offsets), np.full(5, steps != 1, "f4"))
    start = np.zeros((7, 5), "f4")
    solved, objective = solve(engine, problems, fixed, spectrum, start, observed)
    lowered = replace(
        problems,
        targets=problems.targets - problems.weights * offsets[problems.indices],
        steps=steps == 1 or None,
    )
    right, right_objective = reference.solve_rows(lowered, fixed, spectrum, start)
    assert_allclose(solved, right, atol=1e-4)
    assert objective == pytest.approx(right_objective, rel=1e-4)


def test_cg_survives_a_zero_residual(engine):
    problems = reference.problems_of(np.array([7, 0, 1, 4100]), 5000, steps=3)
    problems = replace(problems, targets=0 * problems.targets)
    start = np.zeros((4, 5), "f4")
    solved, objective = solve(engine, problems, vectors(5000, 5), np.ones(5, "f4"), start)
    assert not solved.any()
    assert objective == 0


@only("arrays", "numpy", "jax", "cupy")
def test_a_request(engine):
    engine.batch_floats = 5000
    problems = reference.random_problems(70, 90, None, longest=80)
    fixed, spectrum = vectors(90, 7), np.linspace(2, 9, 7, dtype=np.float32)
    right, _ = reference.solve_rows(problems, fixed, spectrum, np.zeros((70, 7)))
    assert_allclose(
        RequestSolver(engine)(problems, engine.table(fixed), spectrum), right, atol=2e-5
    )


@only("numpy")
def test_exact_solver_on_the_cpu_is_accurate_under_huge_weights(engine):
    problems = reference.random_problems(30, 200, None, longest=9)
    problems = replace(problems, weights=problems.weights * 1e8, targets=problems.targets * 1e8)
    inputs = (problems, vectors(200, 12), np.ones(12, "f4"), vectors(30, 12))
    assert_allclose(solve(engine, *inputs)[0], reference.solve_rows(*inputs)[0], atol=1e-4)


def test_skewed_rows_need_few_shapes_and_little_padding():
    lengths = np.random.default_rng(0).lognormal(3.5, 1.2, 137_000).astype(int)
    chosen = np.array(bucket_lengths(lengths, 700_000))
    assert len(chosen) <= 10
    assert chosen[np.searchsorted(chosen, lengths)].sum() < 1.7 * lengths.sum()


@only("numpy", "jax", "cupy")
def test_one_row_that_overflows_spoils_no_other(engine):
    problems = reference.problems_of(np.array([2, 3, 1]), 9, None)
    fixed, spectrum = vectors(9, 4), np.ones(4, np.float32)
    right, _ = reference.solve_rows(problems, fixed, spectrum, np.zeros((3, 4)))
    problems.targets[0] = np.inf
    found = RequestSolver(engine)(problems, engine.table(fixed), spectrum)
    assert_allclose(found[1:], right[1:], atol=1e-5)
