"""The definition: rows of about one length are padded, and solved in batches."""

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.row_solves.buckets import bucket_lengths, buckets, coarse_lengths, padded
from recsys_accel.kernels.row_solves.problem import Observed, RowProblems
from recsys_accel.kernels.row_solves.solvers import PaddedRows, solve_padded


class RowSolver(Kernel):
    """``RowProblems`` with this many unknowns, laid out on the device for many sweeps."""

    def __init__(self, backend: Backend, problems: RowProblems, factors: int, /) -> None:
        self.backend, self._steps, self._reach = backend, problems.steps, problems.reach
        lengths, self._parts = np.diff(problems.indptr).astype(np.int64), []
        padded_lengths = bucket_lengths(backend.team.total(lengths), backend.shape_cost)
        for rows, length in buckets(lengths, padded_lengths):
            batch = _batch(backend, length, factors, problems.steps)
            self._parts += self._place(problems, rows, length, batch)

    def __call__(
        self, fixed: Array, spectrum: Floats, current: Array, observed: Observed | None = None
    ) -> tuple[Array, float]:
        """Return the table ``current`` with every row solved, and the sum of their objectives.

        ``spectrum`` is positive. A row without entries becomes zero. A solver that fails leaves
        an objective that is not finite.
        """
        backend = self.backend
        spectrum = backend.team.array_of(0, spectrum)  # It goes with the basis of `rotate`.
        observed = observed and Observed(*map(backend.to_device, observed))
        solved, objectives = self._sweep(fixed, backend.to_device(spectrum), current, observed)
        return solved, sum(float(backend.to_host(one).sum(dtype=np.float64)) for one in objectives)

    def _place(
        self, problems: RowProblems, rows: Integers, length: int, batch: int
    ) -> list[PaddedRows]:
        """Lay rows of one padded length out on the device, to be solved ``batch`` at a time."""
        arrays = list(map(self.backend.to_device, padded(self.backend, problems, rows, length)))
        return [PaddedRows(*(one[some] for one in arrays)) for some in spans(len(rows), batch)]

    def _sweep(
        self, fixed: Array, spectrum: Array, current: Array, observed: Observed | None
    ) -> tuple[Array, list[Array]]:
        """Return a new table, and arrays of the rows' objectives."""
        backend, xp, factors = self.backend, self.backend.xp, len(spectrum)
        table, fixed, objectives = xp.zeros_like(current), fixed[:, :factors], []
        for part in self._parts:
            start = current[part.rows, :factors]
            solved, objective = solve_padded(
                xp, part, fixed, spectrum, start, self._steps, observed, self._reach
            )
            table = backend.put_at(table, (part.rows, slice(factors)), solved)
            objectives.append(objective.sum(keepdims=True, dtype=np.float64))
        return table, [xp.concatenate(objectives)] if objectives else []


class RequestSolver(Kernel):
    """Solves problems once and exactly, for a request of any size."""

    def __call__(self, problems: RowProblems, fixed: Array, spectrum: Floats) -> Floats:
        """Return ``(rows, factors)`` solutions on the host."""
        lengths, factors = np.diff(problems.indptr), len(spectrum)
        found = np.zeros((len(lengths), factors), np.float32)
        on_device = self.backend.to_device(spectrum)
        for rows, length in buckets(lengths, coarse_lengths(lengths)):
            batch = _batch(self.backend, length, factors, None)
            found[rows] = self._solve(problems, rows, length, batch, fixed, on_device)
        return found

    def _solve(
        self,
        problems: RowProblems,
        rows: Integers,
        length: int,
        batch: int,
        fixed: Array,
        spectrum: Array,
    ) -> Floats:
        backend, fixed, found = self.backend, fixed[:, : len(spectrum)], []
        for some in spans(len(rows), batch):
            part = PaddedRows(
                *map(backend.to_device, padded(backend, problems, rows[some], length))
            )
            solved, _ = solve_padded(backend.xp, part, fixed, spectrum, None, None, None)
            found.append(backend.to_host(solved))
        return np.concatenate(found)


def _batch(backend: Backend, length: int, factors: int, steps: int | None) -> int:
    """Return how many rows to solve at once. An exact solve also holds each one's system."""
    return max(1, backend.batch_floats // ((length + (0 if steps else factors)) * factors))
