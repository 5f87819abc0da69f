"""The definition, from matrix products.

Each step eliminates one block of rows and columns from all the others (the sweep operator). On
one triangle this takes ``n**3`` operations, as Cholesky's method does, and its updates are those
of that method. It hands LAPACK only small blocks: CuPy has no ``potri``, and OpenBLAS's threaded
``potrf`` crashes on large matrices.
"""

import math
from collections.abc import Callable

from recsys_accel.backends.spans import lower_tiles, spans
from recsys_accel.backends.types import Array
from recsys_accel.kernels.kernel import Kernel


class Inverse(Kernel):
    """Block sweeps over the lower half of a matrix."""

    step = 256
    """Rows swept at once. The work beside the main products grows with it."""

    def __call__(self, matrix: Array, advance: Callable[[int], object]) -> Array:
        """Invert a positive definite matrix in its own memory, from its lower half.

        ``advance`` hears of rows as they are finished. Raises NumPy's ``LinAlgError`` if rounding
        has left the matrix indefinite.
        """
        backend, xp, product = self.backend, self.backend.xp, self.backend.product
        for pivot in spans(len(matrix), self.step):
            root = self._inverse_root(matrix[pivot, pivot])
            half = product(self._columns(matrix, pivot), root.T)
            matrix = self._subtract_outer(matrix, half)
            swept = backend.put(product(half, root), pivot.start, 0, -product(root.T, root))
            matrix = self._put_columns(matrix, pivot.start, swept)
            advance(pivot.stop - pivot.start)

        for rows, columns in lower_tiles(len(matrix), self._tile()):
            block = -matrix[rows, columns]  # The sweeps leave minus the inverse.
            if rows == columns:
                block = xp.where(xp.tri(len(block), dtype=bool), block, block.T)
            else:
                matrix = backend.put(matrix, columns.start, rows.start, block.T)
            matrix = backend.put(matrix, rows.start, columns.start, block)
        return matrix

    def _tile(self) -> int:
        """Return the side of a square that is worked on at once."""
        return math.isqrt(self.backend.block_scores) // 2

    def _inverse_root(self, block: Array) -> Array:
        """Return the inverse of the Cholesky factor of a block, from its lower half."""
        linalg = self.backend.xp.linalg
        return linalg.inv(linalg.cholesky(block))

    def _subtract_outer(self, matrix: Array, half: Array) -> Array:
        """Take ``half @ half.T`` from the lower half of the matrix."""
        backend = self.backend
        for rows, columns in lower_tiles(len(matrix), self._tile()):
            block = matrix[rows, columns] - backend.inner_products(half[rows], half[columns])
            matrix = backend.put(matrix, rows.start, columns.start, block)
        return matrix

    def _columns(self, matrix: Array, some: slice) -> Array:
        """Return whole columns from the lower half, but for their diagonal tile."""
        above, below = matrix[some, : some.start].T, matrix[some.start :, some]
        return self.backend.xp.concatenate([above, below])

    def _put_columns(self, matrix: Array, first: int, columns: Array) -> Array:
        """Write such columns, from ``first`` on, to the lower half."""
        matrix = self.backend.put(matrix, first, 0, columns[:first].T)
        return self.backend.put(matrix, first, first, columns[first:])
