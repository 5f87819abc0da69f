"""Each user's best items so far, as a heap whose root is the worst of them.

``best`` is a pair of ``(users, k)`` arrays, the items and their scores.
"""

from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.problems import NOTHING


@kernel
def clear(best: Any, user: int) -> None:
    """Start a user's heap."""
    items, scores = best
    for place in range(items.shape[1]):
        items[user, place], scores[user, place] = NOTHING, -np.inf


@kernel
def finish(best: Any, user: int) -> None:
    """Sort a user's heap into a list, best first."""
    items, scores = best
    for size in range(items.shape[1] - 1, 0, -1):
        item, score = items[user, size], scores[user, size]
        items[user, size], scores[user, size] = items[user, 0], scores[user, 0]
        offer(best, user, size, item, score)


@kernel
def is_listed(lists: Any, user: int, item: int) -> bool:
    """Whether an item is on a user's list."""
    starts, stops, items = lists
    low, length = starts[user], stops[user] - starts[user]
    while length > 1:  # Bisection without a branch to mispredict.
        half = length >> 1
        low += half * (items[np.uint64(low + half)] <= item)
        length -= half
    return bool(length == 1 and items[low] == item)


@kernel
def _is_worse(item: int, score: float, other_item: int, other_score: float) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@kernel
def offer(best: Any, user: int, size: int, item: int, score: float) -> None:
    """Put an item in the place of a heap's root, unless it is worse than that."""
    items, scores = best
    if _is_worse(item, score, items[user, 0], scores[user, 0]):
        return
    at, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        child += _is_worse(
            items[user, right], scores[user, right], items[user, child], scores[user, child]
        )
        if not _is_worse(items[user, child], scores[user, child], item, score):
            break
        items[user, at], scores[user, at] = items[user, child], scores[user, child]
        at, child = child, 2 * child + 1
    items[user, at], scores[user, at] = item, score
