"""Choosing a row's best ``k`` scores.

Candidates are collected as keys in ``found``, cut down to ``k`` by quickselect, and sorted by
NumPy. For a hundred neighbours that is several times faster than a heap.
"""

from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, load, reaching
from recsys_accel.backends.portable.keys import WORST
from recsys_accel.backends.problems import Lists, Mask

LOWEST = np.finfo(np.float32).min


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
def _keep_least(found: Any, count: int, k: int) -> None:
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
        _keep_least(found, count, len(keys))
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
            _keep_least(found, count, k)
            # A later item has to beat the k-th, since a tie goes to the earlier.
            count, floor = k, np.nextafter(scores[found[k - 1] & 0x7FFFFFFF], np.float32(np.inf))
    return count
