"""The result of ``evaluate``."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_number


class Evaluation(dict[str, float]):
    """Each metric's mean over the users who were scored.

    Attributes:
        users: The ids of those users.
        per_user: Each metric's values, in the order of ``users``.
        counts: ``scored_users``, and what was left out or could not be hit: ``unknown_users``,
            ``users_without_test_items``, ``repeated_pairs`` and ``unknown_item_pairs``.
    """

    def __init__(
        self, users: NDArray[Any], per_user: dict[str, NDArray[np.float64]], counts: dict[str, int]
    ) -> None:
        super().__init__({name: float(values.mean()) for name, values in per_user.items()})
        self.users, self.per_user, self.counts = users, per_user, counts

    def interval(self, metric: str, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval of the mean over users, by the normal approximation."""
        check_number("level", level, 0, 1, strict=True)
        values = self.per_user[metric]
        error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.inf
        margin = NormalDist().inv_cdf((1 + level) / 2) * error
        return max(self[metric] - margin, 0.0), min(self[metric] + margin, 1.0)
