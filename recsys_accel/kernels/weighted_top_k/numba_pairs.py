"""Chosen entries of a sparse matrix times a dense or a sparse one."""

from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.kernels.selection.numba import place_of

_BISECTION = 10  # What one costs, in additions.


@kernel
def from_dense(
    first: int, last: int, left: Any, right: Any, starts: Any, columns: Any, scores: Any
) -> None:
    """Add to the scores of the pairs of queries ``first`` to ``last``."""
    for row in range(first, last):
        for n in range(left.indptr[row], left.indptr[row + 1]):
            value, inner = left.values[n], left.indices[n]
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                scores[at] += value * right[inner, columns[at]]


@kernel
def from_sparse(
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
