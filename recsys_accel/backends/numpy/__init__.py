"""The CPU backend: BLAS, and Numba for the loops that arrays cannot make fast."""

from recsys_accel.backends.numpy.backend import NumpyBackend


def open_backend(device: str | None, threads: int | None) -> NumpyBackend:
    """Open the backend on ``threads`` threads, by default one for each usable core."""
    return NumpyBackend(threads)
