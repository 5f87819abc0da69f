"""A sparse matrix times a dense one."""

from recsys_accel.kernels.sparse_product.arrays import SparseProduct

__all__ = ["SparseProduct"]
