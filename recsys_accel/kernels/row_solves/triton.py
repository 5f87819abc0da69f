"""The fused version of conjugate gradients: at most eight launches for a sweep of two steps.

A short row gets one warp and a middling one eight. A long row is cut into segments, which are
summed by separate programs, so that a sweep never waits for its most popular item.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.kernels.fused import Fused, Variant, tile_shape
from recsys_accel.kernels.row_solves.arrays import RowSolver
from recsys_accel.kernels.row_solves.problem import Observed, RowProblems
from recsys_accel.kernels.row_solves.triton_solvers import (
    LongRows,
    Sweep,
    advance_long_rows,
    gather_segments,
    solve_whole_rows,
)

SHORT, LONG, SEGMENT = 128, 4096, 2048
"""The most entries of a short row, of a middling one, and of a long row's segment."""

_WARPS = 8  # For all but short rows.


class FusedRowSolver(Fused, RowSolver):
    """Solves in the memory of ``current``. It adds in a fixed order, so its results repeat."""

    title = "ALS"
    usual = (64,)

    def __init__(self, backend: Backend, problems: RowProblems, factors: int, /) -> None:
        self.backend, self._width = backend, backend.table_width(factors)
        self._steps: int = int(problems.steps or 0)
        self._reach = float(problems.reach)
        kinds = (np.int64, np.int32, np.float32, np.float32, np.float32)
        arrays = (
            problems.indptr,
            problems.indices,
            problems.weights,
            problems.targets,
            problems.ridge,
        )
        self._arrays = [
            backend.to_device(array.astype(kind, copy=False))
            for array, kind in zip(arrays, kinds, strict=True)
        ]
        self._objectives = backend.zeros((len(problems.ridge),), np.float32)

        lengths = np.diff(problems.indptr)
        sizes = np.minimum(lengths, LONG + 1).astype(np.int16)  # These sort in linear time.
        longest_first = np.argsort(-sizes, kind="stable").astype(np.int32)
        long, middling, short = np.split(
            longest_first, [(sizes > LONG).sum(), (sizes > SHORT).sum()]
        )
        self._whole = [(backend.to_device(middling), _WARPS), (backend.to_device(short), 1)]
        self._long = self._segments(long, -(-lengths[long] // SEGMENT))

    def _segments(self, rows: Integers, counts: Integers) -> LongRows:
        backend, owners = self.backend, np.repeat(np.arange(len(rows), dtype=np.int32), counts)
        return LongRows(
            rows=backend.to_device(rows),
            first_segments=backend.to_device(np.append(0, counts.cumsum()).astype(np.int64)),
            owners=backend.to_device(owners),
            sums=backend.xp.empty((len(owners), self._width + 16), np.float32),
            state=backend.xp.empty((len(rows), 3, self._width), np.float32),
        )

    def __call__(
        self, fixed: Array, spectrum: Floats, current: Array, observed: Observed | None = None
    ) -> tuple[Array, float]:
        backend, long = self.backend, self._long
        diagonals = np.ones((2, self._width), np.float32)
        diagonals[0, : len(spectrum)], diagonals[1] = spectrum, 0
        if observed is not None:
            diagonals[1, : len(spectrum)] = observed.mean_squares
        indptr, indices, weights, targets, ridge = self._arrays
        sweep = Sweep(
            indptr,
            indices,
            weights,
            targets,
            ridge,
            reach=self._reach,
            fixed=backend.xp.ascontiguousarray(fixed),
            diagonals=backend.to_device(diagonals),
            offsets=ridge if observed is None else backend.to_device(observed.offsets),
            has_offsets=observed is not None,
            table=backend.xp.ascontiguousarray(current),
            objectives=self._objectives,
        )
        for number in range(self._steps + 1):
            phase = {"is_start": number == 0}
            gathering, advancing = self._tiles(_WARPS) | phase, self._tiles(_WARPS, 4) | phase
            backend.launch(gather_segments, len(long.owners), sweep, long, SEGMENT, **gathering)
            backend.launch(advance_long_rows, len(long.rows), sweep, long, **advancing)
        for rows, warps in self._whole:
            backend.launch(
                solve_whole_rows, len(rows), sweep, rows, self._steps, **self._tiles(warps)
            )
        return sweep.table, float(backend.to_host(self._objectives.sum(dtype=np.float64)))

    def _tiles(self, warps: int, floats_a_thread: int = 16) -> dict[str, int]:
        rows, columns, warps = tile_shape(self._width, warps, floats_a_thread)
        return {"warps": warps, "width": self._width, "tile_rows": rows, "tile_columns": columns}

    @classmethod
    def variant(cls, backend: Backend, /, *arguments: Any) -> Variant | None:
        problems, factors = arguments
        return (backend.table_width(factors),) if problems.steps else None

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        rng, factors = np.random.default_rng(0), variant[0] - 1
        indptr = np.cumsum([0, 3, 0, SHORT + 5, LONG + 5])
        weights, targets = rng.uniform(0, 1, (2, indptr[-1])).astype(np.float32)
        indices, ridge = rng.integers(200, size=indptr[-1]), np.arange(1, 5, dtype=np.float32)
        fixed, start = (
            backend.table(rng.normal(0, factors**-0.5, (rows, factors)).astype(np.float32))
            for rows in (200, 4)
        )
        spectrum = rng.uniform(1, 3, factors).astype(np.float32)
        observed = Observed(
            rng.normal(size=200).astype(np.float32), np.full_like(spectrum, 1 / factors)
        )
        problems = RowProblems(indptr, indices, weights, targets, ridge, steps=2, reach=1.5)
        solved, objective = RowSolver(backend, problems, factors)(fixed, spectrum, start, observed)
        return backend.to_host(solved)[:, :factors], np.array([objective])
