"""The product by cuSPARSE."""

from functools import cached_property
from typing import Any

import numpy as np

from recsys_accel.backends.cupy.backend import CupyBackend
from recsys_accel.backends.types import Array
from recsys_accel.kernels.sparse_product.arrays import SparseProduct


class CusparseProduct(SparseProduct):
    """Its results are in Fortran order."""

    backend: CupyBackend

    def __call__(self, dense: Array, rows: slice | None = None) -> Array:
        spmm = self.backend.cupyx.cusparse.spmm
        matrix = self._whole if rows is None else self._in_cupy(rows)
        # `@` would copy `dense` to Fortran order, which for EASE is all weights in each request.
        if dense.flags.f_contiguous:
            return spmm(matrix, dense)
        return spmm(matrix, self.backend.xp.ascontiguousarray(dense).T, transb=True)

    @cached_property
    def _whole(self) -> Any:
        return self._in_cupy(slice(0, self.shape[0]))

    def _in_cupy(self, rows: slice) -> Any:
        indptr = self._indptr[rows.start : rows.stop + 1]
        _, columns, values = (one[int(indptr[0]) : int(indptr[-1])] for one in self._entries)
        starts = (indptr - indptr[0]).astype(np.int32 if len(values) < 2**31 else np.int64)
        matrix = self.backend.cupyx.scipy.sparse.csr_matrix(
            (values, columns, self.backend.to_device(starts)),
            shape=(len(starts) - 1, self.shape[1]),
        )
        matrix.sum_duplicates()  # `spmm` takes only sorted rows.
        return matrix
