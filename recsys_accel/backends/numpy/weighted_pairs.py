"""Chosen entries of a sparse matrix times a dense or a sparse one."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import csr_of, frozen
from recsys_accel.backends.numpy.selection import place_of
from recsys_accel.backends.numpy.weighted_top_k import Weights
from recsys_accel.backends.problems import Floats, Integers
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks

_TASK_TERMS = 1 << 19
_BISECTION = 10  # What one costs, in additions.


def score(
    weights: Weights, queries: sparse.csr_array, rows: Integers, columns: Integers, threads: int
) -> Floats:
    """Do the work of ``Backend.weighted_pairs``."""
    starts, scores = (
        np.searchsorted(rows, np.arange(queries.shape[0] + 1)),
        np.zeros(len(rows), np.float32),
    )
    arguments = csr_of(queries), weights.matrix, starts, frozen(columns, np.uint32), scores

    def score_some(task: tuple[int, int]) -> None:
        if weights.lengths is None:
            _from_dense(*task, *arguments)
        else:
            _from_sparse(*task, *arguments, np.zeros(weights.width, np.float32))

    work = (np.diff(starts) * np.diff(queries.indptr)).cumsum()
    run_tasks(score_some, even_spans(work, _TASK_TERMS), threads)
    return scores


@kernel
def _from_dense(
    first: int, last: int, left: Any, right: Any, starts: Any, columns: Any, scores: Any
) -> None:
    for row in range(first, last):
        for n in range(left.indptr[row], left.indptr[row + 1]):
            value, inner = left.values[n], left.indices[n]
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                scores[at] += value * right[inner, columns[at]]


@kernel
def _from_sparse(
    first: int, last: int, left: Any, right: Any, starts: Any, columns: Any, scores: Any, sums: Any
) -> None:
    """Add a short row of weights to ``sums``, whole, and search a long one for what is wanted."""
    for row in range(first, last):
        low, high = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for at in range(low, high):
            sums[columns[at]] = 0
        for n in range(left.indptr[row], left.indptr[row + 1]):
            value, inner = left.values[n], left.indices[n]
            start, stop = right.indptr[inner], right.indptr[inner + 1]
            if stop - start <= _BISECTION * (starts[row + 1] - starts[row]):
                for m in range(start, stop):
                    sums[right.indices[m]] += value * right.values[m]
                continue
            for at in range(low, high):
                place = place_of(right.indices, start, stop, columns[at])
                if place >= 0:
                    scores[at] += value * right.values[place]
        for at in range(low, high):
            scores[at] += sums[columns[at]]
