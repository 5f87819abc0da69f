"""The inverse of a positive definite matrix, in its own memory."""

from recsys_accel.kernels.inverse.arrays import Inverse

__all__ = ["Inverse"]
