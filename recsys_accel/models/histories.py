"""What each user has seen and prefers, in the forms that training and serving need."""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from recsys_accel.backends.problems import Integers, Lists
from recsys_accel.errors import DataError

_LARGEST = 1e9  # Sums of squares, and theirs, must stay within float32.


class Histories:
    """A matrix of users by items that holds the summed value of every pair that was seen."""

    def __init__(self, sums: sparse.csr_array) -> None:
        self.sums = sums

    @cached_property
    def seen(self) -> Lists:
        """Each user's seen items."""
        return Lists.of(self.sums)

    @cached_property
    def preferences(self) -> sparse.csr_array:
        """The pairs whose sum is positive. The others are seen, but not liked."""
        if self.sums.data.min(initial=1) > 0:
            return self.sums
        liked = self.sums.copy()
        np.maximum(liked.data, 0, out=liked.data)
        liked.eliminate_zeros()
        return liked

    @cached_property
    def informative(self) -> NDArray[np.bool_]:
        """For each user, and last for ``ABSENT``, whether there is any preference."""
        return np.append(np.diff(self.preferences.indptr) > 0, False)

    def evidence(self, rows: Integers) -> sparse.csr_array:
        """Return the preferences of some users."""
        return self.preferences if len(rows) == self.sums.shape[0] == 1 else self.preferences[rows]

    def require_evidence(self) -> None:
        """Raise unless a model can learn from these."""
        if not self.preferences.nnz:
            cause = (
                "no user and item pair has values that sum to more than 0"
                if self.sums.nnz
                else "it is empty"
            )
            raise DataError(f"There is nothing to learn from this data: {cause}.")

    def popularity(self) -> NDArray[np.float32]:
        """Count the users who prefer each item."""
        counts = np.zeros(self.sums.shape[1], np.int64)
        np.add.at(counts, self.preferences.indices, 1)
        return counts.astype(np.float32)


def amounts(
    preferences: sparse.csr_array, weighted: bool, dtype: DTypeLike = np.float32
) -> sparse.csr_array:
    """Return the preferences with their summed values if ``weighted``, else with ones."""
    if weighted and preferences.data.max(initial=0) > _LARGEST:
        raise DataError(f"weighted=True takes summed values up to {_LARGEST:g}. Scale them down.")
    values = preferences.data.astype(dtype) if weighted else np.ones(preferences.nnz, dtype)
    return sparse.csr_array((values, preferences.indices, preferences.indptr), preferences.shape)
