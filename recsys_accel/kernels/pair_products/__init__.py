"""The products of chosen pairs of vectors."""

from recsys_accel.kernels.pair_products.arrays import PairProducts

__all__ = ["PairProducts"]
