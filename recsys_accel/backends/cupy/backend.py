"""The ``cupy`` backend. It gets CuPy as an argument, so that tests can run it on NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.contract import Array, Floats, Integers
from recsys_accel.backends.portable.backend import ArrayBackend, Buckets
from recsys_accel.backends.portable.least_squares import PaddedRows, solve_padded


class CupyBackend(ArrayBackend):
    """CuPy arrays on the current GPU."""

    name = "cupy"
    device = "gpu"
    shape_cost = 200_000  # The launches of one more batch.
    batch_floats = 1 << 27
    block_scores = 1 << 26  # With their sort keys, about 2 GB.

    def __init__(self, cupy: Any) -> None:
        self.xp = cupy

    def describe(self) -> str:
        runtime = self.xp.cuda.runtime
        card = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        return f"CuPy {self.xp.__version__}, {card}"

    def to_device(self, array: NDArray[Any]) -> Array:
        return self.xp.asarray(array)

    def to_host(self, array: Array) -> NDArray[Any]:
        return self.xp.asnumpy(array)  # type: ignore[no-any-return]

    def synchronize(self, array: Array) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def product(self, left: Array, right: Array) -> Array:
        return left @ right

    def place_bucket(self, bucket: PaddedRows, batch: int, rows: int) -> list[PaddedRows]:
        arrays = [self.to_device(array) for array in bucket]
        return [
            PaddedRows(*(array[first : first + batch] for array in arrays))
            for first in range(0, len(bucket.rows), batch)
        ]

    def solve_buckets(
        self, prepared: Buckets, fixed: Array, spectrum: Array, current: Array
    ) -> tuple[Array, list[Array]]:
        # CuPy's solvers do not report a failure, but it leaves an objective that is not finite.
        table, objectives = self.xp.zeros_like(current), self.xp.zeros_like(current[:, 0])
        for batch in prepared.parts:
            table[batch.rows], objectives[batch.rows] = solve_padded(
                self.xp, batch, fixed, spectrum, current[batch.rows], prepared.steps
            )
        return table, [objectives]

    def top_block(
        self,
        items: Array,
        users: Floats,
        k: int,
        excluded: tuple[Integers, Integers],
        allowed: Array,
    ) -> tuple[NDArray[np.int32], Floats]:
        xp = self.xp
        scores = xp.where(allowed, self.to_device(users) @ items.T, np.float32(-np.inf))
        scores[self.to_device(excluded[0]), self.to_device(excluded[1])] = -np.inf
        # One integer key of falling score, then rising item, makes the partition break ties.
        bits = (0 - scores).view(np.int32)
        keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32
        keys |= xp.arange(len(items), dtype=np.int64)
        keys.partition(k - 1, axis=1)
        best = xp.sort(keys[:, :k], axis=1) & 0xFFFFFFFF
        return self.to_host(best.astype(np.int32)), self.to_host(
            xp.take_along_axis(scores, best, 1)
        )
