"""The definition."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.kernels.kernel import Kernel

Vector = NDArray[np.floating[Any]]


class SparseMatrix(Kernel):
    """A CSR matrix whose ``indices`` and ``data`` are on the device, under SciPy's names.

    ``indptr`` is on the host, which plans the work from it. So is all else that has one number
    for each row or column.
    """

    def __init__(
        self, backend: Backend, indptr: Integers, indices: Array, data: Array, width: int, /
    ) -> None:
        self.backend, self.indptr, self.indices, self.data = backend, indptr, indices, data
        self.shape, self.nnz = (len(indptr) - 1, width), len(indices)

    @staticmethod
    def pattern(backend: Backend, matrix: sparse.csr_array) -> "SparseMatrix":
        """Send a matrix's places, without its values, to where a backend prepares its data."""
        backend = backend.preparing
        indices = backend.to_device(matrix.indices.astype(np.int32, copy=False))
        return SparseMatrix(backend, matrix.indptr, indices, None, matrix.shape[1])

    @staticmethod
    def of(backend: Backend, matrix: sparse.csr_array) -> "SparseMatrix":
        """Send a whole matrix there."""
        pattern = SparseMatrix.pattern(backend, matrix)
        return pattern.with_values(pattern.backend.to_device(matrix.data))

    def with_values(self, values: Array) -> "SparseMatrix":
        """Return a matrix of the same pattern, with a value, or a pair of them, for each entry."""
        return SparseMatrix(self.backend, self.indptr, self.indices, values, self.shape[1])

    def mapped(self, function: Callable[[Array], Array]) -> "SparseMatrix":
        """Return the float32 matrix of a function of each value."""
        return self.with_values(function(self.data).astype(np.float32))

    def rows(self) -> Array:
        """Return each entry's row."""
        stops = self.backend.to_device(self.indptr[1:])
        return self.backend.compiled(_rows, "count")(stops, self.nnz)

    def by_row(self, numbers: NDArray[Any]) -> Array:
        """Give each entry the number of its row."""
        return self._take(self.backend.to_device(numbers), self.rows())

    def by_column(self, numbers: NDArray[Any]) -> Array:
        """Give each entry the number of its column."""
        return self._take(self.backend.to_device(numbers), self.indices)

    def row_counts(self) -> NDArray[np.int64]:
        """Count each row's entries."""
        return np.diff(self.indptr).astype(np.int64)

    def column_counts(self) -> NDArray[np.int64]:
        """Count each column's entries."""
        return self.backend.totals(self.indices, 1.0, self.shape[1]).astype(np.int64)

    def row_sums(self, scales: Vector | None = None) -> Vector:
        """Return ``matrix @ scales``, which by default are ones."""
        values = self.data if scales is None else self.data * self.by_column(scales)
        return self.backend.totals(self.rows(), values, self.shape[0])

    def column_sums(self, scales: Vector | None = None) -> Vector:
        """Return ``scales @ matrix``."""
        values = self.data if scales is None else self.data * self.by_row(scales)
        return self.backend.totals(self.indices, values, self.shape[1])

    def total(self) -> float:
        """Return the sum of all values."""
        with self.backend.allowing_float64():
            return float(self.backend.to_host(self.data.sum(dtype=np.float64)))

    def column_order(self) -> Array:
        """Return the entries' positions by column, and within a column by row."""
        return self.backend.argsort(self.indices)

    def transposed(self) -> "SparseMatrix":
        """Return the transpose. Entries keep their order within each row."""
        order = self.column_order()
        indptr = np.append(0, self.column_counts().cumsum()).astype(self.indptr.dtype)
        rows, values = (self._take(one, order) for one in (self.rows(), self.data))
        return SparseMatrix(self.backend, indptr, rows, values, self.shape[0])

    def _take(self, array: Array, places: Array) -> Array:
        return self.backend.compiled(_take)(array, places)


def _rows(xp: Any, stops: Array, count: int) -> Array:
    entries = xp.arange(count, dtype=stops.dtype)
    return xp.searchsorted(stops, entries, side="right").astype(np.int32)


def _take(xp: Any, array: Array, places: Array) -> Array:
    """Index. Outside a program, JAX would compile five for it."""
    return array[places]
