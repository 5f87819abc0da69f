"""``Overlaps`` by sparse products with dense blocks of queries."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from recsys_accel.backends.contract import Overlaps
from recsys_accel.backends.problems import Array, Floats, Integers, Lists, Mask, TopK, Vote
from recsys_accel.matrices import with_values

if TYPE_CHECKING:
    from recsys_accel.backends.portable.backend import ArrayBackend

_TINY = np.float32(1e-30)


def correlation(product: Any, norms: Any, count: Any, shrinkage: Any) -> Any:
    """Return the shrunk correlation of ``count`` pairs, as arrays or as numbers."""
    others = count - np.float32(1)
    return product * others / (norms * (others + shrinkage) + _TINY)


def damped_mean(total: Any, weight: Any, damping: Any) -> Any:
    """Return the result of a ``Vote``, as arrays or as numbers. Without a voter it is 0."""
    return total / (weight + damping + _TINY)


def _raised(matrix: sparse.csr_array, power: int) -> sparse.csr_array:
    """Raise the stored entries to a power. At 0, stored zeros become ones too."""
    return with_values(matrix, matrix.data**power)


class ArrayOverlaps(Overlaps):
    """Keeps the powers of the matrix that are asked for, transposed, on the device."""

    def __init__(self, backend: "ArrayBackend", matrix: sparse.csr_array) -> None:
        self._backend, self._shape, transposed = backend, matrix.shape, matrix.T.tocsr()
        self._powers = cache(lambda power: backend.prepare_sparse(_raised(transposed, power)))

    def top_correlations(
        self,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        shrinkage: float,
    ) -> TopK:
        xp = self._backend.xp

        def score(some: slice, rows: int) -> Array:
            product, left, right, count = self._sums(
                queries[some], rows, (1, 1), (2, 0), (0, 2), (0, 0)
            )
            found = correlation(product, xp.sqrt(left * right), count, np.float32(shrinkage))
            return xp.where(found > 0, found, np.float32(-np.inf))

        return self._backend.rank(
            score, queries.shape[0], self._shape[1], max(self._shape), k, excluded, allowed
        )

    def top_votes(
        self, queries: sparse.csr_array, vote: Vote, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        def score(some: slice, rows: int) -> Array:
            return self._votes(queries[some], rows, vote)

        return self._backend.rank(
            score, queries.shape[0], self._shape[1], max(self._shape), k, excluded, allowed
        )

    def votes_at(
        self, queries: sparse.csr_array, vote: Vote, rows: Integers, columns: Integers
    ) -> tuple[Floats, Integers]:
        backend = self._backend
        scores, voters = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
        for some, height, pairs in backend.pair_blocks(queries.shape[0], max(self._shape), rows):
            places = rows[pairs] - some.start, columns[pairs]
            scores[pairs] = backend.entries(self._votes(queries[some], height, vote), *places)
            voters[pairs] = backend.entries(self._sums(queries[some], height, (0, 0))[0], *places)
        return scores, voters

    def _votes(self, queries: sparse.csr_array, rows: int, vote: Vote) -> Array:
        total, weight = self._sums(queries, rows, (1, 1), (1, 0) if vote.queries_weigh else (0, 1))
        return damped_mean(total, weight, np.float32(vote.damping)) + self._backend.to_device(
            vote.offsets
        )

    def _sums(self, queries: sparse.csr_array, rows: int, *powers: tuple[int, int]) -> list[Array]:
        """Return, for each ``(m, n)``, the sums of ``a**m * b**n``, padded to ``rows`` rows."""
        backend = self._backend
        blocks = cache(lambda power: backend.dense_transpose(_raised(queries, power), rows))
        return [backend.sparse_product(self._powers(n), blocks(m)).T for m, n in powers]
