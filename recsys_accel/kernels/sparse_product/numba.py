"""The CPU's version, and what other kernels that walk through sparse products share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import aligned_zeros, csr_of, frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, lanes_of, load, prefetch, store, zeros
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product.arrays import SparseProduct

_TASK_PRODUCTS = 1 << 23
_WIDEST_TABLE = 256  # Up to this width, a row of the result is summed as one vector.
_COLUMNS = 1024  # Wider rows go in pieces, so that popular rows' pieces stay in the cache.
_AHEAD = np.uint64(16)


class CompiledSparseProduct(SparseProduct):
    """Cuts the rows into tasks for the threads."""

    def __init__(self, backend: Backend, matrix: SparseMatrix, /) -> None:
        self.backend, self.shape, self._matrix = backend, matrix.shape, csr_of(matrix)

    def __call__(self, dense: NDArray[Any], rows: slice | None = None) -> NDArray[Any]:
        matrix, rows = self._matrix, rows or slice(0, self.shape[0])
        dense, width = frozen(dense, dense.dtype), dense.shape[1]
        result = aligned_zeros((rows.stop - rows.start, width), dense.dtype)
        is_table = dense.dtype == np.float32 and width <= _WIDEST_TABLE and not width % LANES

        def multiply_some(task: tuple[int, int]) -> None:
            first, out = rows.start + task[0], result[slice(*task)]
            if is_table:
                _multiply_table(matrix, dense, first, out, lanes_of(width))
            else:
                multiply(matrix, dense, first, out)

        tasks = even_spans(matrix.indptr[rows], _TASK_PRODUCTS // width + 1)
        run_tasks(multiply_some, tasks, self.backend.threads)
        return result

    def dense_transpose(self, rows: slice | None = None) -> NDArray[Any]:
        indptr, indices, values = self._matrix
        matrix = sparse.csr_array((values, indices, indptr), self.shape)
        return np.asarray(matrix[rows or slice(None)].T.toarray())


@kernel
def _multiply_table(matrix: Any, dense: Any, first: int, out: Any, lanes: Any) -> None:
    indptr, indices, values = matrix
    final = np.uint64(len(indices) - 1)
    for row in range(len(out)):
        total = zeros(lanes)
        for n in range(indptr[first + row], indptr[first + row + 1]):
            prefetch(dense, indices[min(n + _AHEAD, final)], lanes)
            total += values[n] * load(dense, indices[n], lanes)
        store(out, row, total)


@kernel
def multiply(matrix: Any, dense: Any, first: int, out: Any) -> None:
    """Add rows of ``matrix @ dense``, from row ``first`` on, to ``out``."""
    indptr, indices, values = matrix
    for left in range(0, out.shape[1], _COLUMNS):
        start, stop = np.uint64(left), np.uint64(min(left + _COLUMNS, out.shape[1]))
        for row in range(len(out)):
            n, end = np.int64(indptr[first + row]), np.int64(indptr[first + row + 1])
            while n + 4 <= end:  # Four streams at once keep the memory busy.
                a, b, c, d = indices[n], indices[n + 1], indices[n + 2], indices[n + 3]
                va, vb, vc, vd = values[n], values[n + 1], values[n + 2], values[n + 3]
                for at in range(start, stop):
                    out[row, at] += (
                        va * dense[a, at]
                        + vb * dense[b, at]
                        + vc * dense[c, at]
                        + vd * dense[d, at]
                    )
                n += 4
            for rest in range(n, end):
                a, va = indices[rest], values[rest]
                for at in range(start, stop):
                    out[row, at] += va * dense[a, at]


@kernel
def prefetch_rows(rows: Any, n: int, matrix: Any) -> None:
    """Fetch the starts of the sparse rows that come soon after ``rows[n]``."""
    final = np.uint64(len(rows) - 1)
    line = matrix.indptr[rows[min(n + np.uint64(3), final)]] // np.uint64(LANES)
    for ahead in range(3):
        prefetch(matrix.indices, line + np.uint64(ahead), ONE)
        prefetch(matrix.values, line + np.uint64(ahead), ONE)


def products_before(left: sparse.csr_array, right_lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Count the multiplications of ``left @ right`` that come before each row, and after all."""
    work = np.empty(left.shape[0] + 1, np.int64)
    _count_products(
        frozen(left.indptr, np.int64),
        frozen(left.indices, np.int32),
        frozen(right_lengths, np.int64),
        work,
    )
    return work


@kernel
def _count_products(indptr: Any, indices: Any, lengths: Any, work: Any) -> None:
    work[0] = total = 0
    for row in range(len(work) - 1):
        for n in range(indptr[row], indptr[row + 1]):
            total += lengths[indices[n]]
        work[row + 1] = total
