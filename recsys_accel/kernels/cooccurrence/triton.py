"""The fused version, which adds only the products of pairs of entries that share a row.

Entries are taken column by column, so the result's rows that are being added to stay in the cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array
from recsys_accel.kernels.cooccurrence.arrays import Cooccurrence
from recsys_accel.kernels.fused import Fused, Variant
from recsys_accel.kernels.sparse_matrix import SparseMatrix

_ENTRIES, _PARTNERS = 16, 64  # In one tile.


class FusedCooccurrence(Fused, Cooccurrence):
    """One launch. Counts are exact in any order of adding, up to 2**24."""

    title = "EASE's Gram matrix"

    def __call__(self, matrix: SparseMatrix) -> Array:
        backend, size = self.backend, matrix.shape[1]
        result = backend.zeros((size, size), matrix.data.dtype)
        indptr = backend.to_device(matrix.indptr.astype(np.int64))
        backend.launch(
            add_products,
            -(-matrix.nnz // _ENTRIES),
            (indptr, matrix.rows(), matrix.indices, matrix.data),
            matrix.column_order(),
            np.int64(matrix.nnz),
            result,
            size,
            warps=4,
            tile_entries=_ENTRIES,
            tile_partners=_PARTNERS,
        )
        return result

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        rng = np.random.default_rng(0)
        dense = rng.random((4, 90)) * (rng.random((4, 90)) < [[0.9], [0], [0.1], [0.3]])
        matrices = (SparseMatrix.of(backend, sparse.csr_array(dense, dtype=one)) for one in "fd")
        return [np.tril(backend.to_host(Cooccurrence(backend)(one))) for one in matrices]


@triton.jit
def add_products(
    matrix: tl.tuple,
    column_order: tl.tensor,
    count: tl.tensor,
    result: tl.tensor,
    size: tl.tensor,
    tile_entries: tl.constexpr,
    tile_partners: tl.constexpr,
) -> None:
    """Multiply each entry by its partners: the entries of its row, up to itself."""
    indptr, rows, indices, values = matrix
    places = tl.program_id(0).to(tl.int64) * tile_entries + tl.arange(0, tile_entries)
    entries = tl.load(column_order + places, places < count, 0)
    firsts = tl.load(indptr + tl.load(rows + entries))
    lengths = tl.where(places < count, entries + 1 - firsts, 0).to(tl.int32)
    out = result + tl.load(indices + entries).to(tl.int64) * size
    own = tl.load(values + entries)
    for at in range(0, tl.max(lengths, 0), tile_partners):
        further = at + tl.arange(0, tile_partners)[None, :]
        partners, present = firsts[:, None] + further, further < lengths[:, None]
        products = own[:, None] * tl.load(values + partners, present, 0.0)
        columns = tl.load(indices + partners, present, 0)
        tl.atomic_add(out[:, None] + columns, products, present, sem="relaxed")
