"""The one way in which kernels are compiled and cached."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from recsys_accel.backends.numpy import simd

# Numba notices edits to a kernel's own file only. Its cache files are named after the function,
# so a stamp of the source of all kernels in that name keeps stale machine code from loading.
_HERE = Path(__file__).parent
_SOURCES = [*_HERE.glob("*.py"), *_HERE.parents[1].glob("kernels/*/*.py")]
_STAMP = zlib.crc32(b"".join(map(Path.read_bytes, sorted(_SOURCES))))


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A full disk, or a file that is damaged or another user's, only means compiling again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = super().load_overload(signature, context)
        except Exception:  # Unpickling can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Two processes that save at once can give two signatures the same file.
        return loaded if loaded is not None and loaded.signature.args == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any], **more: Any) -> Callable[..., Any]:
    """Compile ``function`` at its first call, to run serially and without the GIL."""
    function.__qualname__ += f"_{_STAMP:08x}"
    # Kernels allocate nothing. Without its runtime, Numba also counts no references, whose atomic
    # updates would otherwise stand in inner loops and make the threads wait for each other.
    options = {"nogil": True, "fastmath": set(simd.FLAGS), "error_model": "numpy", "_nrt": False}
    compiled = numba.njit(**options, **more)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _OptionalCache(function)  # As `enable_caching` does.
    return compiled  # type: ignore[no-any-return]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel into each caller, even where LLVM would find it too long for that."""
    return kernel(function, forceinline=True)
