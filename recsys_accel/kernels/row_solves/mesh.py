"""The version for several devices, of one process or of many.

Each device holds the entries of its share of the rows. It solves those by the one-device program,
and then all devices gather the solutions.
"""

from functools import cache
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding

from recsys_accel.backends.jax.mesh import SHARED, WHOLE, MeshBackend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.kernels.row_solves.arrays import RowSolver
from recsys_accel.kernels.row_solves.buckets import padded
from recsys_accel.kernels.row_solves.jax import collect, in_batches, solve_bucket
from recsys_accel.kernels.row_solves.problem import Observed, RowProblems
from recsys_accel.kernels.row_solves.solvers import PaddedRows


class MeshRowSolver(RowSolver):
    """One program for the whole sweep."""

    backend: MeshBackend

    def _place(
        self, problems: RowProblems, rows: Integers, length: int, batch: int
    ) -> list[PaddedRows]:
        backend, shares = self.backend, len(self.backend.own_devices)
        most = max(backend.team.gather(len(rows)))
        rows = in_batches(problems, rows, -(-most // shares), batch, shares)
        bucket, sharding = (
            padded(backend, problems, rows, length),
            NamedSharding(backend.mesh, SHARED),
        )
        return [PaddedRows(*(jax.make_array_from_process_local_data(sharding, a) for a in bucket))]

    def _sweep(
        self, fixed: Array, spectrum: Array, current: Array, observed: Observed | None
    ) -> tuple[Array, list[Array]]:
        sweep = _program(self.backend.mesh, self._steps, self._reach)
        table, objectives = sweep(self._parts, fixed, spectrum, current, observed)
        return table, objectives


@cache
def _program(mesh: Mesh, steps: int | None, reach: float) -> Any:
    def on_one_device(
        parts: list[PaddedRows], fixed: Array, spectrum: Array, current: Array, observed: Any
    ) -> tuple[Array, list[Array]]:
        found = [
            (part.rows, *solve_bucket(part, fixed, spectrum, current, steps, observed, reach))
            for part in parts
        ]
        rows, solutions, objectives = zip(*jax.lax.all_gather(found, "rows"), strict=True)
        return collect(current, list(rows), list(solutions)), list(objectives)

    specs = (SHARED, WHOLE, WHOLE, WHOLE, WHOLE)
    return jax.jit(
        jax.shard_map(on_one_device, mesh=mesh, in_specs=specs, out_specs=WHOLE, check_vma=False),
        donate_argnums=3,
    )
