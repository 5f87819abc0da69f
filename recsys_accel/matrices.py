"""SciPy matrices from arrays that are known to fit.

SciPy's constructor checks them again, which takes longer than the rest of a small request.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_PLAIN = vars(sparse.csr_array((1, 1)))


def of_arrays(
    values: NDArray[Any], columns: NDArray[Any], starts: NDArray[Any], width: int
) -> sparse.csr_array:
    """Return a matrix that shares its three arrays. The last two are of one type."""
    matrix = sparse.csr_array.__new__(sparse.csr_array)
    shape = (len(starts) - 1, int(width))
    vars(matrix).update(_PLAIN, data=values, indices=columns, indptr=starts, _shape=shape)
    return matrix


def with_values(matrix: sparse.csr_array, values: NDArray[Any]) -> sparse.csr_array:
    """Return a matrix that shares the pattern of ``matrix``, with a value for each entry."""
    return of_arrays(values, matrix.indices, matrix.indptr, matrix.shape[1])


def one_row(columns: NDArray[Any], values: NDArray[Any], width: int) -> sparse.csr_array:
    """Return a matrix of one row, whose columns ascend."""
    return of_arrays(values, columns, np.array([0, len(columns)], columns.dtype), width)


def rows_of(matrix: sparse.csr_array, rows: NDArray[Any]) -> sparse.csr_array:
    """Return some rows, for reading only."""
    if len(rows) != 1:
        return matrix[rows]
    row = int(rows[0]) % matrix.shape[0]
    own = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return one_row(matrix.indices[own], matrix.data[own], matrix.shape[1])
