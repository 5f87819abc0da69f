"""Products of a sparse matrix with a dense one, and with its own transpose."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.numpy import transposing
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import Csr, aligned_zeros, csr_of, frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, lanes_of, load, prefetch, store, zeros
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks

_TASK_PRODUCTS = 1 << 23
_WIDEST_TABLE = 256  # Up to this width, a row of the result is summed as one vector.
_COLUMNS = 1024  # Wider rows go in pieces, so that popular rows' pieces stay in the cache.
_AHEAD = np.uint64(16)


def sparse_product(matrix: Csr, dense: NDArray[Any], threads: int) -> NDArray[Any]:
    """Return ``matrix @ dense``."""
    dense, width = frozen(dense, dense.dtype), dense.shape[1]
    result = aligned_zeros((len(matrix.indptr) - 1, width), dense.dtype)
    is_table = dense.dtype == np.float32 and width <= _WIDEST_TABLE and not width % LANES

    def multiply_some(rows: tuple[int, int]) -> None:
        if is_table:
            _multiply_table(matrix, dense, rows[0], result[slice(*rows)], lanes_of(width))
        else:
            multiply(matrix, dense, rows[0], result[slice(*rows)])

    run_tasks(multiply_some, even_spans(matrix.indptr[:-1], _TASK_PRODUCTS // width + 1), threads)
    return result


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


def cooccurrence(matrix: sparse.csr_array, threads: int) -> NDArray[Any]:
    """Return the lower half of ``matrix.T @ matrix``, built straight into dense memory."""
    transposed = transposing.transposed(matrix, threads)
    result = aligned_zeros((matrix.shape[1], matrix.shape[1]), matrix.dtype)
    arrays = (csr_of(transposed), csr_of(matrix), result)
    tasks = even_spans(products_before(transposed, np.diff(matrix.indptr))[:-1], _TASK_PRODUCTS)
    run_tasks(lambda rows: _add_cooccurrences(*arrays, *rows), tasks, threads)
    return result


@kernel
def _add_cooccurrences(by_item: Any, by_user: Any, out: Any, first: int, last: int) -> None:
    item_starts, users, item_values = by_item
    user_starts, items, user_values = by_user
    for item in range(first, last):
        row = out[item]
        for n in range(item_starts[item], item_starts[item + 1]):
            prefetch_rows(users, n, by_user)
            user, value = users[n], item_values[n]
            for m in range(user_starts[user], user_starts[user + 1]):
                if items[m] > item:
                    break
                row[items[m]] += value * user_values[m]
