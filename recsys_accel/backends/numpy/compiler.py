"""The one way in which kernels are compiled and cached."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from recsys_accel.backends.numpy import simd

# Numba notices edits to a kernel's own file only. Its cache files are named after the function,
# so a stamp of the source of all kernels in that name keeps stale machine code from loading.
_HERE = Path(__file__).parent
_SOURCES = [*_HERE.glob("*.py"), *_HERE.parents[1].glob("kernels/*/*.py")]
_STAMP = zlib.crc32(b"".join(map(Path.read_bytes, sorted(_SOURCES))))


def kernel(function: Callable[..., Any], **more: Any) -> Callable[..., Any]:
    """Compile ``function`` at its first call, to run serially and without the GIL."""
    function.__qualname__ += f"_{_STAMP:08x}"
    # Kernels allocate nothing. Without its runtime, Numba also counts no references, whose atomic
    # updates would otherwise stand in inner loops and make the threads wait for each other.
    options = {"nogil": True, "fastmath": set(simd.FLAGS), "error_model": "numpy", "_nrt": False}
    compiled = numba.njit(**options, **more)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return compiled  # type: ignore[no-any-return]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel into each caller, even where LLVM would find it too long for that."""
    return kernel(function, forceinline=True)
