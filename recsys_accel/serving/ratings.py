"""The ratings of a log, one a pair, and their scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.team import ALONE, Team
from recsys_accel.backends.threads import copied, extent, in_parts
from recsys_accel.backends.types import Integers, Mask
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.pairs import row_starts
from recsys_accel.errors import DataError
from recsys_accel.kernels.lists import Lists
from recsys_accel.matrices import with_values

Doubles = NDArray[np.floating[Any]]

_LARGEST = 1e30  # Predictions are float32.
_CHANCE_ONES = 50  # Any more values that are all 1 are a record of events.


class Scale(NamedTuple):
    """Models learn from ``(rating - mean) / spread``, so that no setting depends on the scale."""

    mean: float
    spread: float
    low: float
    high: float
    weight: float
    """The mean weight, which counts as 1."""


@dataclass(frozen=True, eq=False)
class Ratings:
    """A rating for each pair that has one: the latest or, of equal times, the later row.

    The arrays follow the entries of ``matrix``. A rating of weight 0 is only seen.
    """

    matrix: sparse.csr_array
    """Users by items. A stored zero is a rating."""
    weights: Doubles | None
    times: NDArray[np.datetime64] | None
    seen: Lists
    team: Team = ALONE
    """Whose members hold the other users' ratings, and so share ``scale``."""

    @classmethod
    def of(cls, log: Interactions, team: Team = ALONE) -> "Ratings":
        """Take a log, in which a value of NaN stands for an item that was only seen."""
        if log.values is None and len(log):
            raise DataError(
                "Predicting ratings needs ratings, and this data has no values. "
                "Name their column with value=, or use a ranking model, such as ImplicitALS."
            )
        latest = log.latest()
        values = np.zeros(0) if log.values is None else copied(log.values[latest], np.float64)
        weights = None if log.weights is None else log.weights[latest].astype(np.float64)
        times = None if log.times is None else log.times[latest]
        starts = row_starts(log.user_codes[latest], len(log.users))
        matrix = sparse.csr_array(
            (values, log.item_codes[latest], starts), (len(log.users), len(log.items))
        )
        everything = cls(matrix, weights, times, Lists.of(matrix), team)
        if weights is None and np.abs(extent(values)).max() <= _LARGEST:  # So there is no NaN.
            return everything
        if ((values > _LARGEST) | (values < -_LARGEST)).any():
            raise DataError(f"Ratings must lie within ±{_LARGEST:g}. Scale them down.")
        rated = ~np.isnan(values)
        if weights is not None:
            rated &= weights > 0
        if rated.all():
            return everything
        return everything._some(
            np.flatnonzero(rated), np.append(0, rated.cumsum())[starts], everything.seen
        )

    def __len__(self) -> int:
        return int(self.matrix.nnz)

    def require_evidence(self) -> None:
        """Raise unless a model can learn from these."""
        ones = sum(in_parts(lambda some: np.count_nonzero(self.matrix.data[some] == 1), len(self)))
        count, ones = self.team.total(np.array([len(self), ones]))
        if not count:
            raise DataError(
                "There is nothing to learn from this data: it has no rating of any weight."
            )
        if ones == count > _CHANCE_ONES:
            raise DataError(
                "Predicting ratings needs ratings, "
                f"and all {count:,} values of this data are 1. "
                "For clicks or purchases, use a ranking model, such as ImplicitALS."
            )

    @cached_property
    def informative(self) -> Mask:
        """For each user, and last for ``ABSENT``, whether there is any rating."""
        return np.append(self.user_counts > 0, False)

    def evidence(self, rows: Integers) -> "Ratings":
        """Return the ratings of some users."""
        lists = Lists.of(self.matrix).take(rows)
        starts = np.append(0, (lists.stops - lists.starts).cumsum())
        return self._some(lists.positions()[1], starts, self.seen.take(np.append(rows, -1)))

    @cached_property
    def users(self) -> NDArray[np.intp]:
        """Each rating's row."""
        return np.repeat(np.arange(self.matrix.shape[0]), self.user_counts)

    @cached_property
    def items(self) -> NDArray[np.intp]:
        """Each rating's column."""
        return np.asarray(self.matrix.indices, np.intp)

    @cached_property
    def user_counts(self) -> NDArray[np.intp]:
        """The number of each user's ratings."""
        return np.asarray(np.diff(self.matrix.indptr), np.intp)

    @cached_property
    def item_counts(self) -> NDArray[np.intp]:
        """The number of each item's ratings."""
        return np.bincount(self.items, minlength=self.matrix.shape[1])

    def popularity(self) -> NDArray[np.float32]:
        """Count the users who rated each item."""
        return self.item_counts.astype(np.float32)

    @cached_property
    def scale(self) -> Scale:
        """The weighted mean and standard deviation, which is 1 if all ratings are equal."""
        values, total = self.matrix.data, self.team.total

        def weighted_sum(function: Callable[[Doubles], Doubles]) -> Any:
            def of_part(some: slice) -> Any:
                terms = function(values[some])
                return (terms if self.weights is None else terms * self.weights[some]).sum()

            return total(np.sum(in_parts(of_part, len(values))))

        ends = self.team.gather(list(extent(values)) if len(self) else [np.inf, -np.inf])
        low, high = min(one[0] for one in ends), max(one[1] for one in ends)
        count = total(len(self))
        mass = count if self.weights is None else total(self.weights.sum())
        mean = (weighted_sum(np.asarray) / mass).clip(low, high)
        spread = np.sqrt(weighted_sum(lambda part: (part - mean) ** 2) / mass)
        return Scale(*map(float, (mean, spread or 1, low, high, mass / count)))

    def confidence(self, scale: Scale) -> Doubles:
        """Return the weights, in units of the mean weight."""
        return np.ones(len(self)) if self.weights is None else self.weights / scale.weight

    def holding(self, values: NDArray[Any]) -> sparse.csr_array:
        """Return a float32 matrix with these values in the ratings' places."""
        return with_values(self.matrix, values.astype(np.float32))

    def _some(self, positions: Integers, starts: Integers, seen: Lists) -> "Ratings":
        matrix = self.matrix
        arrays = (
            matrix.data[positions],
            matrix.indices[positions],
            starts.astype(matrix.indptr.dtype),
        )
        return Ratings(
            sparse.csr_array(arrays, (len(starts) - 1, matrix.shape[1])),
            None if self.weights is None else self.weights[positions],
            None if self.times is None else self.times[positions],
            seen,
            self.team,
        )
