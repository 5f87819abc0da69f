"""The CPU's version, which stores few scores, and with sparse weights one row's."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import csr_of, frozen
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats, Integers, Mask
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.numba import (
    LOWEST,
    emit,
    key_of,
    mark,
    room_for,
    rules_of,
    scan,
    select,
    sort_into,
)
from recsys_accel.kernels.sparse_product.numba import multiply, prefetch_rows, products_before
from recsys_accel.kernels.weighted_top_k.arrays import Denominator, WeightedTopK
from recsys_accel.kernels.weighted_top_k.numba_pairs import from_dense, from_sparse

_TASK_PRODUCTS = 1 << 22
_TASK_TERMS = 1 << 19
_BLOCK_SCORES = 1 << 21
_LEAST_POSITIVE = np.finfo(np.float32).tiny


class CompiledWeightedTopK(WeightedTopK):
    """Holds a dense matrix, or a sparse one with the lengths of its rows."""

    def __init__(self, backend: Backend, weights: Any, /) -> None:
        self.backend, self._width, is_sparse = backend, weights.shape[1], sparse.issparse(weights)
        self._weights = csr_of(weights) if is_sparse else frozen(weights, np.float32)
        self._lengths = np.diff(weights.indptr).astype(np.int64) if is_sparse else None

    def __call__(
        self,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        denominator: Denominator | None = None,
    ) -> TopK:
        count, width, left = queries.shape[0], self._width, csr_of(queries)
        best, rules = TopK.empty(count, k), rules_of(excluded, allowed, width)
        if self._lengths is None:
            tasks = even_spans(np.arange(count), _BLOCK_SCORES // width + 1)
        else:
            work = products_before(queries, self._lengths)
            tasks = even_spans(work[:-1] + 50 * k * np.arange(count), _TASK_PRODUCTS)

        def rank_some(task: tuple[int, int]) -> None:
            first, last = task
            keys, found = np.empty((last - first, k), np.int64), room_for(width, k)
            if self._lengths is None:
                scores = np.zeros((last - first, width), np.float32)
                multiply(left, self._weights, first, scores)
                select(scores, first, rules, found, keys)
            else:
                sums = np.zeros(width, np.float32)
                _multiply_and_select(
                    left, self._weights, work, first, sums, denominator, rules, found, keys
                )
            sort_into(keys, best, first)

        run_tasks(rank_some, tasks, self.backend.threads)
        return best

    def pairs(self, queries: sparse.csr_array, rows: Integers, columns: Integers) -> Floats:
        starts = np.searchsorted(rows, np.arange(queries.shape[0] + 1))
        scores = np.zeros(len(rows), np.float32)
        arguments = csr_of(queries), self._weights, starts, frozen(columns, np.uint32), scores

        def score_some(task: tuple[int, int]) -> None:
            if self._lengths is None:
                from_dense(*task, *arguments)
            else:
                from_sparse(*task, *arguments, np.zeros(self._width, np.float32))

        work = (np.diff(starts) * np.diff(queries.indptr)).cumsum()
        run_tasks(score_some, even_spans(work, _TASK_TERMS), self.backend.threads)
        return scores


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
