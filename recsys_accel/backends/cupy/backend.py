"""The ``cupy`` backend. It gets CuPy as an argument, so that tests can run it on NumPy."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.device import Backend
from recsys_accel.backends.types import Array, Floats


class CupyBackend(Backend):
    """CuPy arrays on the current GPU."""

    name = "cupy"
    device = "gpu"
    table_multiple = 16  # Rows then start where a thread can load four numbers at once.
    batch_floats = 1 << 27
    block_scores = 1 << 26  # With their sort keys, about 2 GB.
    block_users = 1 << 18
    largest_batch = 1 << 16
    shape_cost = 200_000  # The launches of one more batch.

    def __init__(self, cupy: Any, cupyx: Any, launcher: Any, threads: int | None) -> None:
        super().__init__(threads)
        self.xp, self.cupyx = cupy, cupyx
        self.launch = launcher
        """A ``Launcher``, or ``None`` without Triton."""
        self.versions = ("cupy",) if launcher is None else ("triton", "cupy")

    def describe(self) -> str:
        runtime = self.xp.cuda.runtime
        card = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        kernels = "no fused kernels" if self.launch is None else self.launch.describe()
        return f"CuPy {self.xp.__version__}, {kernels}, {card}"

    def working(self) -> AbstractContextManager[Any]:
        return self.host.working()  # The host's matrices are too small for BLAS's threads.

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        limit = pool.get_limit()  # CUPY_GPU_MEMORY_LIMIT, or 0.
        return int(min(free, limit - pool.used_bytes()) if limit else free)

    def table(self, factors: Floats | Array) -> Array:
        if isinstance(factors, np.ndarray) and not factors.shape[1] % self.table_multiple:
            return self.to_device(np.ascontiguousarray(factors, np.float32))
        return super().table(factors)

    def to_device(self, array: NDArray[Any] | Array) -> Array:
        if isinstance(array, self.xp.ndarray):
            return array
        # `asarray` would lock up to twice the array's size of the host's memory, and keep it.
        moved = self.xp.empty(array.shape, array.dtype)
        moved.set(array)
        return moved

    def to_host(self, array: NDArray[Any] | Array) -> NDArray[Any]:
        return array if isinstance(array, np.ndarray) else self.xp.asnumpy(array)

    def kept_for_requests(self, array: NDArray[Any] | Array) -> NDArray[Any] | Array:
        return self.to_device(array) if 4 * array.nbytes < self.free_bytes() else array

    def synchronize(self, array: Array) -> None:
        self.xp.cuda.get_current_stream().synchronize()
