"""A score and an item as one integer, which sorts by falling score and then by rising item."""

from typing import Any

import numpy as np

from recsys_accel.backends.types import Array

WORST = np.iinfo(np.int64).max
"""Stands for no item."""

INFINITY = 0x7F800000
"""The bits of a float32 that is infinite."""


def _ordered(bits: Any) -> Any:
    """Turn a float32's bits into an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def encode(scores: Array, items: Array) -> Array:
    """Return the keys of float32 scores. The subtraction makes one zero of the two."""
    return _ordered((0 - scores).view(np.int32)).astype(np.int64) << 32 | items


def decode(xp: Any, keys: Array) -> tuple[Array, Array]:
    """Return the items and the scores of keys. ``WORST`` gives -1 at minus infinity."""
    bits = _ordered(xp.minimum(keys >> 32, INFINITY).astype(np.int32))
    return keys.astype(np.int32), 0 - bits.view(np.float32)
