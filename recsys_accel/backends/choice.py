"""Whether a fit that names no device is worth starting a GPU for."""

from contextlib import suppress
from typing import NamedTuple

from recsys_accel.backends import Backend, get_backend
from recsys_accel.errors import BackendError, TooLargeError

START_SECONDS = 3.0
"""A fit that takes the CPU this long is quicker on a GPU, even as the first of its process."""

_BATCH_BYTES = 3e9


class Effort(NamedTuple):
    """What a fit is expected to take."""

    core_seconds: float = 0
    """On the ``numpy`` backend. 0 for a model that gains too little from a GPU."""
    gpu_bytes: float = 0


def quickest(cpu: Backend, effort: Effort) -> Backend:
    """Return ``cupy`` if the fit is long, and a GPU has fused kernels and room. Else ``cpu``."""
    if effort.core_seconds / cpu.threads < START_SECONDS:
        return cpu
    with suppress(BackendError, TooLargeError):
        gpu = get_backend("cupy", threads=cpu.threads)
        if "triton" in gpu.versions and effort.gpu_bytes + _BATCH_BYTES < gpu.free_bytes():
            return gpu
    return cpu
