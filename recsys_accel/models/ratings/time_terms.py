"""Koren's biases that change with time: an item's by period, and a user's drift and day.

Nothing is extrapolated. Outside the training dates, an item keeps its first or last period's bias,
a user's drift stays where their ratings began or ended, and no day has a bias.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.types import Integers
from recsys_accel.data.ids import ABSENT
from recsys_accel.errors import DataError
from recsys_accel.models.ratings.biases import Term
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings

NAMES = ("period", "drift", "day")

Times = NDArray[np.datetime64]

_DAY_PENALTY = (
    15  # At most. Most users rate on few days, so their own bias hides the days' variance.
)
_LATER = 2**30  # A day after all others.


def _days(times: Times) -> NDArray[np.int64]:
    """Count UTC days since 1970. A missing time comes after all others."""
    return np.where(np.isnat(times), _LATER, times.astype("datetime64[D]").view(np.int64))


def _day_keys(users: Integers, days: Integers) -> NDArray[np.int64]:
    return (users.astype(np.int64) << 32) + days


def lay_out(ratings: Ratings, names: Collection[str], periods: int, exponent: float) -> Parameters:
    """Return the parameters that say which biases a user, an item and a time have."""
    if ratings.times is None or np.isnat(ratings.times).all():
        raise DataError(
            "A temporal model needs times, and this data has none. "
            "Name their column with time=, or leave the setting temporal off."
        )
    dated, found = ~np.isnat(ratings.times), {}
    users, days, count = ratings.users[dated], _days(ratings.times[dated]), ratings.matrix.shape[0]
    if "period" in names:  # Equal numbers of ratings, so that a stray date does not stretch them.
        starts = np.unique(np.quantile(days, np.arange(periods) / periods, method="lower"))
        found["period_starts"] = starts[1:]
    if "drift" in names:
        first, last = np.full(count, _LATER), np.full(count, -_LATER)
        np.minimum.at(first, users, days)
        np.maximum.at(last, users, days)
        middle = np.bincount(users, days, count) / np.maximum(
            np.bincount(users, minlength=count), 1
        )
        found["user_days"] = np.where(first <= last, [first, middle, last], 0)
        typical = np.sqrt(np.mean(np.abs(days - middle[users]) ** (2 * exponent)))
        found["drift_shape"] = np.array([exponent, typical or 1])
    if "day" in names:
        keys = np.sort(_day_keys(users, days))
        found["day_keys"] = keys[np.append(True, keys[1:] > keys[:-1])]
    return found


class TimeTerms:
    """The terms that some parameters lay out. A model without time has none."""

    def __init__(self, parameters: Parameters, items: int) -> None:
        self._parameters, self._items = parameters, items

    def __bool__(self) -> bool:
        return any(name in self._parameters for name in ("period_starts", "user_days", "day_keys"))

    def of(self, users: Integers, items: Integers, times: Times | None) -> dict[str, Term]:
        """Return the terms of pairs, at their times or after all training. Users may be absent."""
        days = np.full(len(users), _LATER) if times is None else _days(times)
        terms, given, known = {}, self._parameters, users != ABSENT
        if "period_starts" in given:
            periods = len(given["period_starts"]) + 1
            index = items.astype(np.intp) * periods + np.searchsorted(
                given["period_starts"], days, "right"
            )
            terms["period"] = Term(index, self._items * periods, np.ones(len(users)))
        if "user_days" in given:
            (first, middle, last), (exponent, typical) = (
                given["user_days"][:, users],
                given["drift_shape"],
            )
            since = days.clip(first, last) - middle
            drift = np.sign(since) * np.abs(since) ** exponent / typical
            terms["drift"] = Term(users.astype(np.intp), given["user_days"].shape[1], drift * known)
        if "day_keys" in given:
            keys, wanted = given["day_keys"], _day_keys(users, days)
            index = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            terms["day"] = Term(
                index, len(keys), (keys[index] == wanted).astype(np.float64), _DAY_PENALTY
            )
        return terms

    def of_training(self, ratings: Ratings) -> dict[str, Term]:
        """Return the terms to fit, in which a rating without a time has no part."""
        if not self or ratings.times is None:
            return {}
        dated = ~np.isnat(ratings.times)
        terms = self.of(ratings.users, ratings.items, ratings.times)
        return {
            name: replace(term, coefficients=dated * term.effect(np.ones(term.size)))
            for name, term in terms.items()
        }

    def effect(
        self, users: Integers, items: Integers, times: Times | None, only: Collection[str] = NAMES
    ) -> Doubles:
        """Return the sum of the fitted terms of pairs."""
        total: Any = np.zeros(len(users))
        for name, term in self.of(users, items, times).items():
            if name in only:
                total += term.effect(self._parameters[f"{name}_biases"])
        return np.asarray(total)

    def change(self, users: Integers, items: Integers, times: Times) -> Doubles:
        """Return how much pairs' ratings at these times exceed those after all training."""
        return self.effect(users, items, times) - self.effect(users, items, None)
