"""A sparse matrix on the device, which is transposed, weighted and counted there."""

from recsys_accel.kernels.sparse_matrix.arrays import SparseMatrix

__all__ = ["SparseMatrix"]
