"""What each user has seen and prefers, in the forms that training and serving need."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.backends.threads import in_parts
from recsys_accel.backends.types import Integers
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import DataError
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.matrices import rows_of, with_values

_LARGEST = 1e9  # Sums of squares, and theirs, must stay within float32.


class Histories:
    """A matrix of users by items that holds the summed value of every pair that was seen."""

    def __init__(
        self, sums: sparse.csr_array, seen: sparse.csr_array | None = None, team: Team = ALONE
    ) -> None:
        """With ``seen``, only its pairs are kept off the users' lists."""
        self._team = team
        self.sums, self._pairs = sums, Lists.of(sums)
        self._least = min(in_parts(lambda some: sums.data[some].min(initial=1), len(sums.data)))
        self.seen = self._pairs if seen is None else Lists.of(seen)
        self.shared: dict[Any, Any] | None = None
        """Where fits may leave work for the next, once ``share_work`` has allowed it."""

    @classmethod
    def of(cls, log: Interactions, team: Team = ALONE) -> "Histories":
        """Take a log, or one member's users of it."""
        if log.seen is None or log.seen.all():
            return cls(log.matrix(), None, team)
        seen = Interactions(
            log.users, log.items, log.user_codes[log.seen], log.item_codes[log.seen]
        )
        return cls(log.matrix(), seen.matrix(), team)

    @property
    def matrix(self) -> sparse.csr_array:
        """What a model learns from, as ``Ratings.matrix`` is."""
        return self.preferences

    def share_work(self) -> None:
        """Announce that several fits will follow."""
        self.shared = self.shared or {}

    @cached_property
    def preferences(self) -> sparse.csr_array:
        """The pairs whose sum is positive. The others are seen, but not liked."""
        if self._least > 0:
            return self.sums
        liked = self.sums.copy()
        np.maximum(liked.data, 0, out=liked.data)
        liked.eliminate_zeros()
        return liked

    @cached_property
    def informative(self) -> NDArray[np.bool_]:
        """For each user, and last for ``ABSENT``, whether there is any preference."""
        lists = self._pairs if self.preferences is self.sums else Lists.of(self.preferences)
        return lists.stops > lists.starts

    def evidence(self, rows: Integers) -> sparse.csr_array:
        """Return the preferences of some users."""
        return rows_of(self.preferences, rows)

    def require_evidence(self) -> None:
        """Raise unless a model can learn from these."""
        if not self._team.total(self.preferences.nnz):
            cause = (
                "no user and item pair has values that sum to more than 0"
                if self._team.total(self.sums.nnz)
                else "it is empty"
            )
            raise DataError(f"There is nothing to learn from this data: {cause}.")

    def popularity(self) -> NDArray[np.float32]:
        """Count the users who prefer each item."""
        return self._popularity.astype(np.float32)

    @cached_property
    def _popularity(self) -> NDArray[np.int64]:
        counts = np.zeros(self.sums.shape[1], np.int64)
        np.add.at(counts, self.preferences.indices, 1)
        return counts


def amounts(
    preferences: sparse.csr_array, weighted: bool, dtype: DTypeLike = np.float32
) -> sparse.csr_array:
    """Return the preferences with their summed values if ``weighted``, else with ones."""
    if weighted and preferences.data.max(initial=0) > _LARGEST:
        raise DataError(f"weighted=True takes summed values up to {_LARGEST:g}. Scale them down.")
    values = preferences.data.astype(dtype) if weighted else np.ones(preferences.nnz, dtype)
    return with_values(preferences, values)


def amounts_on(
    backend: Backend, preferences: sparse.csr_array, weighted: bool, dtype: DTypeLike = np.float32
) -> SparseMatrix:
    """Return ``amounts`` where a backend prepares its data. Ones are made there."""
    if weighted:
        return SparseMatrix.of(backend, amounts(preferences, weighted, dtype))
    pattern = SparseMatrix.pattern(backend, preferences)
    return pattern.with_values(pattern.backend.xp.ones(pattern.nnz, dtype))
