"""Telling likes from dislikes, on whatever scale the ratings have."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.team import ALONE, Team
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reductions import AtLeast, Binarize
from recsys_accel.errors import warn_of_data

_LIKES_BY_TOP = {1: 0.7, 5: 4.0, 10: 7.0, 20: 14.0, 100: 70.0}
_CODES = (99, 999, 9999)
_FEWEST_TO_JUDGE = 8
_SLIPS = 0.02  # The share of ratings that may lie off their scale,
_GROSS_SLIPS = 0.05  # or far off it, as a key that was pressed twice does.


class RatingScale(NamedTuple):
    """The ends of some ratings, without their slips, and the step that makes likes of them."""

    low: float
    high: float
    likes: Binarize
    has_slips: bool

    def warn_of_slips(self, values: NDArray[Any], team: Team = ALONE) -> None:
        """Name the values that lie off the scale, if some do."""
        if not self.has_slips:
            return
        slips = values[(values < self.low) | (values > self.high)]
        if count := int(team.total(len(slips))):
            warn_of_data(
                f"The ratings run from {self.low:g} to {self.high:g}. Values off that scale "
                f"({count:,}, such as {_ends(slips, team)[1]:g}) may be slips, and do not move the "
                "threshold."
            )


def liking_threshold(data: Interactions, team: Team = ALONE) -> float | None:
    """Return the least rating that is a like, or ``None`` if the values are not ratings.

    It is 4 of 5, 7 of 10, or else 70% of the scale. A few values off the scale do not move it, and
    a warning names them. Ratings that are all alike, or only yes and no, need no threshold.
    A ``team`` is for training on several hosts, each of which has a share of the log.
    """
    if (scale := scale_of(data, team)) is None:
        return None
    scale.warn_of_slips(data.column("values"), team)
    return scale.likes.min_value


def at_threshold(data: Interactions, min_value: float | None) -> Interactions:
    """Return the likes from a value up or, for ``None``, a log whose values all stay amounts."""
    return data.reduced(AtLeast()) if min_value is None else data.binarize(min_value)


def usual_likes(data: Interactions) -> tuple[Binarize, ...]:
    """Return the step that makes likes of a log's ratings, or none."""
    scale = scale_of(data)
    return () if scale is None else (scale.likes,)


def scale_of(data: Interactions, team: Team = ALONE) -> RatingScale | None:
    """Return the scale of ratings that differ, of which a team's members each hold some."""
    if not data.has_ratings or data.values is None:
        return None
    values = data.values
    low, high = _ends(values, team)
    bottom, top = _bounds(values, low, high, team)
    if has_slips := low < bottom or high > top:
        low, high = _ends(values[(values >= bottom) & (values <= top)], team)
    if low >= high or ((has_slips or high > 10) and _are_counts(values, low, high, team)):
        return None
    if {low, high} <= {-1, 0, 1} and not _count((np.abs(values) < 1) & (values != 0), team):
        threshold = None
    elif low < 0 or high > max(_LIKES_BY_TOP):
        threshold = round(low + 0.7 * (high - low), 2)
    else:
        threshold = min(high, next(like for end, like in _LIKES_BY_TOP.items() if high <= end))
    return RatingScale(low, high, Binarize(threshold), has_slips)


def _bounds(values: NDArray[Any], least: float, most: float, team: Team) -> tuple[float, float]:
    """Return the bounds of the narrowest usual scale that holds all ratings but a few slips."""
    count = team.total(len(values))
    if count < _FEWEST_TO_JUDGE:
        return least, most
    few, bottom = int(_SLIPS * count), least

    def is_code(off: int, end: float) -> bool:
        """Whether all that is off the scale is one number, as -1 or 99 is for "not rated"."""
        return 2 * off < count and off == _count(values == end, team)

    if least < 0 and most > 1:
        below = _count(values < 0, team)
        if below <= few or (most >= 4 and least != -most and is_code(below, least)):
            bottom = 0
    for top in (5, 10, 20, 100):
        if most <= top or (above := _count(values > top, team)) <= few:
            return bottom, top
        if above <= max(1, _GROSS_SLIPS * count) and above == _count(values > 2 * top, team):
            return bottom, top
        if most in _CODES and is_code(above, most):
            return bottom, top
    return bottom, most


def _are_counts(values: NDArray[Any], low: float, high: float, team: Team) -> bool:
    """Whether a column that is called ratings piles up at its low end, under a long tail."""
    return bool(2 * _count(values <= low + (high - low) / 10, team) > team.total(len(values)) > 2)


def _ends(values: NDArray[Any], team: Team) -> tuple[float, float]:
    """Return the least and the greatest, without NaN."""
    own = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    lows, highs = zip(*team.gather(list(map(float, own))), strict=True)
    return min(lows), max(highs)


def _count(mask: NDArray[np.bool_], team: Team) -> int:
    return int(team.total(np.count_nonzero(mask)))
