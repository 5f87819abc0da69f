"""Compiled solvers for ``RowProblems``. Each solves rows ``first`` to ``last`` of ``out``.

What comes from ``load`` is a whole vector; see ``simd``.
"""

from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.simd import LANES, ONE, load, prefetch, store, total, zeros
from recsys_accel.backends.portable.least_squares import TINY

# Offsets are unsigned, which spares Numba the test for negative indices.
_AHEAD = np.uint64(16)  # Entries between a row's prefetch and its use.
_CACHED = np.uint64(512)  # Up to this many gathered rows stay in the cache between passes.


@kernel
def solve_cg(
    problems: Any,
    fixed: Any,
    spectrum: Any,
    out: Any,
    first: int,
    last: int,
    steps: int,
    lanes: Any,
) -> float:
    """Take conjugate-gradient steps, preconditioned by the diagonal part of the system."""
    indptr, indices, weights, targets, ridge = problems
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
            q = load(fixed, indices[n], lanes)
            score = total(q * x)
            pull = targets[n] - weights[n] * score
            residual += pull * q
            objective -= score * (targets[n] + pull)

        direction = residual / diagonal
        size = total(residual * direction)
        for remaining in range(steps - 1, -1, -1):
            if size < TINY:
                break
            product = diagonal * direction
            curvature = total(product * direction)
            for n in range(start, stop):
                if stop - start > _CACHED:
                    prefetch(fixed, indices[min(n + _AHEAD, final)], lanes)
                q = load(fixed, indices[n], lanes)
                score = total(q * direction)
                pull = weights[n] * score
                curvature += pull * score
                if remaining:  # The last step needs only the curvature.
                    product += pull * q
            step = size / curvature
            x += step * direction
            objective -= step * size
            if remaining:
                residual -= step * product
                scaled = residual / diagonal
                previous, size = size, total(residual * scaled)
                direction = scaled + (size / previous) * direction
        store(out, row, x)
    return objective


@kernel
def solve_exact(
    problems: Any,
    fixed: Any,
    spectrum: Any,
    out: Any,
    first: int,
    last: int,
    scratch: Any,
    lanes: Any,
) -> float:
    """Solve the normal equations in float64, which raw play counts as weights need.

    ``scratch`` has ``width + 1`` rows for the system and its right side; the rest hold a batch
    of gathered vectors.
    """
    indptr, indices, weights, targets, ridge = problems
    width = len(spectrum)
    system, batch = scratch[: width + 1], scratch[width + 1 :]
    right = system[width]
    objective = 0.0
    for row in range(first, last):
        for i in range(width + 1):
            store(system, i, zeros(lanes))
        for i in range(width):
            system[i, i] = spectrum[i] + ridge[row]
        for start in range(indptr[row], indptr[row + 1], len(batch)):
            count = min(len(batch), indptr[row + 1] - start)
            for n in range(count):
                store(batch, n, load(fixed, indices[start + n], lanes))
                store(right, 0, load(right, 0, lanes) + targets[start + n] * load(batch, n, lanes))
            _add_outer_products(system, batch, weights[start : start + count], width)
        objective -= _solve_in_place(system, right, lanes)
        store(out, row, load(right, 0, lanes))
    return objective


@kernel
def _add_outer_products(system: Any, batch: Any, weights: Any, width: int) -> None:
    """Add ``batch.T @ diag(weights) @ batch`` to the upper triangle, in register-sized tiles."""
    pieces = width // LANES
    for i in range(0, width, 2):
        for piece in range(i // LANES, pieces):
            upper = load(system, i * pieces + piece, ONE)
            lower = load(system, (i + 1) * pieces + piece, ONE)
            for n in range(len(weights)):
                q = load(batch, n * pieces + piece, ONE)
                upper += (weights[n] * batch[n, np.uint64(i)]) * q
                lower += (weights[n] * batch[n, np.uint64(i + 1)]) * q
            store(system, i * pieces + piece, upper)
            store(system, (i + 1) * pieces + piece, lower)


@kernel
def _solve_in_place(system: Any, right: Any, lanes: Any) -> float:
    """Replace ``right`` by the solution, by Cholesky's method, and return their product."""
    width = len(right)
    pieces = width // LANES
    product = 0.0
    for i in range(width):
        for piece in range(i // LANES, pieces):
            part = load(system, i * pieces + piece, ONE)
            for j in range(i):
                part -= system[j, np.uint64(i)] * load(system, j * pieces + piece, ONE)
            store(system, i * pieces + piece, part)
        scale = 1.0 / np.sqrt(system[i, i])
        for j in range(i):
            system[i, j] = 0.0
        factor = scale * load(system, i, lanes)
        store(system, i, factor)
        forward = right[i] * scale
        store(right, 0, load(right, 0, lanes) - forward * factor)
        right[i] = forward
        product += forward * forward
    for i in range(width - 1, -1, -1):
        forward, right[i] = right[i], 0.0
        right[i] = (forward - total(load(system, i, lanes) * load(right, 0, lanes))) / system[i, i]
    return product
