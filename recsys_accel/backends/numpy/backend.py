"""The ``numpy`` backend: products in tasks for the threads, and the kernels' compiled versions.

Tasks depend on the data alone, so results do not depend on the number of threads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from recsys_accel.backends.device import Backend
from recsys_accel.backends.numpy.blas import serial_blas
from recsys_accel.backends.numpy.memory import aligned_zeros
from recsys_accel.backends.numpy.simd import LANES
from recsys_accel.backends.spans import spans
from recsys_accel.backends.threads import at_most, run_tasks
from recsys_accel.backends.types import Floats

_TABLE_ROWS = 2048  # Rows of a table in one matrix product.


def _blocks(table: NDArray[Any]) -> list[slice]:
    return spans(len(table), _TABLE_ROWS)


class NumpyBackend(Backend):
    """NumPy arrays, with Numba kernels on ``threads`` threads."""

    versions = ("numba", "threaded")
    table_multiple = LANES

    def describe(self) -> str:
        return f"{super().describe()}, Numba {numba.__version__}, {self.threads} threads"

    @contextmanager
    def working(self) -> Iterator[None]:
        # Idle BLAS threads spin, and would take cores from ours.
        with serial_blas(), at_most(self.threads):
            yield

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return aligned_zeros(shape, dtype)

    def product(self, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((len(left), right.shape[1]), left.dtype)
        run_tasks(
            lambda rows: np.matmul(left[rows], right, out=result[rows]), _blocks(left), self.threads
        )
        return result

    def gram(self, table: Floats, scales: Floats | None = None) -> NDArray[np.float64]:
        def gram_of(rows: slice) -> NDArray[Any]:
            block = table[rows] if scales is None else table[rows] * scales[rows, None]
            return block.T @ block

        parts = run_tasks(gram_of, _blocks(table), self.threads)
        return sum(parts, np.zeros(parts[0].shape))

    def rotate(self, table: Floats, basis: Floats) -> Floats:
        def rotate_block(rows: slice) -> None:
            block = table[rows, : len(basis)]
            block[:] = block @ basis

        run_tasks(rotate_block, _blocks(table), self.threads)
        return table
