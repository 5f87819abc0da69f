"""The control over BLAS that NumPy does not give: its threads, and products added in place."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray
from scipy.linalg import cython_blas  # Loaded now, so that the controller finds SciPy's BLAS too.
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_limiting = threading.Lock()
_holders: list[Any] = []


@cache
def _routine(name: str, dtype: np.dtype[Any], arguments: int) -> Any:
    prefix = "s" if dtype == np.float32 else "d"
    address = get_cython_function_address(cython_blas.__name__, prefix + name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    The limit is the whole process's, so the first of concurrent callers sets it and the last lifts
    it. A second would take the limit for the original value, and restore that.
    """
    with _limiting:
        _holders.append(_holders[0] if _holders else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limiting:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


def subtract_product(out: NDArray[Any], left: NDArray[Any], right: NDArray[Any] | None) -> None:
    """Do ``out -= left @ right.T`` on a tile of a larger matrix, without a temporary.

    Without ``right``, it is ``left``, and only the lower half changes. SciPy's Python wrappers
    would copy the tile. All three need one type and contiguous rows.
    """
    # To BLAS, which counts by columns, each is its own transpose.
    arrays = (left if right is None else right, left, out)
    if any(one.dtype != out.dtype or not one[:1].flags.c_contiguous for one in arrays):
        raise ValueError("The matrices need one type and contiguous rows.")
    m, n, k = (ctypes.byref(ctypes.c_int(size)) for size in (len(arrays[0]), *left.shape))
    a, b, c = (
        (one.ctypes, ctypes.byref(ctypes.c_int(max(one.strides[0] // one.itemsize, one.shape[1]))))
        for one in arrays
    )
    minus_one, one = (np.array([number], out.dtype).ctypes for number in (-1, 1))
    if right is None:
        _routine("syrk", out.dtype, 10)(b"U", b"T", n, k, minus_one, *a, one, *c)
    else:
        _routine("gemm", out.dtype, 13)(b"T", b"N", m, n, k, minus_one, *a, *b, one, *c)
