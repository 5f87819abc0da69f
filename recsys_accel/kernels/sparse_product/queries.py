"""Blocks of a request's sparse rows, which come from the host."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Integers
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product.arrays import SparseProduct


def padded_block(backend: Backend, block: sparse.csr_array, rows: int) -> SparseProduct:
    """Lay a block out, with empty rows up to this number."""
    indptr = np.pad(block.indptr, (0, rows - block.shape[0]), "edge")
    indices = block.indices.astype(np.int32, copy=False)
    return SparseProduct(
        backend,
        SparseMatrix(backend.owner_of(indices), indptr, indices, block.data, block.shape[1]),
    )


def pair_blocks(
    backend: Backend, count: int, width: int, rows: Integers
) -> Iterator[tuple[slice, int, slice]]:
    """Yield blocks of ``count`` queries, their padded heights, and their ascending ``rows``."""
    for some in spans(count, backend.block_rows(width)):
        pairs = slice(*np.searchsorted(rows, [some.start, some.stop]))
        yield some, backend.padded_rows(some.stop - some.start), pairs
