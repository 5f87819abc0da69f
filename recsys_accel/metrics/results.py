"""The result of ``evaluate``."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_choice, check_number
from recsys_accel.errors import SettingError


class Measured(NamedTuple):
    """One metric's value for some users. Overall, it is a weighted mean of their ``power``."""

    rows: NDArray[Any]
    """The users' positions among those of the test part."""
    values: NDArray[np.float64]
    weights: NDArray[np.float64] | None
    """``None`` if ``values`` is just one, of all users together."""
    power: int = 1
    most: float = math.inf

    @property
    def overall(self) -> float:
        """The metric."""
        return float(np.average(self.values**self.power, weights=self.weights) ** (1 / self.power))

    def influence(self) -> NDArray[np.float64]:
        """Return how far each user moves ``overall``, to first order."""
        if self.weights is None:
            raise SettingError(
                "This metric is of all lists together, so it has no interval over users."
            )
        slope = (
            self.overall ** (1 - self.power) / self.power if self.overall or self.power == 1 else 0
        )
        return np.asarray(
            slope
            * self.weights
            / self.weights.sum()
            * (self.values**self.power - self.overall**self.power)
        )


def _margin(influence: NDArray[np.float64], level: float) -> float:
    check_number("level", level, 0, 1, strict=True)
    if (count := len(influence)) < 2:
        return math.inf
    return NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(
        influence @ influence * count / (count - 1)
    )


class Evaluation(dict[str, float]):
    """Each metric's mean: over the users who were scored or, for ratings, over the ratings.

    Attributes:
        users: The ids of the users who were scored.
        per_user: Each metric's values, in the order of ``users``. NaN where only another kind of
            metric could score the user. Coverage has none.
        counts: For lists ``scored_users``, and what was left out or could not be hit:
            ``unknown_users``, ``users_without_test_items``, ``repeated_pairs`` and
            ``unknown_item_pairs``. For ratings ``scored_ratings``, and those among them that got
            only biases: ``unknown_user_ratings``, ``unknown_item_ratings`` and, with neighbours,
            ``uncovered_ratings``.
    """

    def __init__(
        self, ids: NDArray[Any], measures: dict[str, Measured], counts: dict[str, int]
    ) -> None:
        super().__init__({name: one.overall for name, one in measures.items()})
        scored, self.per_user = np.zeros(len(ids), dtype=bool), {}
        for one in measures.values():
            scored[one.rows] = True
        for name, one in measures.items():
            if one.weights is not None:
                values = np.full(len(ids), np.nan)
                values[one.rows] = one.values
                self.per_user[name] = values[scored]
        self.users, self.counts, self._measures, self._ids = ids[scored], counts, measures, ids

    def interval(self, metric: str, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval over samples of users, by the normal approximation."""
        check_choice("metric", metric, self)
        one = self._measures[metric]
        margin = _margin(one.influence(), level)
        return max(self[metric] - margin, 0.0), min(self[metric] + margin, one.most)

    def intervals(self) -> dict[str, tuple[float, float]]:
        """Return the 95% interval of each metric that has one. A single user gives none."""
        return {name: self.interval(name) for name in self.per_user} if len(self.users) > 1 else {}

    def difference(
        self, other: "Evaluation", metric: str, level: float = 0.95
    ) -> tuple[float, float, float]:
        """Return this value minus another model's on the same users, and its paired interval."""
        check_choice("metric", metric, [name for name in self if name in other])
        mine, theirs = self._measures[metric], other._measures[metric]
        orders = np.argsort(mine.rows), np.argsort(theirs.rows)
        if not np.array_equal(self._ids[mine.rows[orders[0]]], other._ids[theirs.rows[orders[1]]]):
            raise SettingError(
                "A paired difference needs both models to be scored on the same users."
            )
        gap = self[metric] - other[metric]
        margin = _margin(mine.influence()[orders[0]] - theirs.influence()[orders[1]], level)
        return gap, gap - margin, gap + margin
