"""The CPU's version, which stores no scores.

Items are scored in order of falling norm. A product is at most the product of the norms, so a
user is finished once the next item's norm cannot reach their k-th best score. Popular items have
long vectors, which leaves most of a skewed catalogue unscored.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import aligned_zeros, frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, load, reaching, store, zeros
from recsys_accel.backends.spans import spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats, Mask
from recsys_accel.kernels.factor_top_k.arrays import FactorTopK
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.numba import (
    emit,
    is_listed,
    keep_least,
    key_of,
    score_of,
    sort_into,
)

GROUP = 6
"""Users scored at once: their twelve accumulators fill AVX2's registers."""

_TILE = 8  # Panels between tests of the bound.
_MAPPED = 256  # Panels in which a bit, rather than a bisection, says that an item is excluded.
_TASK_USERS = 32 * GROUP  # Their vectors stay in the cache.
_TASK_KEYS = 1 << 16
_SLACK = 1.001  # Covers the rounding of float32 products and norms.


class CompiledFactorTopK(FactorTopK):
    """Item vectors by falling norm, cut into panels of ``LANES`` items."""

    def __init__(self, backend: Backend, vectors: Floats, /) -> None:
        self.backend, (count, factors) = backend, vectors.shape
        norms = np.sqrt(np.einsum("ik,ik->i", vectors, vectors, dtype=np.float64))
        order = np.argsort(-norms, kind="stable").astype(np.int32)
        self._items = items = np.pad(order, (0, -count % LANES)).reshape(-1, LANES)
        self._panels = aligned_zeros((len(items), factors, LANES), np.float32)
        for some in spans(len(items), 64):  # Within the cache.
            self._panels[some] = vectors[items[some]].transpose(0, 2, 1)
        self._bounds = (norms[items[:, 0]] * _SLACK).astype(np.float32)
        """The largest norm in each panel."""
        self._present = _bits(np.arange(items.size) < count)
        """For each panel, a bit for each lane that holds an item."""
        self._places = np.empty(count, np.uint32)
        """Where each item is in the panels."""
        self._places[order] = np.arange(count)

    def __call__(self, users: Floats, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        best, open_lanes = TopK.empty(len(users), k), self._present
        if allowed is not None:
            open_lanes = open_lanes & _bits(allowed[self._items])
        catalogue = (self._panels, self._items, self._bounds, open_lanes, self._places)
        users, listed = frozen(users, np.float32), frozen(excluded.items, np.int32)
        step = min(_TASK_USERS, GROUP * (1 + _TASK_KEYS // (GROUP * k)))

        def rank_some(first: int) -> None:
            some, count = slice(first, first + step), min(step, len(users) - first)
            keys = np.empty((count, k), np.int64)
            scratch = (
                np.empty((count, 2 * k + LANES), np.int64),
                np.zeros((count, min(_MAPPED, len(self._items))), np.uint16),
                np.empty((2, count), np.uint32),
                np.empty((2, count), np.float32),
                np.empty((GROUP, LANES), np.float32),
            )
            lists = (excluded.starts[some], excluded.stops[some], listed)
            _search(catalogue, users[some], lists, keys, *scratch)
            sort_into(keys, best, first)

        run_tasks(rank_some, range(0, len(users), step), self.backend.threads)
        return best


def _bits(mask: Mask) -> NDArray[np.uint16]:
    return np.packbits(mask, axis=None, bitorder="little").view("<u2")


@kernel
def _search(
    catalogue: Any,
    users: Any,
    excluded: Any,
    keys: Any,
    found: Any,
    closed: Any,
    integers: Any,
    floats: Any,
    block: Any,
) -> None:
    """Fill ``keys``. A user's row of ``found`` has ``sizes`` keys, which reach their floor."""
    panels, panel_items, bounds, open_lanes, places = catalogue
    active, sizes, norms, floors = integers[0], integers[1], floats[0], floats[1]
    count, k, review = len(users), keys.shape[1], 0
    for user in range(count):
        active[user], sizes[user], floors[user] = user, 0, -np.inf
        norms[user] = _norm(users[user])
        for n in range(excluded[0][user], excluded[1][user]):
            place = places[np.uint32(excluded[2][n])]
            if place < LANES * closed.shape[1]:
                closed[user, place // LANES] |= 1 << (place % LANES)
    for tile in range(0, len(panels), _TILE):
        unfinished = 0
        for user in active[:count]:
            if tile >= review and sizes[user] >= k:  # Ever more seldom, since floors settle.
                floors[user], sizes[user] = _cut(found[user], sizes[user], k), k
            active[unfinished] = user
            unfinished += norms[user] * bounds[tile] >= floors[user]
        count, review = unfinished, tile + (tile + k) // 2 if tile >= review else review
        if not count:
            break
        for first in range(0, count, GROUP):
            members = min(GROUP, count - first)
            for panel in range(tile, min(tile + _TILE, len(panels))):
                if not open_lanes[panel]:
                    continue
                _score_panel(panels, panel, users, active, first, members, block)
                for member in range(members):
                    user = active[first + member]
                    hits = reaching(load(block, member, ONE), floors[user]) & open_lanes[panel]
                    if not hits:
                        continue
                    is_mapped, size = panel < closed.shape[1], np.int64(sizes[user])
                    hits &= ~np.int64(closed[user, panel]) if is_mapped else -1
                    while hits:
                        lane, hits = np.uint64(trailing_zeros(hits)), hits & (hits - 1)
                        item = panel_items[panel, lane]
                        found[user, size] = key_of(block[member, lane], item)
                        size += is_mapped or not is_listed(excluded, user, item)
                    if size >= 2 * k:
                        floors[user], size = _cut(found[user], size, k), k
                    sizes[user] = size
    for user in range(len(users)):
        emit(found[user], np.int64(sizes[user]), keys[user])


@kernel
def _norm(vector: Any) -> Any:
    square = 0.0
    for number in vector:
        square += np.float64(number) ** 2
    return np.sqrt(square)


@kernel
def _cut(found: Any, size: int, k: int) -> Any:
    """Keep the best ``k``, and return the score of the last."""
    keep_least(found, np.int64(size), k)
    return score_of(found[k - 1])


@kernel
def _score_panel(
    panels: Any, panel: int, users: Any, active: Any, first: int, members: int, block: Any
) -> None:
    """Score one panel for a group of users. A short group repeats its last member."""
    factors, last = users.shape[1], first + members - 1
    u0, u1, u2 = active[first], active[min(first + 1, last)], active[min(first + 2, last)]
    u3, u4, u5 = active[min(first + 3, last)], active[min(first + 4, last)], active[last]
    s0 = s1 = s2 = s3 = s4 = s5 = zeros(ONE)
    for factor in range(factors):
        column = load(panels, panel * factors + factor, ONE)
        s0 += users[u0, factor] * column
        s1 += users[u1, factor] * column
        s2 += users[u2, factor] * column
        s3 += users[u3, factor] * column
        s4 += users[u4, factor] * column
        s5 += users[u5, factor] * column
    store(block, 0, s0)
    store(block, 1, s1)
    store(block, 2, s2)
    store(block, 3, s3)
    store(block, 4, s4)
    store(block, 5, s5)
