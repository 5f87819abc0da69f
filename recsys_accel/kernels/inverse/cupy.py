"""The version on cuBLAS and cuSOLVER."""

from recsys_accel.backends.cupy.backend import CupyBackend
from recsys_accel.backends.types import Array
from recsys_accel.kernels.inverse.arrays import Inverse


class CublasInverse(Inverse):
    """Takes wide steps, and updates the whole matrix in place by one call."""

    backend: CupyBackend
    step = 1024

    def _inverse_root(self, block: Array) -> Array:
        xp, cupyx = self.backend.xp, self.backend.cupyx
        with cupyx.errstate(linalg="raise"):
            factor = xp.linalg.cholesky(block)
        identity = xp.eye(len(block), dtype=block.dtype, order="F")
        return cupyx.scipy.linalg.solve_triangular(factor, identity, lower=True, overwrite_b=True)

    def _subtract_outer(self, matrix: Array, half: Array) -> Array:
        # CuPy's wrapper transposes a `half` wrongly unless both are in C order.
        xp = self.backend.xp
        matrix, half = xp.ascontiguousarray(matrix), xp.ascontiguousarray(half)
        return xp.cublas.syrk("N", half, matrix, alpha=-1, beta=1, lower=True)
