"""The result of ``evaluate``."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_number


class Measured(NamedTuple):
    """One metric's value for some users. Overall, it is a weighted mean of their ``power``."""

    rows: NDArray[Any]
    """The users' positions among those of the test part."""
    values: NDArray[np.float64]
    weights: NDArray[np.float64]
    power: int = 1
    most: float = math.inf

    def mean_and_error(self) -> tuple[float, float]:
        """Return the mean of the power, and its standard error for independent users."""
        powers, shares, count = (
            self.values**self.power,
            self.weights / self.weights.sum(),
            len(self.rows),
        )
        mean = float(np.average(powers, weights=self.weights))
        squares = float(np.square(shares * (powers - mean)).sum())
        return mean, math.sqrt(squares * count / (count - 1)) if count > 1 else math.inf


class Evaluation(dict[str, float]):
    """Each metric's mean: over the users who were scored or, for ratings, over the ratings.

    Attributes:
        users: The ids of the users who were scored.
        per_user: Each metric's values, in the order of ``users``. NaN where only another kind of
            metric could score the user.
        counts: For lists ``scored_users``, and what was left out or could not be hit:
            ``unknown_users``, ``users_without_test_items``, ``repeated_pairs`` and
            ``unknown_item_pairs``. For ratings ``scored_ratings``, and those among them that got
            only biases: ``unknown_user_ratings``, ``unknown_item_ratings`` and, with neighbours,
            ``uncovered_ratings``.
    """

    def __init__(
        self, ids: NDArray[Any], measures: dict[str, Measured], counts: dict[str, int]
    ) -> None:
        super().__init__(
            {name: one.mean_and_error()[0] ** (1 / one.power) for name, one in measures.items()}
        )
        scored, self.per_user = np.zeros(len(ids), dtype=bool), {}
        for one in measures.values():
            scored[one.rows] = True
        for name, one in measures.items():
            values = np.full(len(ids), np.nan)
            values[one.rows] = one.values
            self.per_user[name] = values[scored]
        self.users, self.counts, self._measures = ids[scored], counts, measures

    def interval(self, metric: str, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval over samples of users, by the normal approximation."""
        check_number("level", level, 0, 1, strict=True)
        one = self._measures[metric]
        mean, error = one.mean_and_error()
        margin = NormalDist().inv_cdf((1 + level) / 2) * error
        return max(mean - margin, 0.0) ** (1 / one.power), min(mean + margin, one.most) ** (
            1 / one.power
        )
