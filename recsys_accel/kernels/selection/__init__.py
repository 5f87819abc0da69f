"""The best ``k`` of each row of scores."""

from recsys_accel.kernels.selection.arrays import Selection

__all__ = ["Selection"]
