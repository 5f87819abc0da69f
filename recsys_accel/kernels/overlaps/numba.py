"""The CPU's version: one pass over each query's products, at no cost for columns that it misses."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import aligned_zeros, csr_of, frozen
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats, Integers, Mask
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.overlaps.arrays import Overlaps, Vote, correlation, damped_mean
from recsys_accel.kernels.selection.numba import (
    LOWEST,
    emit,
    key_of,
    mark,
    rules_of,
    scan,
    sort_into,
)
from recsys_accel.kernels.sparse_product.numba import prefetch_rows, products_before

_TASK_PRODUCTS = 1 << 22
_PRODUCT, _LEFT, _RIGHT, _COUNT = range(4)  # A column's sums.

_correlation, _damped_mean = kernel(correlation), kernel(damped_mean)


class CompiledOverlaps(Overlaps):
    """Cuts the queries into tasks for the threads."""

    def __init__(self, backend: Backend, matrix: sparse.csr_array, /) -> None:
        self.backend, self._matrix, self._width = backend, csr_of(matrix), matrix.shape[1]
        self._lengths = np.diff(matrix.indptr).astype(np.int64)

    def top_correlations(
        self,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        shrinkage: float,
    ) -> TopK:
        rules = rules_of(excluded, allowed, self._width)
        return self._top(_top_correlations, queries, k, 50 * k, rules, np.float32(shrinkage))

    def top_votes(
        self, queries: sparse.csr_array, vote: Vote, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        rules = rules_of(excluded, allowed, self._width)
        return self._top(_top_votes, queries, k, 50 * k + self._width // 8, rules, _plain(vote))

    def votes_at(
        self, queries: sparse.csr_array, vote: Vote, rows: Integers, columns: Integers
    ) -> tuple[Floats, Integers]:
        found = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
        wanted = np.searchsorted(rows, np.arange(queries.shape[0] + 1)), frozen(columns, np.int64)
        arguments = csr_of(queries), self._matrix, wanted, _plain(vote), found
        run_tasks(
            lambda task: _votes_at(*task, self._scratch(), *arguments),
            self._tasks(queries, 50),
            self.backend.threads,
        )
        return found

    def _tasks(self, queries: sparse.csr_array, row_cost: int) -> list[tuple[int, int]]:
        work = products_before(queries, self._lengths)[:-1]
        return even_spans(work + row_cost * np.arange(len(work)), _TASK_PRODUCTS)

    def _scratch(self) -> tuple[Any, ...]:
        """Return the columns' sums, a list of the columns that were reached, and their scores."""
        sums = aligned_zeros((self._width, 4), np.float32)
        return sums, np.empty(self._width + 1, np.uint32), np.empty(self._width, np.float32)

    def _top(
        self, select: Any, queries: sparse.csr_array, k: int, row_cost: int, *arguments: Any
    ) -> TopK:
        count, left = queries.shape[0], csr_of(queries)
        best = TopK.empty(count, k)

        def rank_some(task: tuple[int, int]) -> None:
            first, last = task
            keys, found = np.empty((last - first, k), np.int64), np.empty(self._width + 1, np.int64)
            select(first, self._scratch(), left, self._matrix, *arguments, found, keys)
            sort_into(keys, best, first)

        run_tasks(rank_some, self._tasks(queries, row_cost), self.backend.threads)
        return best


def _plain(vote: Vote) -> tuple[Any, ...]:
    return (
        _LEFT if vote.queries_weigh else _RIGHT,
        np.float32(vote.damping),
        frozen(vote.offsets, np.float32),
    )


@kernel
def _add_up(left: Any, row: int, right: Any, squared: bool, sums: Any, reached: Any) -> Any:
    """Add one query's sums to zeros, and return the columns that it reached."""
    count = np.uint64(0)
    for n in range(left.indptr[row], left.indptr[row + 1]):
        prefetch_rows(left.indices, n, right)
        a, inner = left.values[n], left.indices[n]
        for m in range(right.indptr[inner], right.indptr[inner + 1]):
            b, column = right.values[m], right.indices[m]
            reached[count] = column
            count += np.uint64(sums[column, _COUNT] == 0)
            sums[column, _PRODUCT] += a * b
            sums[column, _LEFT] += a * a if squared else a
            sums[column, _RIGHT] += b * b if squared else b
            sums[column, _COUNT] += np.float32(1)
    return count


@kernel
def _clear(sums: Any, columns: Any) -> None:
    for column in columns:
        sums[column, _PRODUCT] = sums[column, _LEFT] = sums[column, _RIGHT] = sums[
            column, _COUNT
        ] = 0


@kernel
def _voted(sums: Any, column: int, vote: Any) -> Any:
    weight, damping, offsets = vote
    return offsets[column] + _damped_mean(sums[column, _PRODUCT], sums[column, weight], damping)


@kernel
def _top_correlations(
    first: int,
    scratch: Any,
    left: Any,
    right: Any,
    rules: Any,
    shrinkage: float,
    found: Any,
    keys: Any,
) -> None:
    sums, reached, _ = scratch
    for row in range(first, first + len(keys)):
        columns, count = reached[: _add_up(left, row, right, True, sums, reached)], 0
        mark(sums[:, _PRODUCT], rules, row, 0)
        for column in columns:
            norms = np.sqrt(sums[column, _LEFT] * sums[column, _RIGHT])
            score = _correlation(sums[column, _PRODUCT], norms, sums[column, _COUNT], shrinkage)
            found[np.uint64(count)] = key_of(score, column)
            count += (score > 0) & rules[3][column]
        _clear(sums, columns)
        emit(found, count, keys[row - first])


@kernel
def _top_votes(
    first: int, scratch: Any, left: Any, right: Any, rules: Any, vote: Any, found: Any, keys: Any
) -> None:
    sums, reached, scores = scratch
    for row in range(first, first + len(keys)):
        columns = reached[: _add_up(left, row, right, False, sums, reached)]
        for at in range(len(scores)):
            scores[at] = vote[2][at]
        for column in columns:
            scores[column] = _voted(sums, column, vote)
        _clear(sums, columns)
        mark(scores, rules, row, -np.inf)
        emit(found, scan(scores, LOWEST, rules[3], found, keys.shape[1]), keys[row - first])


@kernel
def _votes_at(
    first: int, last: int, scratch: Any, left: Any, right: Any, wanted: Any, vote: Any, found: Any
) -> None:
    (sums, reached, _), (starts, columns), (scores, voters) = scratch, wanted, found
    for row in range(first, last):
        count = _add_up(left, row, right, False, sums, reached)
        for at in range(starts[row], starts[row + 1]):
            scores[at], voters[at] = _voted(sums, columns[at], vote), sums[columns[at], _COUNT]
        _clear(sums, reached[:count])
