"""The CPU's version: rows as they are, in tasks for the threads."""

from typing import Any

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.memory import aligned_zeros, frozen
from recsys_accel.backends.numpy.simd import lanes_of
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats
from recsys_accel.kernels.row_solves.arrays import RequestSolver, RowSolver
from recsys_accel.kernels.row_solves.numba_solvers import solve_cg, solve_exact
from recsys_accel.kernels.row_solves.problem import Observed, RowProblems

_TASK_ENTRIES = 1 << 15  # A millisecond or so.
_HEAVY = 1000  # The largest weight bounds the condition number; past this, solve in float64.
_GATHERED_ROWS = 48  # Rows that the exact solver adds to its system at once.


class CompiledRowSolver(RowSolver):
    """Solves in the memory of ``current``."""

    def __init__(self, backend: Backend, problems: RowProblems, factors: int, /) -> None:
        self.backend, self._steps, self._reach = backend, problems.steps, float(problems.reach)
        indptr = frozen(problems.indptr, np.int64)
        numbers = (problems.weights, problems.targets, problems.ridge)
        self._arrays = (
            indptr,
            frozen(problems.indices, np.int32),
            *(frozen(one, np.float32) for one in numbers),
        )
        # In units of one entry's CG: a row costs a few more, and an exact solve far more.
        entry, row = (1, 4) if problems.steps else (1 + factors // 32, factors**2 // 32)
        work = (
            indptr[:1] if len(indptr) == 2 else (entry * indptr + row * np.arange(len(indptr)))[:-1]
        )
        self._tasks = even_spans(work, _TASK_ENTRIES)
        self._heavy = not problems.steps and bool(problems.weights.max(initial=0) > _HEAVY)

    def __call__(
        self, fixed: Floats, spectrum: Floats, current: Floats, observed: Observed | None = None
    ) -> tuple[Floats, float]:
        width = fixed.shape[1]
        padded, extras = np.ones(width, np.float32), None
        padded[: len(spectrum)] = spectrum
        if observed is not None:
            squares = self.backend.table(observed.mean_squares[None])
            extras = frozen(observed.offsets, np.float32), squares

        def solve(rows: tuple[int, int]) -> Any:
            arguments = (self._arrays, fixed, padded, extras, current, *rows)
            if self._steps:
                return solve_cg(*arguments, int(self._steps), self._reach, lanes_of(width))
            precision = np.float64 if self._heavy else np.float32
            scratch = aligned_zeros((width + 1 + 2 * _GATHERED_ROWS, width), precision)
            return solve_exact(*arguments, scratch, lanes_of(width))

        return current, sum(run_tasks(solve, self._tasks, self.backend.threads))


class CompiledRequestSolver(RequestSolver):
    """Needs no padding, so a request is one sweep."""

    def __call__(self, problems: RowProblems, fixed: Floats, spectrum: Floats) -> Floats:
        rows = np.empty((len(problems.ridge), fixed.shape[1]), np.float32)
        RowSolver(self.backend, problems, len(spectrum))(fixed, spectrum, rows)
        return rows[:, : len(spectrum)]
