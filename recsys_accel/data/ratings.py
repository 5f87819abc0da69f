"""Telling ratings from counts, and likes from dislikes."""

import numpy as np

from recsys_accel.data.interactions import Interactions

_LIKES_BY_TOP = {1: 0.7, 5: 4.0, 10: 7.0, 20: 14.0, 100: 70.0}


def liking_threshold(data: Interactions) -> float | None:
    """Return the least rating that is a like, or ``None`` if the values are not ratings.

    The column's name says so. A column without a name holds ratings if it ends at 5 or 10 and
    most of it lies above 2, where counts pile up at 1. Ratings that are all alike, or only yes and
    no, need no threshold.
    """
    if data.source is None or not data.source.has_ratings or data.values is None:
        return None
    low, high = float(data.values.min()), float(data.values.max())
    if low == high or np.isin(data.values, (-1, 0, 1)).all():
        return None
    if low < 0 or high > max(_LIKES_BY_TOP):
        return round(low + 0.7 * (high - low), 2)
    like = next(like for top, like in _LIKES_BY_TOP.items() if high <= top)
    return min(like, high)
