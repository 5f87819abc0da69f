"""The ``jax`` backend: pads inputs to a few static shapes, since each new shape compiles again."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.contract import Array, Floats, Integers
from recsys_accel.backends.jax import kernels
from recsys_accel.backends.portable.backend import ArrayBackend, Buckets
from recsys_accel.backends.portable.least_squares import PaddedRows
from recsys_accel.backends.threads import run_tasks, usable_cores


def _pad(array: NDArray[Any], length: int, value: int = 0) -> NDArray[Any]:
    widths = [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=value)


def _round_up(size: int, base: int) -> int:
    power = 1
    while power < size:
        power *= base
    return power


class JaxBackend(ArrayBackend):
    """JAX arrays on one device."""

    name = "jax"
    xp = jnp
    shape_cost = 700_000  # Half a second of compiling, spread over a fit's epochs.

    def __init__(self, device: Any, threads: int | None) -> None:
        self._device, self._threads = device, threads or usable_cores()
        on_cpu = device.platform == "cpu"
        self.device = "cpu" if on_cpu else "gpu"
        # A CPU wants batches that fit its cache; a GPU wants few, large ones.
        self.batch_floats = 1 << (17 if on_cpu else 27)
        self.block_scores = 1 << (22 if on_cpu else 28)

    def describe(self) -> str:
        return f"JAX {jax.__version__}, {self._device.device_kind}"

    def to_device(self, array: NDArray[Any]) -> Array:
        return jax.device_put(array, self._device)

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.array(array.block_until_ready())  # A copy: the buffer may be donated later.

    def synchronize(self, array: Array) -> None:
        array.block_until_ready()

    def product(self, left: Array, right: Array) -> Array:
        return kernels.product(left, right)

    def place_bucket(self, bucket: PaddedRows, batch: int, rows: int) -> list[PaddedRows]:
        batches = -(-len(bucket.rows) // batch)
        batch = -(-len(bucket.rows) // batches)
        # Filler rows are empty and numbered past the table's end, where writes are dropped.
        fillers = PaddedRows(rows=rows, indices=0, weights=0, targets=0, ridge=1)
        arrays = (
            _pad(array, batches * batch, filler).reshape(batches, batch, *array.shape[1:])
            for array, filler in zip(bucket, fillers, strict=True)
        )
        return [PaddedRows(*map(self.to_device, arrays))]

    def solve_buckets(
        self, prepared: Buckets, fixed: Array, spectrum: Array, current: Array
    ) -> tuple[Array, list[Array]]:
        def solve(bucket: PaddedRows) -> Any:
            result = kernels.solve_bucket(bucket, fixed, spectrum, current, prepared.steps)
            return jax.block_until_ready(result) if self.device == "cpu" else result  # type: ignore[no-untyped-call]

        # XLA compiles a program, and on a CPU runs a scan of small batches, on about one core.
        results = run_tasks(solve, prepared.parts, self._threads)
        rows = [bucket.rows for bucket in prepared.parts]
        table = kernels.collect(current, rows, [solutions for solutions, _ in results])
        return table, [objectives for _, objectives in results]

    def top_block(
        self,
        items: Array,
        users: Floats,
        k: int,
        excluded: tuple[Integers, Integers],
        allowed: Array,
    ) -> tuple[NDArray[np.int32], Floats]:
        count, pairs = _round_up(len(users), 2), _round_up(max(len(excluded[0]), 1024), 4)
        rows, columns = (
            self.to_device(_pad(one.astype(np.int32), pairs, count)) for one in excluded
        )
        padded_k = min(_round_up(max(k, 16), 2), len(items))
        best = kernels.top_block(
            items, self.to_device(_pad(users, count)), padded_k, rows, columns, allowed
        )
        best_items, best_scores = (self.to_host(array)[: len(users), :k] for array in best)
        return best_items, best_scores
