"""Top-k of the rows of a sparse matrix times a dense or a sparse one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.heaps import clear, finish, is_listed, offer
from recsys_accel.backends.numpy.memory import Csr, csr_of, frozen
from recsys_accel.backends.numpy.products import multiply, products_before
from recsys_accel.backends.numpy.simd import LANES, ONE, load, reaching
from recsys_accel.backends.problems import Denominator, Floats, Lists, Mask, TopK
from recsys_accel.backends.threads import even_spans, run_tasks

_TASK_PRODUCTS = 1 << 22
_BLOCK_SCORES = 1 << 21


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
    best = (np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    lists = (excluded.starts, excluded.stops, frozen(excluded.items, np.int32))
    rules = (lists, frozen(np.ones(width, dtype=bool) if allowed is None else allowed, bool))
    if weights.lengths is None:

        def rank_dense(rows: tuple[int, int]) -> None:
            scores = np.zeros((rows[1] - rows[0], width), np.float32)
            multiply(left, weights.matrix, rows[0], scores)
            _select(scores, rows[0], rules, best)

        run_tasks(rank_dense, even_spans(np.arange(count), _BLOCK_SCORES // width + 1), threads)
    else:
        work = products_before(queries, weights.lengths)

        def rank_sparse(rows: tuple[int, int]) -> None:
            sums = np.zeros(width, np.float32)
            _multiply_and_select(left, weights.matrix, work, *rows, sums, denominator, rules, best)

        run_tasks(
            rank_sparse, even_spans(work[:-1] + 50 * k * np.arange(count), _TASK_PRODUCTS), threads
        )
    return TopK(*best)


@kernel
def _consider(rules: Any, best: Any, user: int, item: int, score: float) -> None:
    if rules[1][item] and not is_listed(rules[0], user, item):
        offer(best, user, best[0].shape[1], item, score)


@kernel
def _scan(scores: Any, least: float, rules: Any, best: Any, user: int) -> None:
    """Offer a whole row, of which only scores of at least ``least`` count."""
    for piece in range(len(scores) // LANES):
        hits = reaching(load(scores, piece, ONE), max(least, best[1][user, 0]))
        item = piece * LANES
        while hits:
            if hits & 1:
                _consider(rules, best, user, item, scores[item])
            hits, item = hits >> 1, item + 1
    for item in range(len(scores) // LANES * LANES, len(scores)):
        if scores[item] >= least:
            _consider(rules, best, user, item, scores[item])


@kernel
def _select(scores: Any, first: int, rules: Any, best: Any) -> None:
    for row in range(len(scores)):
        clear(best, first + row)
        _scan(scores[row], -np.inf, rules, best, first + row)
        finish(best, first + row)


@kernel
def _similarity(product: float, by: Any, row: int, column: int) -> float:
    below = by.row_scale[row] * by.column_scale[column] + by.row_term[row] + by.column_term[column]
    return product / max(below - np.float32(by.overlap) * product, np.float32(1e-30))  # type: ignore[no-any-return]


@kernel
def _multiply_and_select(
    left: Any,
    right: Any,
    work: Any,
    first: int,
    last: int,
    sums: Any,
    by: Any,
    rules: Any,
    best: Any,
) -> None:
    """Sum each row in ``sums``, which is all zeros before and after."""
    starts, inner, values = left
    right_starts, columns, weights = right
    for row in range(first, last):
        for n in range(starts[row], starts[row + 1]):
            value = values[n]
            for m in range(right_starts[inner[n]], right_starts[inner[n] + 1]):
                sums[columns[m]] += value * weights[m]
        clear(best, row)
        if (work[row + 1] - work[row]) * 8 > len(sums):  # Scanning all beats retracing the steps.
            least = -np.inf
            if by is not None:
                least = 1e-38
                for column in range(len(sums)):
                    sums[column] = _similarity(sums[column], by, row, column)
            _scan(sums, least, rules, best, row)
            sums[:] = 0
        else:
            if by is None:  # The first k open items that were never reached score 0.
                for column in range(len(sums)):
                    if best[1][row, 0] == 0:
                        break
                    if sums[column] == 0:
                        _consider(rules, best, row, column, sums[column])
            for n in range(starts[row], starts[row + 1]):
                for m in range(right_starts[inner[n]], right_starts[inner[n] + 1]):
                    column = np.int64(columns[m])
                    score, sums[column] = sums[column], 0
                    if by is not None:
                        score = _similarity(score, by, row, column)
                    if (score != 0) & (score >= best[1][row, 0]):
                        _consider(rules, best, row, column, score)
        finish(best, row)
