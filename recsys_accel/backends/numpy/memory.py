"""Arrays in the forms that the kernels take."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _LINE, dtype=np.uint8)
    start = -memory.ctypes.data % _LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def frozen(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Give an input one Numba type, whatever it came as: each other type compiles again."""
    view: NDArray[Any] = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class Csr(NamedTuple):
    """A sparse matrix's arrays."""

    indptr: NDArray[np.uint64]
    indices: NDArray[np.uint32]
    values: NDArray[Any]


def csr_of(matrix: Any) -> Csr:
    """Return unsigned offsets and indices, which spare Numba the test for negative ones."""
    indices = frozen(matrix.indices, np.int32).view(np.uint32)
    return Csr(frozen(matrix.indptr, np.uint64), indices, frozen(matrix.data, matrix.data.dtype))
