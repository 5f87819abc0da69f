"""Grouping events by their user and item."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import get_backend
from recsys_accel.backends.threads import copied, in_parts, map_blocks
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.matrices import of_arrays

Codes = NDArray[np.int32]
_GLANCE = 1 << 10  # Events, which are enough to show that most logs are in another order.
_SMALL = 1_000_000  # Events. Up to here, loading the backend would take longer than it saves.


def are_rising(users: Codes, items: Codes, *, strictly: bool = True) -> bool:
    """Whether the events are in a matrix's order, and ``strictly`` so: no pair is repeated."""
    follows = np.greater if strictly else np.greater_equal

    def rise(some: slice) -> bool:
        u, i = users[some.start : some.stop + 1], items[some.start : some.stop + 1]
        return bool(((u[1:] > u[:-1]) | ((u[1:] == u[:-1]) & follows(i[1:], i[:-1]))).all())

    return rise(slice(0, _GLANCE)) and all(in_parts(rise, len(users)))


def places_of(matrix: Any) -> tuple[Codes, Codes]:
    """Return new arrays with the row and the column of each entry of a CSR or COO matrix."""
    if matrix.format == "coo":
        return copied(matrix.row, np.int32), copied(matrix.col, np.int32)
    rows, starts = np.empty(matrix.nnz, np.int32), matrix.indptr

    def fill(some: slice) -> None:
        ends = np.array([some.start, some.stop], starts.dtype)
        first, last = starts.searchsorted(ends, "right") - 1
        lengths = np.diff(starts[first : last + 2].clip(*ends))
        rows[some] = np.arange(first, first + len(lengths), dtype=np.int32).repeat(lengths)

    in_parts(fill, len(rows))
    return rows, copied(matrix.indices[: len(rows)], np.int32)


def row_starts(users: Codes, count: int) -> NDArray[Any]:
    """Return the ``indptr`` of events whose users ascend. Bisecting all would miss the cache."""

    def changes(some: slice) -> NDArray[np.intp]:
        part = users[some.start : some.stop + 1]
        return np.flatnonzero(part[1:] != part[:-1]) + int(some.start + 1)

    firsts = np.concatenate([[0], *in_parts(changes, len(users))])[: len(users)]
    rows_begun = np.diff(users[firsts], prepend=-1, append=count)  # Empty ones begin there too.
    starts = np.append(firsts, len(users)).repeat(rows_begun)
    kind: Any = np.int32 if len(users) < 2**31 else np.int64
    return np.asarray(starts, kind)


def order_of_pairs(
    users: Codes, items: Codes, shape: tuple[int, int]
) -> tuple[NDArray[Any] | slice, NDArray[np.bool_]]:
    """Return the events' positions by user, item and row. In that order, mark each pair's last."""
    if not are_rising(users, items, strictly=False):
        events, last = _sort_pairs(users, items, shape)
        return events.data, last
    last = np.ones(len(users), dtype=bool)
    np.not_equal(items[1:], items[:-1], out=last[:-1])
    last[:-1] |= users[1:] != users[:-1]
    return slice(None), last


def _sort_pairs(
    users: Codes, items: Codes, shape: tuple[int, int]
) -> tuple[sparse.csr_array, NDArray[np.bool_]]:
    """Return a matrix of the events' positions, by user, item and row. Mark each pair's last.

    A transpose is a stable counting sort, which is several times faster than ``argsort``.
    """
    kind = np.int32 if len(users) < 2**31 - 1 else np.int64
    by_item = _transposed(
        of_arrays(
            users, items.astype(kind, copy=False), np.arange(len(users) + 1, dtype=kind), shape[1]
        )
    )
    columns = by_item.data.astype(by_item.indptr.dtype, copy=False)
    by_user = _transposed(of_arrays(by_item.indices, columns, by_item.indptr, shape[0]))
    last = np.ones(len(users), dtype=bool)
    np.not_equal(by_user.indices[1:], by_user.indices[:-1], out=last[:-1])
    last[by_user.indptr[by_user.indptr > 0] - 1] = True
    return by_user, last


def _transposed(matrix: sparse.csr_array) -> sparse.csr_array:
    if matrix.nnz <= _SMALL:
        return matrix.T.tocsr()
    turned = SparseMatrix.of(get_backend("numpy"), matrix).transposed()
    return of_arrays(turned.data, turned.indices, turned.indptr, matrix.shape[0])


def summed(
    amounts: NDArray[Any] | None, users: Codes, items: Codes, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return the matrix of each pair's sum. Without ``amounts``, each event counts 1."""
    if are_rising(users, items, strictly=False):
        last = order_of_pairs(users, items, shape)[1]
        data = np.ones(len(users), np.float32) if amounts is None else amounts
        events = of_arrays(data, items, row_starts(users, shape[0]), shape[1])
    else:
        events, last = _sort_pairs(users, items, shape)
        if amounts is None:
            events.data = np.ones(len(users), np.float32)
        else:
            events.data = map_blocks(amounts.take, events.data, amounts.dtype)
    if last.all():
        return events
    ends = np.flatnonzero(last)
    firsts = np.append(0, ends[:-1] + 1)
    sums = np.add.reduceat(events.data, firsts, dtype=np.float64)
    if events.data.min() < 0:  # A refund of 0.1 + 0.2 must leave nothing.
        rounding = 4 * np.finfo(events.dtype).eps * np.add.reduceat(np.abs(events.data), firsts)
        sums[np.abs(sums) <= rounding] = 0
    starts = np.searchsorted(ends, events.indptr).astype(events.indptr.dtype)
    return of_arrays(sums, events.indices[ends], starts, shape[1])
