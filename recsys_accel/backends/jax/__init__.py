"""JAX arrays, on CPUs or GPUs."""

import jax

from recsys_accel.backends.jax import hosts
from recsys_accel.backends.jax.backend import JaxBackend
from recsys_accel.backends.jax.mesh import MeshBackend
from recsys_accel.backends.jax.shapes import forget_old_programs
from recsys_accel.backends.team import ALONE
from recsys_accel.errors import BackendError, ClusterError


def open_backend(device: str | None, threads: int | None) -> JaxBackend:
    """Open the backend. ``threads`` programs run at once; XLA has threads of its own as well."""
    first = jax.local_devices(backend=device)[0]
    forget_old_programs(first)
    return JaxBackend(first, threads)


def open_mesh(device: str | None, count: int | str, threads: int) -> MeshBackend:
    """Open it on ``count`` of this process's devices, or on ``"all"``."""
    present = jax.local_devices(backend=device)
    if not isinstance(count, str) and count > len(present):
        virtual = f" For virtual ones, set JAX_NUM_CPU_DEVICES={count} before Python starts."
        raise BackendError(
            f"devices={count} was asked for, and JAX has {len(present)} here."
            + virtual * (present[0].platform == "cpu")
        )
    return MeshBackend(present if isinstance(count, str) else present[:count], ALONE, threads)


def open_hosts(
    device: str | None, coordinator: str, address: str, size: int, number: int, timeout: int
) -> MeshBackend:
    """Open it on all devices of ``size`` processes, before any other use of JAX."""
    hosts.join(coordinator, address, size, number, timeout)
    devices = jax.devices(device)
    team = hosts.Hosts(devices)
    counts = team.gather(len(jax.local_devices(backend=device)))
    if team.size < size or len(set(counts)) > 1:
        raise ClusterError("Every process needs the same number of devices, of one kind.")
    return MeshBackend(devices, team)
