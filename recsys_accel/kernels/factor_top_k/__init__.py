"""The best ``k`` items by the product of a user's vector and an item's."""

from recsys_accel.kernels.factor_top_k.arrays import FactorTopK

__all__ = ["FactorTopK"]
