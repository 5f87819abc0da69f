"""Lists of items for each user: those that are ruled out, and the best."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.types import Floats, Integers

NOTHING = -1
"""Fills the places of a top-k list for which no item is left."""

MANY_USERS = 1024
"""A request for this many is worth keeping all users' vectors and lists on a device."""


class Lists(NamedTuple):
    """Ascending lists of item numbers: list ``n`` is ``items[starts[n]:stops[n]]``."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    items: Integers

    def take(self, rows: Integers | slice) -> "Lists":
        """Choose some of the lists, without copying their items."""
        return Lists(self.starts[rows], self.stops[rows], self.items)

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Lists":
        """Return the columns of each row, then one empty list, which is that of row -1."""
        starts = matrix.indptr.astype(np.int64)
        return cls(starts, np.concatenate([starts[1:], starts[-1:]]), matrix.indices)

    @classmethod
    def empty(cls, count: int) -> "Lists":
        """Return this many lists of nothing."""
        return cls(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(0, np.int32))

    def positions(self) -> tuple[Integers, Integers]:
        """Return, for every entry in turn, its list's number and its position in ``items``."""
        lengths = self.stops - self.starts
        shifts = np.repeat(self.stops - np.cumsum(lengths), lengths)
        return np.repeat(np.arange(len(lengths)), lengths), np.arange(len(shifts)) + shifts

    def compact(self) -> "Lists":
        """Return the same lists, with few enough other items to be worth sending to a device."""
        lengths = self.stops - self.starts
        last = self.stops[lengths > 0].max(initial=0)
        first = self.starts[lengths > 0].min(initial=last)
        if last - first <= 4 * lengths.sum():  # Sending a range takes less than gathering.
            starts, items = (self.starts - first) * (lengths > 0), self.items[first:last]
        else:
            starts, items = lengths.cumsum() - lengths, self.items[self.positions()[1]]
        offsets = (one.astype(np.int64, copy=False) for one in (starts, starts + lengths))
        return Lists._make([*offsets, items.astype(np.int32, copy=False)])


class TopK(NamedTuple):
    """The best items of each user, ``(users, k)``: best first, ties to the lower item number."""

    items: NDArray[np.int32]
    scores: Floats

    @classmethod
    def empty(cls, users: int, k: int) -> "TopK":
        """Make room for the lists."""
        return cls(np.empty((users, k), np.int32), np.empty((users, k), np.float32))
