"""An L1 penalty that gives exact zeros under stochastic steps.

Thresholding after every step leaves numbers that jitter around zero. Here the steps feel a
constant pull, and one threshold an epoch corrects both the vectors and the pull. At a fixed point
the pull is the penalty's subgradient, so the conditions of the minimum hold.
"""

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.serving.ratings import Doubles


class Lasso:
    """The penalty of one table. ``pull`` is for each rating of a row, as ``Pulls`` takes it."""

    def __init__(
        self, backend: Backend, table: Array, counts: Integers, penalties: Doubles
    ) -> None:
        self._xp, self.pull = backend.xp, 0 * table
        self._counts, self._penalties = (
            backend.to_device(one[:, None].astype(np.float32))
            for one in (np.maximum(counts, 1), penalties)
        )

    def threshold(self, table: Array, rate: float, strength: float) -> Array:
        """Return the table after an epoch at ``rate``, under ``strength`` times the penalty."""
        reach, limit = rate * self._counts, (rate * strength) * self._penalties
        free = table - reach * self.pull
        removed = self._xp.minimum(self._xp.maximum(free, -limit), limit)
        self.pull = -removed / reach
        return free - removed
