"""Top-k of the rows of a sparse matrix times a dense or a sparse one.

A row's candidates are collected as keys in ``found``, cut down to ``k`` by quickselect, and sorted
by NumPy. For a hundred neighbours that is several times faster than a heap.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import Csr, csr_of, frozen
from recsys_accel.backends.numpy.products import multiply, prefetch_rows, products_before
from recsys_accel.backends.numpy.simd import LANES, ONE, load, reaching
from recsys_accel.backends.portable.keys import WORST, decode
from recsys_accel.backends.problems import Denominator, Floats, Lists, Mask, TopK
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks

_TASK_PRODUCTS = 1 << 22
_BLOCK_SCORES = 1 << 21
_LOWEST, _LEAST_POSITIVE = np.finfo(np.float32).min, np.finfo(np.float32).tiny


class Weights(NamedTuple):
    """A dense matrix, or a sparse one with the lengths of its rows."""

    width: int
    matrix: Floats | Csr
    lengths: NDArray[np.int64] | None

    @classmethod
    def of(cls, weights: Any) -> "Weights":
        """Take either kind."""
        if sparse.issparse(weights):
            return cls(weights.shape[1], csr_of(weights), np.diff(weights.indptr).astype(np.int64))
        return cls(weights.shape[1], frozen(weights, np.float32), None)


def rank(
    weights: Weights,
    queries: sparse.csr_array,
    k: int,
    excluded: Lists,
    allowed: Mask | None,
    denominator: Denominator | None,
    threads: int,
) -> TopK:
    """Do the work of ``Backend.top_k_weighted``."""
    count, width, left = queries.shape[0], weights.width, csr_of(queries)
    best = TopK(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    is_open = frozen(np.ones(width, dtype=bool) if allowed is None else allowed, bool)
    rules = (excluded.starts, excluded.stops, frozen(excluded.items, np.int32), is_open)
    if weights.lengths is None:
        tasks = even_spans(np.arange(count), _BLOCK_SCORES // width + 1)
    else:
        work = products_before(queries, weights.lengths)
        tasks = even_spans(work[:-1] + 50 * k * np.arange(count), _TASK_PRODUCTS)

    def rank_some(task: tuple[int, int]) -> None:
        first, last = task
        keys, found = np.empty((last - first, k), np.int64), np.empty(width + k + 1, np.int64)
        if weights.lengths is None:
            scores = np.zeros((last - first, width), np.float32)
            multiply(left, weights.matrix, first, scores)
            _select(scores, first, rules, found, keys)
        else:
            sums = np.zeros(width, np.float32)
            _multiply_and_select(
                left, weights.matrix, work, first, sums, denominator, rules, found, keys
            )
        keys.sort()
        best.items[first:last], best.scores[first:last] = decode(keys)

    run_tasks(rank_some, tasks, threads)
    return best


@kernel
def _key(score: float, item: int) -> Any:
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
def _emit(found: Any, count: int, keys: Any) -> None:
    if count > len(keys):
        _keep_least(found, count, len(keys))
    for place in range(len(keys)):
        keys[place] = found[place] if place < count else WORST


@kernel
def _mark(scores: Any, rules: Any, user: int, value: float) -> None:
    for n in range(rules[0][user], rules[1][user]):
        scores[rules[2][n]] = value


@kernel
def _scan(scores: Any, floor: float, is_open: Any, found: Any, k: int) -> int:
    """Collect the keys of at least the best ``k`` scores that reach ``floor``, and count them."""
    count, whole = 0, len(scores) // LANES
    for piece in range(whole + 1):
        if piece < whole and not reaching(load(scores, piece, ONE), floor):
            continue
        for item in range(
            np.uint64(piece * LANES), np.uint64(min((piece + 1) * LANES, len(scores)))
        ):
            found[np.uint64(count)] = _key(scores[item], item)
            count += (scores[item] >= floor) & is_open[item]
        if count > 2 * k + LANES:
            _keep_least(found, count, k)
            # A later item has to beat the k-th, since a tie goes to the earlier.
            count, floor = k, np.nextafter(scores[found[k - 1] & 0x7FFFFFFF], np.float32(np.inf))
    return count


@kernel
def _select(scores: Any, first: int, rules: Any, found: Any, keys: Any) -> None:
    for row in range(len(scores)):
        _mark(scores[row], rules, first + row, -np.inf)
        _emit(found, _scan(scores[row], _LOWEST, rules[3], found, keys.shape[1]), keys[row])


@kernel
def _similarity(product: float, by: Any, row: int, column: int) -> Any:
    below = by.row_scale[row] * by.column_scale[column] + by.row_term[row] + by.column_term[column]
    return product / max(below - np.float32(by.overlap) * product, np.float32(1e-30))


@kernel
def _multiply_and_select(
    left: Any,
    right: Any,
    work: Any,
    first: int,
    sums: Any,
    by: Any,
    rules: Any,
    found: Any,
    keys: Any,
) -> None:
    """Sum each row in ``sums``, which is all zeros before and after."""
    starts, inner, values = left
    right_starts, columns, weights = right
    k, is_open = keys.shape[1], rules[3]
    for row in range(first, first + len(keys)):
        for n in range(starts[row], starts[row + 1]):
            prefetch_rows(inner, n, right)
            value = values[n]
            for m in range(right_starts[inner[n]], right_starts[inner[n] + 1]):
                sums[columns[m]] += value * weights[m]
        if (work[row + 1] - work[row]) * 6 > len(sums):  # Scanning all beats retracing the steps.
            if by is not None:
                for column in range(len(sums)):
                    sums[column] = _similarity(sums[column], by, row, column)
            _mark(sums, rules, row, -np.inf)
            count = _scan(sums, _LOWEST if by is None else _LEAST_POSITIVE, is_open, found, k)
            for column in range(len(sums)):
                sums[column] = 0
        else:
            count = 0
            if by is None:  # The first k open items that were never reached score 0.
                _mark(sums, rules, row, 1)
                for column in range(len(sums)):
                    found[count] = _key(sums[column], column)
                    count += (sums[column] == 0) & is_open[column]
                    if count == k:
                        break
            _mark(sums, rules, row, 0)
            unreached = count
            for n in range(starts[row], starts[row + 1]):
                for m in range(right_starts[inner[n]], right_starts[inner[n] + 1]):
                    reached = columns[m]
                    score, sums[reached] = sums[reached], 0
                    found[np.uint64(count)] = np.int64(
                        np.float32(score).view(np.int32)
                    ) << 32 | np.int64(reached)
                    count += score != 0
            total, count = count, unreached
            for at in range(unreached, total):
                item, score = np.uint32(found[at]), np.int32(found[at] >> 32).view(np.float32)
                found[np.uint64(count)] = _key(
                    score if by is None else _similarity(score, by, row, item), item
                )
                count += is_open[item]
        _emit(found, count, keys[row - first])
