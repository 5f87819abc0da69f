"""Cutting work into blocks."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def spans(size: int, step: int) -> list[slice]:
    """Cut ``range(size)`` into slices."""
    return [slice(first, min(first + step, size)) for first in range(0, size, step)]


def lower_tiles(size: int, step: int) -> list[tuple[slice, slice]]:
    """Cover the lower half of a square matrix."""
    cuts = spans(size, step)
    return [(rows, columns) for at, rows in enumerate(cuts) for columns in cuts[: at + 1]]


def even_spans(work: NDArray[Any], amount: float) -> list[tuple[int, int]]:
    """Cut rows into spans of about ``amount``. ``work`` is its running total before each row."""
    if not len(work) or work[-1] - work[0] < amount:
        return [(0, len(work))]
    cuts = np.flatnonzero(np.diff(work // amount)) + 1
    return list(pairwise([0, *cuts.tolist(), len(work)]))
