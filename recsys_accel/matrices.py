"""SciPy matrices from arrays that are known to fit.

SciPy's constructor checks them again, which takes longer than the rest of a small request.
"""

from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def with_values(matrix: sparse.csr_array, values: NDArray[Any]) -> sparse.csr_array:
    """Return a matrix that shares the pattern of ``matrix``, with a value for each entry."""
    other = copy(matrix)
    other.data = values
    return other


def one_row(columns: NDArray[np.int32], values: NDArray[Any], width: int) -> sparse.csr_array:
    """Return a matrix of one row, whose columns ascend."""
    row = with_values(_empty_row(width), values)
    row.indices, row.indptr = columns, np.array([0, len(columns)], np.int32)
    return row


@lru_cache(16)
def _empty_row(width: int) -> sparse.csr_array:
    return sparse.csr_array((1, width))
