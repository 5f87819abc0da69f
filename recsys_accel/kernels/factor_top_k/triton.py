"""The fused version, which stores no scores.

The first stage multiplies on tensor cores, which keep ten bits of each factor. A product then errs
by at most a known share of the product of the two norms, and adding that makes it an upper bound.
The second stage scores the promising groups in float32, so the lists are float32's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Mask
from recsys_accel.kernels.factor_top_k.arrays import FactorTopK
from recsys_accel.kernels.fused import Fused, Variant
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.triton_search import (
    KeptLists,
    Ranking,
    rank_in_groups,
    search,
    store_bounds,
    trial_rules,
)

# Cutting both factors to ten bits loses up to 2**-9 of a term. The rest covers the rounding of
# both stages' sums, for up to 4,096 factors.
ROUNDING = tl.constexpr(3 * 2**-10)

_CHUNK = tl.constexpr(16)  # Factors at a time. A table's width is a multiple of it.
_TILE = 128  # Users, and items, in one program of the first stage.


class Vectors(NamedTuple):
    """Two tables, and their rows' norms."""

    users: Array
    user_norms: Array
    items: Array
    item_norms: Array
    item_count: int
    chunks: int


class FusedFactorTopK(Fused, FactorTopK):
    """Keeps the items' norms too."""

    title = "top-k of factors"

    def __init__(self, backend: Backend, items: Floats | Array, /) -> None:
        super().__init__(backend, items)
        self._norms, self._kept = self._norms_of(self._items), KeptLists(backend)

    def __call__(
        self, users: Floats | Array, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        backend, (count, width) = self.backend, self._items.shape

        def stages(some: slice, ranking: Ranking) -> None:
            block, chunks = backend.table(users[some]), width // _CHUNK.value
            vectors = Vectors(block, self._norms_of(block), self._items, self._norms, count, chunks)
            tiles = -(-ranking.users // _TILE) * -(-count // _TILE)
            backend.launch(bound_products, tiles, ranking, vectors, warps=8, tile=_TILE)
            backend.launch(search_products, ranking.users, ranking, vectors, warps=1)

        return rank_in_groups(backend, stages, count, k, self._kept(excluded), allowed)

    def _norms_of(self, table: Array) -> Array:
        norms = self.backend.xp.empty(len(table), np.float32)
        chunks = table.shape[1] // _CHUNK.value
        self.backend.launch(
            find_norms, -(-len(table) // 32), table, len(table), chunks, norms, warps=4
        )
        return norms

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        # Nearly equal vectors, whose order ten bits cannot tell. Their products are exact.
        rng = np.random.default_rng(0)
        users = rng.integers(1, 3, (_TILE + 9, 70)).astype(np.float32)
        items = (1 + rng.integers(32, size=(_TILE + 70, 70)) / 2**15).astype(np.float32)
        return FactorTopK(backend, items)(users, 2, *trial_rules(len(users), len(items), 17))


@triton.jit
def _load_chunk(
    table: tl.tensor, rows: tl.tensor, wanted: tl.tensor, chunk: tl.tensor, chunks: tl.tensor
) -> tl.tensor:
    places = (rows.to(tl.int64)[:, None] * chunks + chunk) * _CHUNK + tl.arange(0, _CHUNK)[None, :]
    return tl.load(table + places, wanted[:, None], 0.0)


@triton.jit
def find_norms(table: tl.tensor, count: tl.tensor, chunks: tl.tensor, norms: tl.tensor) -> None:
    """Square in float64, in which no float32 overflows or vanishes."""
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)
    squares = tl.zeros((32, _CHUNK), tl.float64)
    for chunk in range(chunks):
        factors = _load_chunk(table, rows, rows < count, chunk, chunks).to(tl.float64)
        squares += factors * factors
    tl.store(norms + rows, tl.sqrt(tl.sum(squares, 1)).to(tl.float32), rows < count)


@triton.jit
def bound_products(ranking: tl.tuple, vectors: tl.tuple, tile: tl.constexpr) -> None:
    """Bound a tile of users by items in each program. Neighbouring programs share their items."""
    user_tiles = tl.cdiv(ranking.users, tile)
    users = (tl.program_id(0) % user_tiles * tile + tl.arange(0, tile)).to(tl.int64)
    first_item = tl.program_id(0) // user_tiles * tile
    items = first_item + tl.arange(0, tile)
    is_user, is_item = users < ranking.users, items < vectors.item_count
    products = tl.zeros((tile, tile), tl.float32)
    for chunk in range(vectors.chunks):
        left = _load_chunk(vectors.users, users, is_user, chunk, vectors.chunks)
        right = _load_chunk(vectors.items, items, is_item, chunk, vectors.chunks)
        products = tl.dot(left, tl.trans(right), products, input_precision="tf32")
    errors = ROUNDING * tl.load(vectors.user_norms + users, is_user, 0.0)
    item_norms = tl.load(vectors.item_norms + items, is_item, 0.0)
    store_bounds(ranking, users, first_item, products + errors[:, None] * item_norms[None, :])


@triton.jit
def _products(vectors: tl.tuple, user: tl.tensor, items: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    terms = tl.zeros((items.shape[0], _CHUNK), tl.float32)
    for chunk in range(vectors.chunks):
        own = tl.load(
            vectors.users + (user * vectors.chunks + chunk) * _CHUNK + tl.arange(0, _CHUNK)
        )
        terms += own[None, :] * _load_chunk(vectors.items, items, wanted, chunk, vectors.chunks)
    return tl.sum(terms, 1)


@triton.jit
def search_products(ranking: tl.tuple, vectors: tl.tuple) -> None:
    """Write one user's list in each program."""
    search(ranking, tl.program_id(0).to(tl.int64), _products, vectors)
