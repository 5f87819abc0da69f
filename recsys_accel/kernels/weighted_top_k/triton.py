"""The fused version for dense weights, which stores no scores.

With sparse weights, cuSPARSE scores a block of users, and the fused ``Selection`` ranks it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Mask
from recsys_accel.kernels.fused import Fused, Variant
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.triton_search import (
    Ranking,
    rank_in_groups,
    search,
    store_bounds,
    trial_rules,
)
from recsys_accel.kernels.weighted_top_k.arrays import Denominator, WeightedTopK

_STRIP = 256  # Items in one program of the first stage. All users read them, from the cache.
_EPSILON = tl.constexpr(2**-23)


class Queries(NamedTuple):
    """Users' sparse rows, and the weights."""

    indptr: Array
    indices: Array
    amounts: Array
    weights: Array
    width: int


class FusedWeightedTopK(Fused, WeightedTopK):
    """The two stages add in different orders, so a bound allows for that rounding."""

    title = "top-k of weights"

    def __call__(
        self,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        denominator: Denominator | None = None,
    ) -> TopK:
        backend, width = self.backend, self._shape[1]
        weights = self._dense = backend.xp.ascontiguousarray(self._dense)

        def stages(some: slice, ranking: Ranking) -> None:
            indptr = queries.indptr[some.start : some.stop + 1].astype(np.int64)
            entries = slice(indptr[0], indptr[-1])
            source = Queries(
                backend.to_device(indptr - indptr[0]),
                backend.to_device(queries.indices[entries].astype(np.int32, copy=False)),
                backend.to_device(queries.data[entries].astype(np.float32, copy=False)),
                weights,
                width,
            )
            tiles = ranking.users * -(-width // _STRIP)
            backend.launch(bound_sums, tiles, ranking, source, warps=2, strip=_STRIP)
            backend.launch(search_sums, ranking.users, ranking, source, warps=1)

        return rank_in_groups(backend, stages, width, k, excluded, allowed)

    @classmethod
    def variant(cls, backend: Backend, /, *arguments: Any) -> Variant | None:
        return None if sparse.issparse(arguments[0]) else ()

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        rng = np.random.default_rng(0)
        weights = rng.integers(-9, 9, (40, _STRIP + 70)).astype(np.float32)
        rows = rng.integers(1, 4, (3, 40)) * (rng.random((3, 40)) < [[0.9], [0], [0.1]])
        queries = sparse.csr_array(rows, dtype=np.float32)
        return WeightedTopK(backend, weights)(queries, 9, *trial_rules(3, weights.shape[1]))


@triton.jit
def _add_rows(
    queries: tl.tuple, user: tl.tensor, items: tl.tensor, wanted: tl.tensor, tile_rows: tl.constexpr
) -> tl.tuple:
    """Return a user's scores, and by how much another order of adding could raise them."""
    first, stop = tl.load(queries.indptr + user), tl.load(queries.indptr + user + 1)
    sums = tl.zeros((tile_rows, items.shape[0]), tl.float32)
    sizes = tl.zeros((tile_rows, items.shape[0]), tl.float32)
    for at in range(first, stop, tile_rows):
        entries = at + tl.arange(0, tile_rows)[:, None]
        rows = tl.load(queries.indices + entries, entries < stop, 0).to(tl.int64)
        places = queries.weights + rows * queries.width + items[None, :]
        weights = tl.load(places, (entries < stop) & wanted[None, :], 0.0)
        terms = tl.load(queries.amounts + entries, entries < stop, 0.0) * weights
        sums += terms
        sizes += tl.abs(terms)
    return tl.sum(sums, 0), (stop - first + 2).to(tl.float32) * _EPSILON * tl.sum(sizes, 0)


@triton.jit
def bound_sums(ranking: tl.tuple, queries: tl.tuple, strip: tl.constexpr) -> None:
    """Bound a strip of one user's scores in each program."""
    user = (tl.program_id(0) % ranking.users).to(tl.int64)
    first_item = tl.program_id(0) // ranking.users * strip
    items = first_item + tl.arange(0, strip)
    scores, errors = _add_rows(queries, user, items, items < queries.width, 4)
    store_bounds(ranking, user + tl.arange(0, 1), first_item, (scores + errors)[None, :])


@triton.jit
def _sums(queries: tl.tuple, user: tl.tensor, items: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    return _add_rows(queries, user, items, wanted, 16)[0]


@triton.jit
def search_sums(ranking: tl.tuple, queries: tl.tuple) -> None:
    """Write one user's list in each program."""
    search(ranking, tl.program_id(0).to(tl.int64), _sums, queries)
