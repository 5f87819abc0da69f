"""Top-k of the rows of a sparse matrix times a dense or a sparse one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import Csr, csr_of, frozen
from recsys_accel.backends.numpy.products import multiply, prefetch_rows, products_before
from recsys_accel.backends.numpy.selection import (
    LOWEST,
    emit,
    key_of,
    mark,
    rules_of,
    scan,
    sort_into,
)
from recsys_accel.backends.problems import Denominator, Floats, Lists, Mask, TopK
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks

_TASK_PRODUCTS = 1 << 22
_BLOCK_SCORES = 1 << 21
_LEAST_POSITIVE = np.finfo(np.float32).tiny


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
    rules = rules_of(excluded, allowed, width)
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
        sort_into(keys, best, first)

    run_tasks(rank_some, tasks, threads)
    return best


@kernel
def _select(scores: Any, first: int, rules: Any, found: Any, keys: Any) -> None:
    for row in range(len(scores)):
        mark(scores[row], rules, first + row, -np.inf)
        emit(found, scan(scores[row], LOWEST, rules[3], found, keys.shape[1]), keys[row])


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
            mark(sums, rules, row, -np.inf)
            count = scan(sums, LOWEST if by is None else _LEAST_POSITIVE, is_open, found, k)
            for column in range(len(sums)):
                sums[column] = 0
        else:
            count = 0
            if by is None:  # The first k open items that were never reached score 0.
                mark(sums, rules, row, 1)
                for column in range(len(sums)):
                    found[count] = key_of(sums[column], column)
                    count += (sums[column] == 0) & is_open[column]
                    if count == k:
                        break
            mark(sums, rules, row, 0)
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
                found[np.uint64(count)] = key_of(
                    score if by is None else _similarity(score, by, row, item), item
                )
                count += is_open[item] & ((by is None) | (score > 0))
        emit(found, count, keys[row - first])
