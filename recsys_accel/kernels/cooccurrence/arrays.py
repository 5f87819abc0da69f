"""The definition."""

from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct


class Cooccurrence(Kernel):
    """Works by dense blocks: cuSPARSE's product of two sparse matrices can fail without a word."""

    def __call__(self, matrix: SparseMatrix) -> Array:
        """Return ``matrix.T @ matrix``, dense and in its precision. Only the lower half is set.

        Each row's columns must ascend.
        """
        backend, size = self.backend, matrix.shape[1]
        by_column = SparseProduct(backend, matrix.transposed())
        result = backend.zeros((size, size), matrix.data.dtype)
        for some in spans(size, backend.block_rows(max(matrix.shape))):
            result = backend.put(result, 0, some.start, by_column(by_column.dense_transpose(some)))
        return result
