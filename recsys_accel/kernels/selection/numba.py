"""The CPU's version, and the parts that its other top-k kernels share.

Candidates are collected as keys in ``found``, cut down to ``k`` by quickselect, and sorted by
NumPy. For a hundred neighbours that is several times faster than a heap.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, load, reaching
from recsys_accel.backends.spans import spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats, Mask
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.arrays import Selection
from recsys_accel.kernels.selection.keys import WORST

LOWEST = np.finfo(np.float32).min
_TASK_SCORES = 1 << 20


class CompiledSelection(Selection):
    """Scans each row once."""

    def __call__(self, scores: Floats, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        count, width = len(excluded.starts), scores.shape[1]
        best, rules = TopK.empty(count, k), rules_of(excluded, allowed, width)

        def rank_some(some: slice) -> None:
            keys, found = np.empty((some.stop - some.start, k), np.int64), room_for(width, k)
            select(np.ascontiguousarray(scores[some]), some.start, rules, found, keys)
            sort_into(keys, best, some.start)

        run_tasks(rank_some, spans(count, _TASK_SCORES // width + 1), self.backend.threads)
        return best


def room_for(width: int, k: int) -> NDArray[np.int64]:
    """Return the kernels' ``found``."""
    return np.empty(width + k + 1, np.int64)


def rules_of(excluded: Lists, allowed: Mask | None, width: int) -> tuple[Any, ...]:
    """Return the kernels' ``rules``: the three arrays of ``excluded``, then the open items."""
    is_open = frozen(np.ones(width, dtype=bool) if allowed is None else allowed, bool)
    return excluded.starts, excluded.stops, frozen(excluded.items, np.int32), is_open


@kernel
def key_of(score: float, item: int) -> Any:
    """Do what ``keys.encode`` does, for one item."""
    bits = np.float32(score).view(np.int32)
    return ((-(bits & 0x7FFFFFFF) - 1 if bits > 0 else bits & 0x7FFFFFFF) << 32) | np.int64(item)


@kernel
def score_of(key: Any) -> Any:
    """Undo ``key_of``. ``WORST`` gives minus infinity."""
    high = min(key >> 32, 0x7F800000)
    return np.int32(~high if high < 0 else high | (high > 0) << 31).view(np.float32)


def sort_into(keys: NDArray[np.int64], best: TopK, first: int) -> None:
    """Turn rows of keys into the lists of ``best``, from row ``first`` on."""
    keys.sort()
    _decode(keys, best.items, best.scores, first)


@kernel
def _decode(keys: Any, items: Any, scores: Any, first: int) -> None:
    for row in range(len(keys)):
        for place in range(keys.shape[1]):
            items[first + row, place] = np.int32(keys[row, place])
            scores[first + row, place] = score_of(keys[row, place])


@kernel
def place_of(items: Any, start: int, stop: int, item: int) -> int:
    """Find an item among ascending ones, or return -1."""
    low, length = np.int64(start), np.int64(stop) - np.int64(start)
    while length > 1:  # Bisection without a branch to mispredict.
        half = length >> 1
        low += half * (items[np.uint64(low + half)] <= item)
        length -= half
    return low if length == 1 and items[low] == item else -1  # type: ignore[return-value]


@kernel
def is_listed(lists: Any, user: int, item: int) -> bool:
    """Whether an item is on a user's list."""
    return bool(place_of(lists[2], lists[0][user], lists[1][user], item) >= 0)


@kernel
def keep_least(found: Any, count: int, k: int) -> None:
    """Move the ``k`` least of ``count`` distinct keys to the front, the greatest of them last."""
    low, high = np.int64(0), np.int64(count - 1)
    while low < high:
        a, middle, c = found[low], (low + high) >> 1, found[high]
        pivot = max(min(a, found[middle]), min(max(a, found[middle]), c))
        found[low if pivot == a else high if pivot == c else middle] = c
        edge = np.uint64(low)
        for at in range(np.uint64(low), np.uint64(high)):  # Without a branch to mispredict.
            key = found[at]
            found[at], found[edge] = found[edge], key
            edge += np.uint64(key < pivot)
        found[high], found[edge] = found[edge], pivot
        if np.int64(edge) >= k - 1:
            high = np.int64(edge) - 1
        if np.int64(edge) <= k - 1:
            low = np.int64(edge) + 1


@kernel
def emit(found: Any, count: int, keys: Any) -> None:
    """Fill ``keys`` with the least of ``count`` keys, in any order."""
    if count > len(keys):
        keep_least(found, count, len(keys))
    for place in range(len(keys)):
        keys[place] = found[place] if place < count else WORST


@kernel
def mark(scores: Any, rules: Any, user: int, value: float) -> None:
    """Overwrite the scores of a user's excluded items."""
    for n in range(rules[0][user], rules[1][user]):
        scores[rules[2][n]] = value


@kernel
def scan(scores: Any, floor: float, is_open: Any, found: Any, k: int) -> int:
    """Collect the keys of at least the best ``k`` scores that reach ``floor``, and count them."""
    count, whole = 0, len(scores) // LANES
    for piece in range(whole + 1):
        if piece < whole and not reaching(load(scores, piece, ONE), floor):
            continue
        for item in range(
            np.uint64(piece * LANES), np.uint64(min((piece + 1) * LANES, len(scores)))
        ):
            found[np.uint64(count)] = key_of(scores[item], item)
            count += (scores[item] >= floor) & is_open[item]
        if count > 2 * k + LANES:
            keep_least(found, count, k)
            # A later item has to beat the k-th, since a tie goes to the earlier.
            count, floor = k, np.nextafter(scores[found[k - 1] & 0x7FFFFFFF], np.float32(np.inf))
    return count


@kernel
def select(scores: Any, first: int, rules: Any, found: Any, keys: Any) -> None:
    """Fill ``keys`` from the scores of the users from ``first`` on."""
    for row in range(len(scores)):
        mark(scores[row], rules, first + row, -np.inf)
        emit(found, scan(scores[row], LOWEST, rules[3], found, keys.shape[1]), keys[row])
