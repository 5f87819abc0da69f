"""The definition."""

from collections.abc import Iterator

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.sparse_matrix import SparseMatrix


class SparseProduct(Kernel):
    """A sparse matrix, from the host or the device, laid out for products."""

    def __init__(self, backend: Backend, matrix: SparseMatrix, /) -> None:
        self.backend, self.shape, self._indptr = backend, matrix.shape, matrix.indptr
        self._entries = tuple(map(backend.to_device, (matrix.rows(), matrix.indices, matrix.data)))

    def __call__(self, dense: Array, rows: slice | None = None) -> Array:
        """Return ``matrix[rows] @ dense``, for one of the same precision. A table gives a table."""
        backend, rows, width = self.backend, rows or slice(0, self.shape[0]), dense.shape[1]
        result = backend.zeros((rows.stop - rows.start, width), dense.dtype)
        for own, columns, values in self._chunks(rows, backend.batch_floats // width + 1):
            result = backend.add_at(result, own, values[:, None] * dense[columns])
        return result

    def dense_transpose(self, rows: slice | None = None) -> Array:
        """Return ``matrix[rows].T`` as a dense matrix."""
        backend, rows = self.backend, rows or slice(0, self.shape[0])
        result = backend.zeros((self.shape[1], rows.stop - rows.start), self._entries[2].dtype)
        for own, columns, values in self._chunks(rows, backend.batch_floats):
            result = backend.add_at(result, (columns, own), values)
        return result

    def _chunks(self, rows: slice, length: int) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the entries of some rows, which are numbered from the first of them."""
        first, last = self._indptr[[rows.start, rows.stop]].tolist()
        for chunk in spans(last - first, length):
            own, columns, values = (one[first:last][chunk] for one in self._entries)
            yield own - rows.start, columns, values
