"""The CPU's version."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.numpy.blas import subtract_product
from recsys_accel.backends.spans import lower_tiles
from recsys_accel.backends.threads import run_tasks
from recsys_accel.kernels.inverse.arrays import Inverse

_TILES = (512, 2048)  # The least and the most rows in one task.


class ThreadedInverse(Inverse):
    """Updates tiles in place, each on one thread."""

    def _tile(self) -> int:
        return self.step  # It is mirrored within the cache.

    def _subtract_outer(self, matrix: NDArray[Any], half: NDArray[Any]) -> NDArray[Any]:
        def update(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            subtract_product(matrix[tile], half[rows], None if rows == columns else half[columns])

        side = int(np.clip(len(matrix) // 512 * 64, *_TILES))
        run_tasks(update, lower_tiles(len(matrix), side), self.backend.threads)
        return matrix
