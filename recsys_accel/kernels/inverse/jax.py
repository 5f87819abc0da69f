"""The version whose steps share their programs."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from recsys_accel.backends.types import Array
from recsys_accel.kernels.inverse.arrays import Inverse


class JaxInverse(Inverse):
    """Slices that end at the diagonal would be new shapes, and new programs, at every step."""

    def _inverse_root(self, block: Array) -> Array:
        factor = jnp.linalg.cholesky(block, symmetrize_input=False)
        if not jnp.isfinite(factor).all():
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return jnp.linalg.inv(factor)

    def _columns(self, matrix: Array, some: slice) -> Array:
        return symmetric_columns(matrix, some.start, some.stop - some.start)

    def _put_columns(self, matrix: Array, first: int, columns: Array) -> Array:
        put = self.backend.put
        return put(put(matrix, first, 0, columns.T), 0, first, columns)


@partial(jax.jit, static_argnames="count")
def symmetric_columns(matrix: Array, first: int, count: int) -> Array:
    """Return columns of a symmetric matrix. Above row ``first`` they are read from its rows."""
    rows, columns = (jax.lax.dynamic_slice_in_dim(matrix, first, count, axis) for axis in (0, 1))
    return jnp.where(jnp.arange(len(matrix))[:, None] < first, rows.T, columns)
