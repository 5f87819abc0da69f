"""The CPU's version: SciPy's sums, and a transpose by a counting sort on several threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, prefetch
from recsys_accel.backends.threads import at_most, map_blocks, run_tasks
from recsys_accel.kernels.sparse_matrix.arrays import SparseMatrix, Vector
from recsys_accel.matrices import of_arrays

_SMALL = 500_000  # Entries. Up to here, SciPy is done before a kernel has loaded.
_AHEAD = np.uint64(12)


class HostMatrix(SparseMatrix):
    """Makes no temporary with a number for each entry, where it can be avoided."""

    def mapped(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> SparseMatrix:
        with at_most(self.backend.threads):
            return self.with_values(map_blocks(function, self.data, np.float32))

    def rows(self) -> NDArray[np.int32]:
        return self.by_row(np.arange(self.shape[0], dtype=np.int32))

    def by_row(self, numbers: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(numbers, np.diff(self.indptr))

    def row_sums(self, scales: Vector | None = None) -> Vector:
        scales = np.ones(self.shape[1]) if scales is None else scales
        return np.asarray(self._in_scipy(self.data) @ scales)

    def column_sums(self, scales: Vector | None = None) -> Vector:
        scales = np.ones(self.shape[0]) if scales is None else scales
        return np.asarray(self._in_scipy(self.data).T @ scales)

    def transposed(self) -> SparseMatrix:
        """In a team, also deal the new rows out, so that each member has some of them whole."""
        paired = self.data.ndim == 2  # Two float32 values then travel as one complex number.
        matrix = self._in_scipy(self.data.view(np.complex64)[:, 0] if paired else self.data)
        turned = self.backend.team.redeal(_transposed(matrix, self.backend.threads))
        values = turned.data[:, None].view(np.float32) if paired else turned.data
        return SparseMatrix(self.backend, turned.indptr, turned.indices, values, self.shape[0])

    def _in_scipy(self, values: NDArray[Any]) -> sparse.csr_array:
        indices = self.indices.astype(self.indptr.dtype, copy=False)
        return of_arrays(values, indices, self.indptr, self.shape[1])


def _transposed(matrix: sparse.csr_array, threads: int) -> sparse.csr_array:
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
