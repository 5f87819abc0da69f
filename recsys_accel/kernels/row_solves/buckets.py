"""Rows of every length, grouped into a few padded shapes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.kernels.row_solves.problem import RowProblems
from recsys_accel.kernels.row_solves.solvers import PaddedRows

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


def buckets(lengths: Integers, padded_lengths: list[int]) -> Iterator[tuple[Integers, int]]:
    """Yield the numbers of the rows that are padded to each length, and that length."""
    for shorter, length in pairwise([0, *padded_lengths]):
        yield np.flatnonzero((shorter < lengths) & (lengths <= length)).astype(np.int32), length


def padded(backend: Backend, problems: RowProblems, rows: Integers, length: int) -> PaddedRows:
    """Gather rows of any shape, where their entries are. Those past the last row are empty."""
    backend, indptr = backend.owner_of(problems.indices), problems.indptr
    starts, stops = (
        backend.to_device(indptr.take(rows + end, mode="clip")[..., None]) for end in (0, 1)
    )
    columns = (problems.indices, problems.weights, problems.targets)
    if not len(problems.indices):  # Other members of a team hold all the entries.
        columns = (np.zeros(1), np.zeros(1), np.zeros(1))
    indices, weights, targets = backend.compiled(_gather, "length")(starts, stops, columns, length)
    ridge = np.append(problems.ridge, np.float32(1)).take(rows, mode="clip")
    return PaddedRows(rows, indices, weights, targets, ridge)


def _gather(xp: Any, starts: Array, stops: Array, columns: tuple[Array, ...], length: int) -> Any:
    positions = starts + xp.arange(length, dtype=starts.dtype)
    present = positions < stops
    positions = xp.where(present, positions, 0)
    return [
        xp.where(present, column[positions].astype(kind, copy=False), kind(0))
        for column, kind in zip(columns, (np.int32, np.float32, np.float32), strict=True)
    ]
