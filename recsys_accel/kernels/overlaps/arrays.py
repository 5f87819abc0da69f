"""The definition, by sparse products with dense blocks of queries."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Integers, Mask
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection import Selection
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct
from recsys_accel.kernels.sparse_product.queries import padded_block, pair_blocks
from recsys_accel.matrices import with_values

_TINY = np.float32(1e-30)


class Vote(NamedTuple):
    """Scores column ``c`` by ``offsets[c] + sum(a * b) / (damping + sum(weights))``."""

    queries_weigh: bool
    """Whether the positive weights are a query's entries ``a``, rather than the matrix's ``b``."""
    damping: float
    offsets: Floats


def correlation(product: Any, norms: Any, count: Any, shrinkage: Any) -> Any:
    """Return the shrunk correlation of ``count`` pairs, as arrays or as numbers."""
    others = count - np.float32(1)
    return product * others / (norms * (others + shrinkage) + _TINY)


def damped_mean(total: Any, weight: Any, damping: Any) -> Any:
    """Return the result of a ``Vote``, as arrays or as numbers. Without a voter it is 0."""
    return total / (weight + damping + _TINY)


class Overlaps(Kernel):
    """Sums over the places where a query's row has an entry ``a`` and a matrix's column one, ``b``.

    Both are sparse and float32, and a stored zero is an entry. Lists follow ``Selection``.
    """

    def __init__(self, backend: Backend, matrix: sparse.csr_array, /) -> None:
        self.backend, self._widest = backend, max(matrix.shape)
        turned = SparseMatrix.of(backend, matrix).transposed()
        self._powers = cache(
            lambda power: SparseProduct(backend, turned.with_values(turned.data**power))
        )

    def top_correlations(
        self,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        shrinkage: float,
    ) -> TopK:
        """Rank the columns whose correlation over their ``n`` shared places is positive.

        That is ``sum(a * b) / sqrt(sum(a**2) * sum(b**2)) * (n - 1) / (n - 1 + shrinkage)``.
        """
        xp = self.backend.xp

        def score(some: slice, rows: int) -> Array:
            product, left, right, count = self._sums(
                queries[some], rows, (1, 1), (2, 0), (0, 2), (0, 0)
            )
            found = correlation(product, xp.sqrt(left * right), count, np.float32(shrinkage))
            return xp.where(found > 0, found, np.float32(-np.inf))

        return Selection(self.backend).in_blocks(score, self._widest, k, excluded, allowed)

    def top_votes(
        self, queries: sparse.csr_array, vote: Vote, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        """Rank all columns by a vote."""

        def score(some: slice, rows: int) -> Array:
            return self._votes(queries[some], rows, vote)

        return Selection(self.backend).in_blocks(score, self._widest, k, excluded, allowed)

    def votes_at(
        self, queries: sparse.csr_array, vote: Vote, rows: Integers, columns: Integers
    ) -> tuple[Floats, Integers]:
        """Return the scores of pairs, whose ``rows`` ascend, and their numbers of shared places."""
        backend = self.backend
        scores, voters = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
        for some, height, pairs in pair_blocks(backend, queries.shape[0], self._widest, rows):
            places = rows[pairs] - some.start, columns[pairs]
            scores[pairs] = backend.entries(self._votes(queries[some], height, vote), *places)
            voters[pairs] = backend.entries(self._sums(queries[some], height, (0, 0))[0], *places)
        return scores, voters

    def _votes(self, queries: sparse.csr_array, rows: int, vote: Vote) -> Array:
        total, weight = self._sums(queries, rows, (1, 1), (1, 0) if vote.queries_weigh else (0, 1))
        offsets = self.backend.to_device(vote.offsets)
        return damped_mean(total, weight, np.float32(vote.damping)) + offsets

    def _sums(self, queries: sparse.csr_array, rows: int, *powers: tuple[int, int]) -> list[Array]:
        """Return, for each ``(m, n)``, the sums of ``a**m * b**n``, padded to ``rows`` rows."""

        @cache
        def block(power: int) -> Array:
            raised = with_values(queries, queries.data**power)
            return padded_block(self.backend, raised, rows).dense_transpose()

        return [self._powers(n)(block(m)).T for m, n in powers]
