"""The array solvers under ``vmap`` within a batch, and a scan over a bucket's batches."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from recsys_accel.backends.jax.shapes import pad
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.kernels.row_solves.arrays import RequestSolver, RowSolver
from recsys_accel.kernels.row_solves.buckets import padded
from recsys_accel.kernels.row_solves.problem import Observed, RowProblems
from recsys_accel.kernels.row_solves.solvers import PaddedRows, solve_padded


class JaxRowSolver(RowSolver):
    """One program for each bucket."""

    def _place(
        self, problems: RowProblems, rows: Integers, length: int, batch: int
    ) -> list[PaddedRows]:
        rows = in_batches(problems, rows, len(rows), batch)
        bucket = padded(self.backend, problems, rows, length)
        return [PaddedRows(*map(self.backend.to_device, bucket))]

    def _sweep(
        self, fixed: Array, spectrum: Array, current: Array, observed: Observed | None
    ) -> tuple[Array, list[Array]]:
        def solve(bucket: PaddedRows) -> Any:
            result = solve_bucket(
                bucket, fixed, spectrum, current, self._steps, observed, self._reach
            )
            return jax.block_until_ready(result) if self.backend.device == "cpu" else result

        # XLA compiles a program, and on a CPU runs a scan of small batches, on about one core.
        results = run_tasks(solve, self._parts, self.backend.threads)
        rows = [bucket.rows for bucket in self._parts]
        table = collect(current, rows, [solutions for solutions, _ in results])
        return table, [objectives for _, objectives in results]


class JaxRequestSolver(RequestSolver):
    """Pads the number of rows too, so that all requests together meet few shapes."""

    def _solve(
        self,
        problems: RowProblems,
        rows: Integers,
        length: int,
        batch: int,
        fixed: Array,
        spectrum: Array,
    ) -> Floats:
        backend = self.backend
        batches = in_batches(problems, rows, backend.padded_rows(len(rows)), batch)
        bucket = PaddedRows(*map(backend.to_device, padded(backend, problems, batches, length)))
        solved, _ = solve_bucket(bucket, fixed, spectrum, fixed, None, None, 1.0)
        return backend.to_host(solved).reshape(-1, len(spectrum))[: len(rows)]


def in_batches(
    problems: RowProblems, rows: Integers, count: int, batch: int, shares: int = 1
) -> Integers:
    """Reshape to ``(batches, batch)`` rows, in equal shares that each hold ``count`` or more."""
    batches = -(-count // batch)
    batch, batches = -(-count // batches), batches * shares
    # Filler rows are numbered past the table's end, where writes are dropped.
    return pad(rows, batches * batch, len(problems.ridge)).reshape(batches, batch)


@partial(jax.jit, static_argnames="steps")
def solve_bucket(
    bucket: PaddedRows,
    fixed: Array,
    spectrum: Array,
    current: Array,
    steps: int | None,
    observed: Observed | None,
    reach: float,
) -> tuple[Array, Array]:
    """Solve ``(batches, batch)`` rows. An exact solve does not read ``current``."""

    def solve_row(row: PaddedRows) -> tuple[Array, Array]:
        start = current.at[row.rows].get(mode="fill", fill_value=0)
        return solve_padded(jnp, row, fixed, spectrum, start, steps, observed, reach)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(jax.vmap(solve_row), bucket)  # type: ignore[no-any-return]


@partial(jax.jit, donate_argnames="table", keep_unused=True)
def collect(table: Array, rows: list[Array], solutions: list[Array]) -> Array:
    """Write the buckets' solutions into the memory of ``table``, and zero the other rows."""
    table = jnp.zeros_like(table)
    for numbers, solved in zip(rows, solutions, strict=True):
        table = table.at[numbers].set(solved, mode="drop")
    return table
