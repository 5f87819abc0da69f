"""The definition, in two stages, so that no whole row is sorted.

The best ``k`` items lie within the ``k`` groups whose own best items are best. Only the groups'
maxima, and then those groups' items, are ranked.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array, Mask
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.lists import NOTHING, Lists, TopK
from recsys_accel.kernels.selection.keys import decode, encode

GROUP = 32
"""Items in a row that make a group."""

Ranker = Callable[[Array, int], tuple[Array, Array]]
"""From scores and ``k`` to each row's best columns and their scores, in the order of ``TopK``."""


class Selection(Kernel):
    """Ranks scores that are on the device."""

    def __call__(self, scores: Array, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        """Find the best ``k`` items for each list of ``excluded``, and perhaps spoil the scores.

        A user gets no item on their list, only items that are ``allowed``, and none that scores
        minus infinity. ``k`` is at most the number of items. Further rows of scores are padding.
        """
        backend, xp, count = self.backend, self.backend.xp, len(excluded.starts)
        starts, stops, items = excluded.compact()
        lists = map(backend.to_device, (starts, stops, items))
        places = listed_pairs(xp, tuple(lists), int((stops - starts).sum()))
        scores = backend.put_at(scores, places, -np.inf)
        if allowed is not None:
            scores = xp.where(backend.to_device(allowed), scores, np.float32(-np.inf))
        found = in_two_stages(xp, scores[:count], k, partial(_by_keys, xp))
        return finished(TopK(*map(backend.to_host, found)))

    def in_blocks(
        self,
        score: Callable[[slice, int], Array],
        widest: int,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
    ) -> TopK:
        """Rank a block at a time, whose arrays have rows of up to ``widest`` numbers.

        ``score`` gives the scores of some users, padded to a number of rows.
        """
        users = len(excluded.starts)
        best = TopK.empty(users, k)
        for some in spans(users, self.backend.block_rows(widest)):
            scores = score(some, self.backend.padded_rows(some.stop - some.start))
            best.items[some], best.scores[some] = self(scores, k, excluded.take(some), allowed)
        return best


def finished(best: TopK) -> TopK:
    """Take what is ruled out off the lists."""
    best.items[best.scores == -np.inf] = NOTHING
    return best


def listed_pairs(xp: Any, lists: tuple[Array, ...], count: int) -> tuple[Array, Array]:
    """Return the list and the item of ``count`` entries. Any extra ones are past the last list."""
    starts, stops, items = lists
    ends, entries = xp.cumsum(stops - starts), xp.arange(count)
    rows = xp.searchsorted(ends, entries, side="right")
    return rows, items[entries + (stops - ends)[rows]]


def in_two_stages(xp: Any, scores: Array, k: int, rank: Ranker) -> tuple[Array, Array]:
    """Do what ``rank`` does, and give it only short rows."""
    rows, items = scores.shape
    if items <= 2 * GROUP * k:
        return rank(scores, k)
    padded = xp.pad(scores, [(0, 0), (0, -items % GROUP)], constant_values=-np.inf)
    groups = padded.reshape(rows, -1, GROUP)
    chosen = xp.sort(rank(groups.max(axis=2), k)[0], axis=1)  # Ascending, for the sake of ties.
    places, best = rank(groups[xp.arange(rows)[:, None], chosen].reshape(rows, -1), k)
    return xp.take_along_axis(chosen, places // GROUP, 1) * GROUP + places % GROUP, best


def _by_keys(xp: Any, scores: Array, k: int) -> tuple[Array, Array]:
    # cuSPARSE's results are in Fortran order, and CuPy's `partition` takes only C's.
    keys = encode(xp.ascontiguousarray(scores), xp.arange(scores.shape[1], dtype=np.int64))
    keys.partition(k - 1, axis=1)
    return decode(xp, xp.sort(keys[:, :k], axis=1))
