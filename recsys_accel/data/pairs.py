"""Grouping events by their user and item."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Codes = NDArray[np.int32]


def are_rising(users: Codes, items: Codes) -> bool:
    """Whether the events are in a matrix's order, and no pair is repeated."""
    return bool(
        ((users[1:] > users[:-1]) | ((users[1:] == users[:-1]) & (items[1:] > items[:-1]))).all()
    )


def sort_pairs(
    users: Codes, items: Codes, shape: tuple[int, int]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Order events by user, item and row. Also mark, in that order, the last of each pair.

    SciPy transposes by a stable counting sort, which is several times faster than ``argsort``.
    """
    rows = np.arange(len(users) + 1, dtype=np.int32 if len(users) < 2**31 - 1 else np.int64)
    by_item = sparse.csr_array((users, items, rows), (len(users), shape[1])).tocsc()
    by_user = sparse.csr_array((by_item.indices, by_item.data, by_item.indptr), shape[::-1]).tocsc()
    last = np.ones(len(users), dtype=bool)
    np.not_equal(by_user.indices[1:], by_user.indices[:-1], out=last[:-1])
    last[by_user.indptr[by_user.indptr > 0] - 1] = True
    return by_user.data, last


def summed(
    amounts: NDArray[Any],
    users: NDArray[np.int32],
    items: NDArray[np.int32],
    shape: tuple[int, int],
) -> sparse.csr_array:
    """Return the matrix of each pair's sum."""

    def add_up(numbers: NDArray[Any]) -> sparse.csr_array:
        return sparse.coo_array(
            (numbers.astype(np.float64, copy=False), (users, items)), shape
        ).tocsr()

    sums = add_up(amounts)
    if sums.nnz < len(amounts) and amounts.min() < 0:  # A refund of 0.1 + 0.2 must leave nothing.
        rounding = 4 * np.finfo(amounts.dtype).eps * add_up(np.abs(amounts)).data
        sums.data[np.abs(sums.data) <= rounding] = 0
    return sums
