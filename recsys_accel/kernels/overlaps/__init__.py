"""Correlations and votes, over the entries that a query shares with each column."""

from recsys_accel.kernels.overlaps.arrays import Overlaps, Vote

__all__ = ["Overlaps", "Vote"]
