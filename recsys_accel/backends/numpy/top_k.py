"""Exact top-k by inner product, without storing scores.

Items are scored in order of falling norm. A product is at most the product of the norms, so a
user is finished once the next item's norm cannot reach their k-th best score. Popular items have
long vectors, which leaves most of a skewed catalogue unscored.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.heaps import clear, finish, is_listed, offer
from recsys_accel.backends.numpy.memory import aligned_zeros
from recsys_accel.backends.numpy.simd import LANES, ONE, load, reaching, store, zeros
from recsys_accel.backends.problems import Floats, Mask

GROUP = 6
"""Users scored at once: their twelve accumulators fill AVX2's registers."""

_TILE = 8  # Panels between tests of the bound.
_SLACK = 1.001  # Covers the rounding of float32 products and norms.


@dataclass(frozen=True)
class Catalogue:
    """Item vectors by falling norm, cut into panels of ``LANES`` items."""

    panels: Floats
    """``(panels, factors, LANES)``."""
    items: NDArray[np.int32]
    """``(panels, LANES)`` item numbers."""
    bounds: Floats
    """The largest norm in each panel."""
    present: NDArray[np.uint16]
    """For each panel, a bit for each lane that holds an item."""

    @classmethod
    def of(cls, vectors: Floats) -> "Catalogue":
        """Lay out ``(items, factors)`` vectors."""
        count, factors = vectors.shape
        norms = np.sqrt(np.einsum("ik,ik->i", vectors, vectors, dtype=np.float64))
        order = np.argsort(-norms, kind="stable").astype(np.int32)
        items = np.pad(order, (0, -count % LANES)).reshape(-1, LANES)
        panels = aligned_zeros((len(items), factors, LANES), np.float32)
        panels[:] = vectors[items].transpose(0, 2, 1)
        bounds = (norms[items[:, 0]] * _SLACK).astype(np.float32)
        return cls(panels, items, bounds, _bits(np.arange(items.size) < count))

    def open_lanes(self, allowed: Mask | None) -> NDArray[np.uint16]:
        """Return, for each panel, a bit for each item that may be recommended."""
        return self.present if allowed is None else self.present & _bits(allowed.take(self.items))


def _bits(mask: Mask) -> NDArray[np.uint16]:
    return np.packbits(mask, axis=None, bitorder="little").view("<u2")


@kernel
def search(catalogue: Any, users: Any, excluded: Any, best: Any, scratch: Any) -> None:
    """Fill ``best`` with the lists of ``users``."""
    panels, panel_items, bounds, open_lanes = catalogue
    best_items, best_scores = best
    active, norms, block = scratch
    count = len(users)
    for user in range(count):
        active[user] = user
        clear(best, user)
        square = 0.0
        for factor in range(users.shape[1]):
            square += np.float64(users[user, factor]) ** 2
        norms[user] = np.sqrt(square)

    for tile in range(0, len(panels), _TILE):
        unfinished = 0
        for user in active[:count]:
            if norms[user] * bounds[tile] >= best_scores[user, 0]:
                active[unfinished] = user
                unfinished += 1
        count = unfinished
        for first in range(0, count, GROUP):
            members = min(GROUP, count - first)
            for panel in range(tile, min(tile + _TILE, len(panels))):
                if not open_lanes[panel]:
                    continue
                _score_panel(panels, panel, users, active, first, members, block)
                for member in range(members):
                    user = active[first + member]
                    hits = (
                        reaching(load(block, member, ONE), best_scores[user, 0]) & open_lanes[panel]
                    )
                    lane = 0
                    while hits >> lane:
                        if (hits >> lane) & 1:
                            item = panel_items[panel, lane]
                            if not is_listed(excluded, user, item):
                                offer(best, user, best_items.shape[1], item, block[member, lane])
                        lane += 1

    for user in range(len(users)):
        finish(best, user)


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
