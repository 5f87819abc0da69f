"""The best ``k`` items by a user's sparse row times a matrix of weights."""

from recsys_accel.kernels.weighted_top_k.arrays import Denominator, WeightedTopK

__all__ = ["Denominator", "WeightedTopK"]
