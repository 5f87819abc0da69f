"""Compiled solvers for ``RowProblems``. Each solves rows ``first`` to ``last`` of ``out``.

What comes from ``load`` is a whole vector; see ``simd``.
"""

from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.simd import (
    LANES,
    ONE,
    forget_loads,
    from_lane,
    load,
    prefetch,
    store,
    total,
    zeros,
)
from recsys_accel.kernels.row_solves.solvers import TINY

# Offsets are unsigned, which spares Numba the test for negative indices.
_AHEAD = np.uint64(16)  # Entries between a row's prefetch and its use.
_CACHED = np.uint64(512)  # Up to this many gathered rows stay in the cache between passes.
_TILE = 4  # Rows of a system that are updated at once.


@kernel
def _target(problems: Any, observed: Any, n: int) -> Any:
    _, indices, weights, targets, _ = problems
    if observed is None:
        return targets[n]
    return targets[n] - weights[n] * observed[0][indices[n]]


@kernel
def solve_cg(
    problems: Any,
    fixed: Any,
    spectrum: Any,
    observed: Any,
    out: Any,
    first: int,
    last: int,
    steps: int,
    reach: float,
    lanes: Any,
) -> float:
    """Take conjugate-gradient steps, preconditioned by a guess of the system's diagonal."""
    indptr, indices, weights, _, ridge = problems
    final = np.uint64(len(indices) - 1)
    objective = 0.0
    for row in range(first, last):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        if start == stop:
            store(out, row, zeros(lanes))
            continue
        diagonal = load(spectrum, 0, lanes) + ridge[row]
        x = load(out, row, lanes)
        residual = zeros(lanes) - diagonal * x
        objective -= total(residual * x)
        for n in range(start, stop):
            prefetch(fixed, indices[min(n + _AHEAD, final)], lanes)
            score = total(load(fixed, indices[n], lanes) * x)
            target = _target(problems, observed, n)
            pull = target - weights[n] * score
            forget_loads()
            residual += pull * load(fixed, indices[n], lanes)
            objective -= score * (target + pull)

        guess = diagonal
        if observed is not None:
            mass = np.float32(0)
            for n in range(start, stop):
                mass += weights[n]
            guess += mass * load(observed[1], 0, lanes)
        direction = residual / guess
        size, gain = total(residual * direction), np.float32(0)
        for remaining in range(steps - 1, -1, -1):
            if size < TINY:
                break
            product = diagonal * direction
            curvature = total(product * direction)
            for n in range(start, stop):
                if stop - start > _CACHED:
                    prefetch(fixed, indices[min(n + _AHEAD, final)], lanes)
                score = total(load(fixed, indices[n], lanes) * direction)
                pull = weights[n] * score
                curvature += pull * score
                if remaining:  # The last step needs only the curvature.
                    forget_loads()
                    product += pull * load(fixed, indices[n], lanes)
            step = size / curvature
            x += step * direction
            gain += step * size
            if remaining:
                residual -= step * product
                scaled = residual / guess
                previous, size = size, total(residual * scaled)
                direction = scaled + (size / previous) * direction
        store(out, row, x + (reach - 1) * (x - load(out, row, lanes)))
        objective -= reach * (2 - reach) * gain
    return objective


@kernel
def solve_exact(
    problems: Any,
    fixed: Any,
    spectrum: Any,
    observed: Any,
    out: Any,
    first: int,
    last: int,
    scratch: Any,
    lanes: Any,
) -> float:
    """Solve the normal equations, in the precision of ``scratch``.

    Its first ``width + 1`` rows take the system and its right side, and the rest a batch of
    gathered vectors, plain and weighted.
    """
    indptr, indices, weights, _, ridge = problems
    width, final = len(spectrum), len(indices) - 1
    batch = (len(scratch) - width - 1) // 2
    system, right = scratch[:width], scratch[width]
    plain, weighted = scratch[width + 1 : -batch], scratch[-batch:]
    objective = 0.0
    for row in range(first, last):
        for i in range(width + 1):
            store(scratch, i, zeros(lanes))
        for i in range(width):
            system[i, i] = spectrum[i] + ridge[row]
        for start in range(indptr[row], indptr[row + 1], batch):
            count = min(batch, indptr[row + 1] - start)
            pulled = load(right, 0, lanes)
            for n in range(count):
                prefetch(fixed, indices[min(start + n + batch, final)], lanes)
                store(plain, n, load(fixed, indices[start + n], lanes))
                q = load(plain, n, lanes)
                store(weighted, n, weights[start + n] * q)
                pulled += _target(problems, observed, start + n) * q
            store(right, 0, pulled)
            for i in range(0, width, _TILE):
                _add_product(system, i, weighted, plain, count, 1.0, lanes)
        objective -= _solve_in_place(system, right, lanes)
        store(out, row, load(right, 0, lanes))
    return objective


@kernel
def _add_product(
    system: Any, top: int, left: Any, right: Any, count: int, sign: float, lanes: Any
) -> None:
    """Add ``sign * left[:count].T @ right[:count]`` to four rows of the upper triangle."""
    pieces, i = len(lanes), np.uint64(top)
    for piece in range(top // LANES, pieces):
        at = top * pieces + piece
        s0, s1 = sign * load(system, at, ONE), sign * load(system, at + pieces, ONE)
        s2, s3 = (
            sign * load(system, at + 2 * pieces, ONE),
            sign * load(system, at + 3 * pieces, ONE),
        )
        for n in range(count):
            q = load(right, n * pieces + piece, ONE)
            s0 += left[n, i] * q
            s1 += left[n, i + np.uint64(1)] * q
            s2 += left[n, i + np.uint64(2)] * q
            s3 += left[n, i + np.uint64(3)] * q
        store(system, at, sign * s0)
        store(system, at + pieces, sign * s1)
        store(system, at + 2 * pieces, sign * s2)
        store(system, at + 3 * pieces, sign * s3)


@kernel
def _solve_in_place(system: Any, right: Any, lanes: Any) -> float:
    """Replace ``right`` by the solution, by Cholesky's method, and return their product."""
    product = 0.0
    for top in range(0, len(system), _TILE):
        _add_product(system, top, system, system, top, -1.0, lanes)
        for i in range(top, top + _TILE):
            factor = load(system, i, lanes)
            for j in range(top, i):
                factor -= system[j, i] * load(system, j, lanes)
            store(system, i, factor)
            scale = 1 / np.sqrt(system[i, i])
            factor = scale * from_lane(factor, i)
            store(system, i, factor)
            forward = right[i] * scale
            store(right, 0, load(right, 0, lanes) - forward * factor)
            right[i] = forward
            product += forward * forward
    for i in range(len(system) - 1, -1, -1):
        later = total(from_lane(load(system, i, lanes), i + 1) * load(right, 0, lanes))
        right[i] = (right[i] - later) / system[i, i]
    return product
