"""The definition: a block of users' scores at a time."""

from typing import NamedTuple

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


class Denominator(NamedTuple):
    """Turns the product ``p`` of row ``r`` and column ``c`` into a similarity.

    That is ``p`` divided by::

        row_scale[r] * column_scale[c] + row_term[r] + column_term[c] - overlap * p
    """

    row_scale: Floats
    column_scale: Floats
    row_term: Floats
    column_term: Floats
    overlap: float


class WeightedTopK(Kernel):
    """A float32 matrix of weights, dense or sparse, laid out on the device."""

    def __init__(self, backend: Backend, weights: Array | sparse.csr_array, /) -> None:
        self.backend, self._shape = backend, weights.shape
        self._dense = None if sparse.issparse(weights) else backend.to_device(weights)
        if self._dense is None:
            self._transposed = SparseProduct(
                backend, SparseMatrix.of(backend, weights).transposed()
            )

    def __call__(
        self,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        denominator: Denominator | None = None,
    ) -> TopK:
        """Rank by the rows of ``queries @ weights``, under the rules of ``Selection``.

        With a ``denominator``, which needs sparse weights, rank the positive similarities only.
        """

        def score(some: slice, rows: int) -> Array:
            products = self._products(queries[some], rows)
            return (
                products if denominator is None else self._similarities(products, denominator, some)
            )

        return Selection(self.backend).in_blocks(score, max(self._shape), k, excluded, allowed)

    def pairs(self, queries: sparse.csr_array, rows: Integers, columns: Integers) -> Floats:
        """Return some entries of ``queries @ weights``. The ``rows`` ascend."""
        backend, scores = self.backend, np.empty(len(rows), np.float32)
        for some, height, pairs in pair_blocks(backend, queries.shape[0], max(self._shape), rows):
            block = self._products(queries[some], height)
            scores[pairs] = backend.entries(block, rows[pairs] - some.start, columns[pairs])
        return scores

    def _products(self, queries: sparse.csr_array, rows: int) -> Array:
        block = padded_block(self.backend, queries, rows)
        if self._dense is None:
            return self._transposed(block.dense_transpose()).T
        return block(self._dense)

    def _similarities(self, products: Array, by: Denominator, some: slice) -> Array:
        xp, to_device = self.backend.xp, self.backend.to_device
        scale, term = (
            to_device(np.pad(one[some], (0, len(products) - len(one[some])))[:, None])
            for one in (by.row_scale, by.row_term)
        )
        below = scale * to_device(by.column_scale) + term + to_device(by.column_term)
        below = xp.maximum(below - by.overlap * products, 1e-30)
        return xp.where(products > 0, products / below, np.float32(-np.inf))
