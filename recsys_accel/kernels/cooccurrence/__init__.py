"""The Gram matrix of a sparse matrix's columns."""

from recsys_accel.kernels.cooccurrence.arrays import Cooccurrence

__all__ = ["Cooccurrence"]
