"""The definition."""

import numpy as np

from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.kernels.kernel import Kernel


class PairProducts(Kernel):
    """Gathers a batch of pairs at a time."""

    def __call__(self, left: Array, right: Array, rows: Integers, columns: Integers) -> Floats:
        """Return ``left[rows[n]] @ right[columns[n]]``, for each ``n``, on the host."""
        backend, products = self.backend, np.empty(len(rows), np.float32)
        left, right = backend.to_device(left), backend.to_device(right)
        for some in spans(len(rows), backend.batch_floats // (3 * left.shape[1]) + 1):
            terms = left[backend.to_device(rows[some])] * right[backend.to_device(columns[some])]
            products[some] = backend.to_host(terms.sum(axis=1))
        return products
