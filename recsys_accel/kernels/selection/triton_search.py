"""The two stages of every fused top-k, whatever its scores come from.

The first writes only an upper bound for each group of items. The second is a best-first search:
it scores the group with the highest bound in float32, lists those of its items that beat every
other group's bound, and lowers its bound to the best item that is left. So the lists are exact
and in order, however loose the bounds are, and about ``k`` groups are scored twice.

Scores and bounds are compared as the integers of ``keys.py``: the least key is the best.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array, Mask
from recsys_accel.kernels import lists
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection import arrays, keys

GROUP = tl.constexpr(arrays.GROUP)
_NOTHING, _WORST = tl.constexpr(lists.NOTHING), tl.constexpr(keys.WORST)
_RULED_OUT = tl.constexpr(keys.INFINITY << 32)  # The least key of a score of minus infinity.
_LANES = tl.constexpr(128)  # Group `g` is in lane `g % _LANES`, whose best key is in a register.


class Ranking(NamedTuple):
    """A block of users."""

    closed: Array
    """``(users, groups)``: a bit for each item that is ruled out, or past the last."""
    bounds: Array
    """``(users, groups)``: the upper halves of keys."""
    items: Array
    """``(users, k)``, as are ``scores``."""
    scores: Array
    users: int
    groups: int
    k: int


class KeptLists:
    """Leaves the items of the last large request's lists on the device, for the next."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._last: tuple[Any, Any] = (None, None)

    def __call__(self, excluded: Lists) -> Lists:
        """Return the same lists, with their items on the device if that is worth it."""
        given, kept = self._last
        if excluded.items is not given:
            if len(excluded.starts) < lists.MANY_USERS:
                return excluded
            kept = self._backend.kept_for_requests(excluded.items.astype(np.int32, copy=False))
            self._last = (excluded.items, kept)
        return excluded._replace(items=kept)


def rank_in_groups(
    backend: Any,
    stages: Callable[[slice, Ranking], None],
    items: int,
    k: int,
    excluded: Lists,
    allowed: Mask | None,
) -> TopK:
    """Rank under the rules of ``Selection``. ``stages`` launches both, for some of the users."""
    xp, groups, best = backend.xp, -(-items // arrays.GROUP), TopK.empty(len(excluded.starts), k)
    is_closed = np.ones(groups * arrays.GROUP, dtype=bool)
    is_closed[:items] = False if allowed is None else ~allowed
    for_everyone = backend.to_device(np.packbits(is_closed, bitorder="little").view("<i4"))
    for some in spans(len(best.items), backend.block_scores // max(groups, k) + 1):
        users = some.stop - some.start
        ranking = Ranking(
            closed=xp.tile(for_everyone, (users, 1)),
            bounds=xp.empty((users, groups), np.int32),
            items=xp.empty((users, k), np.int32),
            scores=xp.empty((users, k), np.float32),
            users=users,
            groups=groups,
            k=int(k),
        )
        listed = excluded.take(some)
        listed = listed.compact() if isinstance(listed.items, np.ndarray) else listed
        backend.launch(close_listed, users, ranking, tuple(map(backend.to_device, listed)), warps=2)
        stages(some, ranking)
        xp.asnumpy(ranking.items, out=best.items[some])
        xp.asnumpy(ranking.scores, out=best.scores[some])
    return best


@triton.jit
def close_listed(ranking: tl.tuple, listed: tl.tuple) -> None:
    """Set the bits of one user's excluded items in each program."""
    starts, stops, items = listed
    user = tl.program_id(0).to(tl.int64)
    stop = tl.load(stops + user)
    for at in range(tl.load(starts + user), stop, 128):
        entries = at + tl.arange(0, 128)
        item = tl.load(items + entries, entries < stop, 0)
        words = ranking.closed + user * ranking.groups + item // GROUP
        tl.atomic_or(words, 1 << (item % GROUP), entries < stop, sem="relaxed")


@triton.jit
def store_bounds(
    ranking: tl.tuple, users: tl.tensor, first_item: tl.tensor, bounds: tl.tensor
) -> None:
    """Keep each group's highest bound of an open item, from a tile of users by whole groups."""
    count: tl.constexpr = bounds.shape[1] // GROUP
    groups = first_item // GROUP + tl.arange(0, count)[None, :]
    places = users[:, None] * ranking.groups + groups
    inside = (users[:, None] < ranking.users) & (groups < ranking.groups)
    words = tl.load(ranking.closed + places, inside, -1)
    is_closed = (words[:, :, None] >> tl.arange(0, GROUP)[None, None, :]) & 1
    grouped = tl.reshape(bounds, (bounds.shape[0], count, GROUP))
    highest = tl.max(tl.where(is_closed != 0, -float("inf"), grouped), 2)
    tl.store(ranking.bounds + places, _ordered((0.0 - highest).to(tl.int32, bitcast=True)), inside)


@triton.jit
def _ordered(bits: tl.tensor) -> tl.tensor:
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def _key(upper_half: tl.tensor, item: tl.tensor) -> tl.tensor:
    return (upper_half.to(tl.int64) << 32) | item


@triton.jit
def _group_keys(bounds: tl.tensor, groups: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """Return keys that none of a group's items can beat."""
    return tl.where(wanted, _key(tl.load(bounds + groups, wanted, 0), groups * GROUP), _WORST)


@triton.jit
def search(ranking: tl.tuple, user: tl.tensor, scores_of: tl.constexpr, source: tl.tuple) -> None:
    """Write one user's list. ``scores_of(source, user, items, wanted)`` gives exact scores."""
    lanes, bounds = tl.arange(0, _LANES), ranking.bounds + user * ranking.groups
    tops = tl.full((_LANES,), _WORST, tl.int64)
    for first in range(0, ranking.groups, _LANES):
        tops = tl.minimum(tops, _group_keys(bounds, first + lanes, first + lanes < ranking.groups))

    place, end = user * ranking.k, (user + 1) * ranking.k
    top, listed = tl.min(tops, 0), tl.full((), -_WORST, tl.int64)
    while (place < end) & (top < _RULED_OUT):
        group = top.to(tl.int32) // GROUP
        rest = tl.full((_LANES,), _WORST, tl.int64)
        for first in range(group % _LANES, ranking.groups, _LANES * _LANES):
            others = first + lanes * _LANES
            wanted = (others < ranking.groups) & (others != group)
            rest = tl.minimum(rest, _group_keys(bounds, others, wanted))
        tops = tl.where(lanes == group % _LANES, tl.min(rest, 0), tops)
        rival = tl.minimum(tl.min(tops, 0), _RULED_OUT)

        items = group * GROUP + tl.arange(0, GROUP)
        word = tl.load(ranking.closed + user * ranking.groups + group)
        is_open = (word >> tl.arange(0, GROUP)) & 1 == 0
        bits = (0.0 - scores_of(source, user, items, is_open)).to(tl.int32, bitcast=True)
        candidates = tl.where(is_open, _key(_ordered(bits), items), _WORST)
        best = tl.min(tl.where(candidates > listed, candidates, _WORST), 0)
        while (place < end) & (best < rival):
            negative = _ordered((best >> 32).to(tl.int32)).to(tl.float32, bitcast=True)
            tl.store(ranking.items + place, best.to(tl.int32))
            tl.store(ranking.scores + place, 0.0 - negative)
            place, listed = place + 1, best
            best = tl.min(tl.where(candidates > listed, candidates, _WORST), 0)

        lowered = (best >> 32).to(tl.int32)
        tl.store(bounds + group, lowered)
        tl.debug_barrier()  # One thread wrote it, and another may read it next.
        own = _key(lowered, group * GROUP)
        tops = tl.where(lanes == group % _LANES, tl.minimum(tops, own), tops)
        top = tl.minimum(rival, own)

    for unfilled in range(place, end, _LANES):
        tl.store(ranking.items + unfilled + lanes, _NOTHING, unfilled + lanes < end)
        tl.store(ranking.scores + unfilled + lanes, -float("inf"), unfilled + lanes < end)


def trial_rules(users: int, items: int, every: int = 1) -> tuple[Lists, Mask]:
    """Exclude half of the items for one user in ``every``, and all for the rest. Allow most."""
    seen = np.random.default_rng(0).random((users, items)) < 0.5
    seen[np.arange(users) % every > 0] = True
    return Lists.of(sparse.csr_array(seen)).take(slice(users)), np.arange(items) % 5 > 0
