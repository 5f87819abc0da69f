"""Conjugate gradients in Triton, straight from the CSR arrays. They follow ``solvers.py``.

A pass over a row's entries gathers each fixed vector once, and keeps all else in registers.
``reach`` is applied to each step as it is taken, since the steps do not depend on the solution.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from recsys_accel.backends.types import Array
from recsys_accel.kernels.row_solves import solvers

_TINY = tl.constexpr(solvers.TINY)


class Sweep(NamedTuple):
    """``RowProblems``, and what one sweep adds."""

    indptr: Array
    indices: Array
    weights: Array
    targets: Array
    ridge: Array
    reach: float
    fixed: Array
    diagonals: Array
    """The spectrum, and the mean squares of ``Observed``, each as wide as a table."""
    offsets: Array
    has_offsets: bool
    table: Array
    objectives: Array


class LongRows(NamedTuple):
    """Rows that are cut into segments, and what they keep between launches."""

    rows: Array
    first_segments: Array
    """For each row, and one more."""
    owners: Array
    """For each segment, its place in ``rows``."""
    sums: Array
    """For each segment, what ``_gather`` returned: a vector, and in 16 more columns two numbers."""
    state: Array
    """For each row, its residual, direction and preconditioner."""


@triton.jit
def _gather(
    sweep: tl.tuple,
    first: tl.tensor,
    stop: tl.tensor,
    vector: tl.tensor,
    is_start: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
) -> tl.tuple:
    """Pass over some entries with a row's start, or with its direction.

    Return their part of the residual and of minus the objective, or of the system's product with
    the direction and of the curvature. Also return their weight.
    """
    columns = tl.arange(0, vector.shape[0])[None, :]
    pulled = tl.zeros((tile_rows, vector.shape[0]), tl.float32)
    square, mass = tl.zeros((tile_rows,), tl.float32), tl.zeros((tile_rows,), tl.float32)
    for at in range(first, stop, tile_rows):
        entries = at + tl.arange(0, tile_rows)
        present = entries < stop
        others = tl.load(sweep.indices + entries, present, 0).to(tl.int64)
        weights = tl.load(sweep.weights + entries, present, 0.0)
        inside = present[:, None] & (columns < width)
        gathered = tl.load(sweep.fixed + others[:, None] * width + columns, inside, 0.0)
        scores = tl.sum(gathered * vector[None, :], 1)
        if is_start:
            offsets = tl.load(sweep.offsets + others, present & (sweep.has_offsets != 0), 0.0)
            targets = tl.load(sweep.targets + entries, present, 0.0) - weights * offsets
            pull = targets - weights * scores
            square += scores * (targets + pull)
            mass += weights
        else:
            pull = weights * scores
            square += scores * pull
        pulled += pull[:, None] * gathered
    return tl.sum(pulled, 0), tl.sum(square, 0), tl.sum(mass, 0)


@triton.jit
def _diagonal(
    sweep: tl.tuple, row: tl.tensor, columns: tl.tensor, width: tl.constexpr
) -> tl.tensor:
    return tl.load(sweep.diagonals + columns, columns < width, 1.0) + tl.load(sweep.ridge + row)


@triton.jit
def _begin(
    sweep: tl.tuple, x: tl.tensor, diagonal: tl.tensor, gathered: tl.tuple, width: tl.constexpr
) -> tl.tuple:
    """Return the objective at the start, the residual, a direction and the preconditioner."""
    pulled, square, mass = gathered
    columns = tl.arange(0, x.shape[0])
    guess = diagonal + mass * tl.load(sweep.diagonals + width + columns, columns < width, 0.0)
    residual = pulled - diagonal * x
    return tl.sum(diagonal * x * x, 0) - square, residual, residual / guess, guess


@triton.jit
def _step(
    sweep: tl.tuple, x: tl.tensor, state: tl.tuple, diagonal: tl.tensor, gathered: tl.tuple
) -> tl.tuple:
    """Go to the minimum along the direction. Return the solution, and the state like ``_begin``."""
    objective, residual, direction, guess = state
    pulled, square, _ = gathered
    size = tl.sum(residual * (residual / guess), 0)
    curvature = tl.sum(diagonal * direction * direction, 0) + square
    step = tl.where(size < _TINY, 0.0, size / tl.maximum(curvature, _TINY))
    x += sweep.reach * step * direction
    objective -= sweep.reach * (2 - sweep.reach) * step * size
    residual -= step * (diagonal * direction + pulled)
    scaled = residual / guess
    direction = scaled + tl.sum(residual * scaled, 0) / tl.maximum(size, _TINY) * direction
    return x, (objective, residual, direction, guess)


@triton.jit
def solve_whole_rows(
    sweep: tl.tuple,
    rows: tl.tensor,
    steps: tl.tensor,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Take all steps of one row in each program."""
    row = tl.load(rows + tl.program_id(0)).to(tl.int64)
    first, stop = tl.load(sweep.indptr + row), tl.load(sweep.indptr + row + 1)
    columns = tl.arange(0, tile_columns)
    solution = sweep.table + row * width + columns
    x = tl.load(solution, (columns < width) & (first < stop), 0.0)
    diagonal = _diagonal(sweep, row, columns, width)
    gathered = _gather(sweep, first, stop, x, True, width, tile_rows)
    state = _begin(sweep, x, diagonal, gathered, width)
    for _ in range(steps):
        along = _gather(sweep, first, stop, state[2], False, width, tile_rows)
        x, state = _step(sweep, x, state, diagonal, along)
    tl.store(solution, x, columns < width)
    tl.store(sweep.objectives + row, state[0])


@triton.jit
def gather_segments(
    sweep: tl.tuple,
    long: tl.tuple,
    length: tl.tensor,
    is_start: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Pass over one segment of a long row in each program."""
    segment = tl.program_id(0).to(tl.int64)
    owner = tl.load(long.owners + segment).to(tl.int64)
    row = tl.load(long.rows + owner).to(tl.int64)
    first = tl.load(sweep.indptr + row) + (segment - tl.load(long.first_segments + owner)) * length
    stop = tl.minimum(first + length, tl.load(sweep.indptr + row + 1))
    columns = tl.arange(0, tile_columns)
    source = sweep.table + row * width if is_start else long.state + (3 * owner + 1) * width
    vector = tl.load(source + columns, columns < width, 0.0)
    pulled, square, mass = _gather(sweep, first, stop, vector, is_start, width, tile_rows)
    sums = long.sums + segment * (width + 16)
    tl.store(sums + columns, pulled, columns < width)
    tl.store(sums + width, square)
    tl.store(sums + width + 1, mass)


@triton.jit
def _add_segments(
    long: tl.tuple,
    owner: tl.tensor,
    columns: tl.tensor,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
) -> tl.tuple:
    """Return what ``_gather`` would for the whole row."""
    pulled = tl.zeros((tile_rows, columns.shape[0]), tl.float32)
    square, mass = tl.zeros((tile_rows,), tl.float32), tl.zeros((tile_rows,), tl.float32)
    stop = tl.load(long.first_segments + owner + 1)
    for at in range(tl.load(long.first_segments + owner), stop, tile_rows):
        segments = at + tl.arange(0, tile_rows)
        sums, present = long.sums + segments * (width + 16), segments < stop
        inside = present[:, None] & (columns < width)[None, :]
        pulled += tl.load(sums[:, None] + columns[None, :], inside, 0.0)
        square += tl.load(sums + width, present, 0.0)
        mass += tl.load(sums + width + 1, present, 0.0)
    return tl.sum(pulled, 0), tl.sum(square, 0), tl.sum(mass, 0)


@triton.jit
def advance_long_rows(
    sweep: tl.tuple,
    long: tl.tuple,
    is_start: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Begin, or take one step, for one long row in each program, from its segments' sums."""
    owner = tl.program_id(0).to(tl.int64)
    row = tl.load(long.rows + owner).to(tl.int64)
    columns = tl.arange(0, tile_columns)
    inside = columns < width
    solution, kept = sweep.table + row * width + columns, long.state + 3 * owner * width + columns
    x, diagonal = tl.load(solution, inside, 0.0), _diagonal(sweep, row, columns, width)
    gathered = _add_segments(long, owner, columns, width, tile_rows)
    if is_start:
        state = _begin(sweep, x, diagonal, gathered, width)
    else:
        before = (
            tl.load(sweep.objectives + row),
            tl.load(kept, inside, 0.0),
            tl.load(kept + width, inside, 0.0),
            tl.load(kept + 2 * width, inside, 1.0),
        )
        x, state = _step(sweep, x, before, diagonal, gathered)
        tl.debug_barrier()  # Several warps may hold copies of one number. All have read it now.
        tl.store(solution, x, inside)
    tl.store(sweep.objectives + row, state[0])
    for part in tl.static_range(3):
        tl.store(kept + part * width, state[part + 1], inside)
