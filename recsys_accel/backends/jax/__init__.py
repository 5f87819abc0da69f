"""The portable kernels under ``jax.jit``, ``vmap`` and ``scan``, on a CPU or a GPU."""

import jax

from recsys_accel.backends.jax.backend import JaxBackend


def open_backend(device: str | None, threads: int | None) -> JaxBackend:
    """Open the backend. ``threads`` programs run at once; XLA has threads of its own as well."""
    return JaxBackend(jax.local_devices(backend=device)[0], threads)
