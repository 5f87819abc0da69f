"""CuPy arrays on an NVIDIA GPU, with fused kernels where Triton is installed."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from recsys_accel.backends.cupy.backend import CupyBackend
from recsys_accel.errors import warn_of_kernel


def open_backend(device: str | None, threads: int | None) -> CupyBackend:
    """Open the backend on CuPy's current GPU."""
    cupy = import_module("cupy")
    for part in ("cupy.cublas", "cupyx.cusparse", "cupyx.scipy.linalg", "cupyx.scipy.sparse"):
        import_module(part)
    # CuPy imports without a GPU or a toolkit. This needs the driver, the compiler and cuBLAS.
    probe = cupy.ones((2, 2), dtype="float32")
    cupy.asnumpy(probe @ probe + probe)
    is_fused = os.environ.get("RECSYS_ACCEL_FUSED") != "0" and find_spec("triton")
    return CupyBackend(cupy, import_module("cupyx"), _launcher(cupy) if is_fused else None, threads)


def _launcher(cupy: Any) -> Any:
    try:
        from recsys_accel.backends.cupy.launcher import launcher_of
    except ImportError as error:
        warn_of_kernel(f"Triton cannot be imported ({error}), so no fused kernel is used.")
        return None
    return launcher_of(cupy, cupy.cuda.runtime.getDevice())
