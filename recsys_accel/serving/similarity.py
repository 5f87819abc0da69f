"""Finding the rows of a sparse matrix that are most like a given row."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Mask
from recsys_accel.kernels.lists import NOTHING, Lists, TopK
from recsys_accel.kernels.overlaps import Overlaps
from recsys_accel.kernels.weighted_top_k import Denominator, WeightedTopK
from recsys_accel.matrices import with_values
from recsys_accel.serving.scorers import sparse_of

_ROUNDING = 1e-6
_K1, _B = 1.2, 0.75  # BM25's usual saturation, and its weight of a row's length.


class Likeness(NamedTuple):
    """How rows are compared, under the names of the kNNs' settings."""

    neighbors: int
    similarity: str
    shrinkage: float
    normalize: bool
    signed: bool
    """Whether rows have negative entries, so that a product of 0 can be left a rounding error."""


class Space:
    """Rows, among which the nearest to any other row can be found. They come as CSR or CSC."""

    def __init__(self, likeness: Likeness, given: Any, backend: Backend) -> None:
        self._likeness, rows = likeness, given.tocsr()
        if likeness.similarity == "bm25":
            counts = np.bincount(rows.indices, minlength=rows.shape[1])
            rarity = np.log1p((rows.shape[0] - counts + 0.5) / (counts + 0.5))
            # Weights of about 1 keep `shrinkage` in the units that it has for the cosine.
            self._rarity = rarity / np.average(rarity, weights=counts)
            self._mean_length = rows.sum(dtype=np.float64) / rows.shape[0]
        self.rows = self.weigh(rows)
        self._squares = _squared_norms(self.rows)
        columns = (given if self.rows is rows else self.rows).T.tocsr()
        kernel = Overlaps if likeness.similarity == "pearson" else WeightedTopK
        self._columns = kernel(backend, columns)

    def weigh(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Return rows as the similarity compares them."""
        if self._likeness.similarity != "bm25":
            return rows
        damping = _K1 * (1 - _B + _B * rows.sum(axis=1) / self._mean_length)
        damping = np.repeat(damping, np.diff(rows.indptr))
        # The norms already allow for a row's length, so here a single event always weighs 1.
        values = (1 + damping) * rows.data / (rows.data + damping)
        values = (values * self._rarity[rows.indices]).astype(np.float32)
        return with_values(rows, values)

    def nearest(self, rows: sparse.csr_array, first: int | None) -> sparse.csr_array:
        """Return weighed rows' similarities to their neighbours.

        If they are the space's own, from row ``first`` on, none is its own neighbour.
        """
        places, size = np.arange(rows.shape[0]), len(self._squares)
        own = Lists(places, places + (first is not None), places + (first or 0))
        best = self.best(rows, min(int(self._likeness.neighbors), size), own, None)
        if self._likeness.normalize:
            totals = best.scores.clip(0).sum(axis=1, keepdims=True)
            np.divide(best.scores, totals, out=best.scores, where=totals > 0)
        return sparse_of(best, size)

    def best(self, rows: sparse.csr_array, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        """Return weighed rows' positive similarities, under the rules of ``Selection``."""
        best = self._rank(rows, k, excluded, allowed)
        if self._likeness.signed:
            best.items[best.scores < _ROUNDING] = NOTHING
        return best

    def _rank(self, rows: sparse.csr_array, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        similarity, shrinkage = self._likeness.similarity, np.float32(self._likeness.shrinkage)
        if isinstance(self._columns, Overlaps):
            return self._columns.top_correlations(rows, k, excluded, allowed, float(shrinkage))
        squares, others = _squared_norms(rows), self._squares
        if similarity == "jaccard":
            by = Denominator(0 * squares, 0 * others, squares + shrinkage, others, 1.0)
        else:
            by = Denominator(
                np.sqrt(squares), np.sqrt(others), 0 * squares + shrinkage, 0 * others, 0.0
            )
        return self._columns(rows, k, excluded, allowed, by)


def _squared_norms(rows: sparse.csr_array) -> Any:
    return with_values(rows, rows.data**2).sum(axis=1)
