"""The transpose of a sparse matrix, by a stable counting sort on several threads."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, prefetch
from recsys_accel.backends.threads import run_tasks
from recsys_accel.matrices import of_arrays

_SMALL = 500_000  # Entries. Up to here, SciPy is done before a kernel has loaded.
_AHEAD = np.uint64(12)


def transposed(matrix: sparse.csr_array, threads: int) -> sparse.csr_array:
    """Return ``matrix.T`` by rows. Entries keep their order within each."""
    count, width, size = matrix.nnz, matrix.shape[1], matrix.dtype.itemsize
    if not _SMALL < count < 2**31 or size not in (4, 8):
        return matrix.T.tocsr()
    indptr, indices = (
        frozen(one, np.int32).view(np.uint32) for one in (matrix.indptr, matrix.indices)
    )
    values = frozen(matrix.data, matrix.dtype).view(f"u{size}")
    parts = max(1, min(threads, count // (4 * width)))  # Each has a counter for every column.
    cuts = np.searchsorted(
        indptr, (np.arange(parts + 1) * count // parts).astype(np.uint32)
    ).tolist()
    places = np.zeros((parts, width), np.uint32)
    run_tasks(
        lambda at: _count(indices[indptr[cuts[at]] : indptr[cuts[at + 1]]], places[at]),
        range(parts),
        threads,
    )
    starts = np.append(0, places.sum(axis=0).cumsum()).astype(np.int32)
    places = places.cumsum(axis=0, dtype=np.uint32) - places + starts[:-1].view(np.uint32)
    out = np.empty(count, np.int32), np.empty(count, values.dtype)
    run_tasks(
        lambda at: _scatter(indptr, indices, values, cuts[at], cuts[at + 1], places[at], *out),
        range(parts),
        threads,
    )
    return of_arrays(out[1].view(matrix.dtype), out[0], starts, matrix.shape[0])


@kernel
def _count(columns: Any, counts: Any) -> None:
    for column in columns:
        counts[column] += 1


@kernel
def _scatter(
    indptr: Any, indices: Any, values: Any, first: int, last: int, places: Any, rows: Any, out: Any
) -> None:
    final, line = np.uint64(len(indices) - 1), np.uint32(LANES)
    for row in range(first, last):
        for n in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(places, indices[min(n + _AHEAD + _AHEAD, final)] // line, ONE)
            later = places[indices[min(n + _AHEAD, final)]] // line
            prefetch(rows, later, ONE)
            prefetch(out, later, ONE)
            place = places[indices[n]]
            rows[place], out[place], places[indices[n]] = row, values[n], place + 1
