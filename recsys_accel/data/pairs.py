"""Grouping events by their user and item."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import get_backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.threads import map_blocks
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.matrices import of_arrays

Codes = NDArray[np.int32]
_CACHED = 1 << 16
_SMALL = 1_000_000  # Events. Up to here, loading the backend would take longer than it saves.


def are_rising(users: Codes, items: Codes) -> bool:
    """Whether the events are in a matrix's order, and no pair is repeated."""
    blocks = (slice(some.start, some.stop + 1) for some in spans(len(users), _CACHED))
    return all(
        ((u[1:] > u[:-1]) | ((u[1:] == u[:-1]) & (i[1:] > i[:-1]))).all()
        for u, i in ((users[some], items[some]) for some in blocks)
    )


def row_starts(users: Codes, count: int) -> NDArray[Any]:
    """Return the ``indptr`` of events whose users ascend. Bisecting all would miss the cache."""
    firsts = np.append(0, np.flatnonzero(users[1:] != users[:-1]) + 1)[: len(users)]
    starts = np.append(firsts, len(users))[np.searchsorted(users[firsts], np.arange(count + 1))]
    return starts.astype(np.int32 if len(users) < 2**31 else np.int64)


def sort_pairs(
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
    events, last = sort_pairs(users, items, shape)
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
