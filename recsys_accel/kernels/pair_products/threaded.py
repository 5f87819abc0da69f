"""The CPU's version."""

import numpy as np

from recsys_accel.backends.spans import spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats, Integers
from recsys_accel.kernels.pair_products.arrays import PairProducts


class ThreadedPairProducts(PairProducts):
    """Gives the threads batches that stay in the cache."""

    def __call__(self, left: Floats, right: Floats, rows: Integers, columns: Integers) -> Floats:
        products = np.empty(len(rows), np.float32)

        def multiply(some: slice) -> None:
            sides = left.take(rows[some], 0), right.take(columns[some], 0)
            np.einsum("nk,nk->n", *sides, out=products[some])

        blocks = spans(len(rows), max(1, self.backend.batch_floats // left.shape[1]))
        run_tasks(multiply, blocks, self.backend.threads if len(blocks) > 4 else 1)
        return products
