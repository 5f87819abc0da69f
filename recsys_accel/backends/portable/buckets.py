"""Rows of every length, grouped into a few padded shapes."""

from collections.abc import Iterator

import numpy as np

from recsys_accel.backends.portable.least_squares import PaddedRows
from recsys_accel.backends.problems import Integers, Lists, RowProblems

# Four lengths to each doubling, so that padding wastes a tenth or so before any are merged.
_LENGTHS = np.unique(np.ceil(2 ** np.arange(0, 30, 0.25)).astype(np.int64) * 4)


def bucket_lengths(lengths: Integers, shape_cost: int) -> list[int]:
    """Choose padded lengths. A shape is kept where it saves ``shape_cost`` padded entries."""
    counts = np.bincount(np.searchsorted(_LENGTHS, lengths[lengths > 0]))
    chosen, counts = _LENGTHS[np.flatnonzero(counts)], counts[counts > 0]
    while len(chosen) > 1:
        waste = counts[:-1] * np.diff(chosen)
        cheapest = waste.argmin()
        if waste[cheapest] > shape_cost:
            break
        counts[cheapest + 1] += counts[cheapest]
        chosen, counts = np.delete(chosen, cheapest), np.delete(counts, cheapest)
    return [int(length) for length in chosen]


def coarse_lengths(lengths: Integers) -> list[int]:
    """Choose padded lengths from so few that all requests together meet few shapes."""
    ladder = 4 ** np.arange(2, 17)
    return [int(one) for one in ladder[np.unique(np.searchsorted(ladder, lengths[lengths > 0]))]]


def buckets(problems: RowProblems, padded_lengths: list[int]) -> Iterator[PaddedRows]:
    """Yield the rows that have entries, as ``(rows, length)`` arrays on the host."""
    indptr = problems.indptr.astype(np.int64)
    entries, lengths = Lists(indptr[:-1], indptr[1:], problems.indices), np.diff(indptr)
    shorter = 0
    for length in padded_lengths:
        rows = np.flatnonzero((shorter < lengths) & (lengths <= length)).astype(np.int32)
        _, positions = entries.take(rows).positions()
        filled = np.arange(length) < lengths[rows, None]
        indices, weights, targets = (np.zeros(filled.shape, kind) for kind in ("i4", "f4", "f4"))
        indices[filled] = problems.indices[positions]
        weights[filled] = problems.weights[positions]
        targets[filled] = problems.targets[positions]
        yield PaddedRows(rows, indices, weights, targets, problems.ridge[rows])
        shorter = length
