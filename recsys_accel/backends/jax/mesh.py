"""Several devices, of one process or of many. Each holds every table whole."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import DTypeLike, NDArray

from recsys_accel.backends.device import Backend
from recsys_accel.backends.jax.backend import JaxBackend
from recsys_accel.backends.team import Team
from recsys_accel.backends.types import Array, Floats

SHARED, WHOLE = PartitionSpec("rows"), PartitionSpec()


class MeshBackend(JaxBackend):
    """JAX arrays on every one of ``devices``, of which each member of ``team`` has as many."""

    versions = ("mesh", "jax")

    def __init__(self, devices: Sequence[Any], team: Team, threads: int | None = None) -> None:
        self.own_devices = [one for one in devices if one.process_index == jax.process_index()]
        super().__init__(self.own_devices[0], threads)
        self.mesh = Mesh(np.array(sorted(devices, key=lambda one: one.process_index)), ("rows",))
        self.team = team

    def describe(self) -> str:
        return f"{super().describe()} x {self.mesh.size}"

    @property
    def preparing(self) -> Backend:
        return self.host  # A device need not have room for more than its share of the log.

    def for_serving(self) -> Backend:
        return JaxBackend(self._device, self.threads)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.to_device(np.zeros(shape, dtype))

    def to_device(self, array: NDArray[Any] | Array) -> Array:
        if isinstance(array, jax.Array):
            return array
        sharding = NamedSharding(self.mesh, WHOLE)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def rotate(self, table: Array, basis: Floats) -> Array:
        # Two hosts' LAPACKs may give an eigenvector opposite signs, and the tables would part.
        return super().rotate(table, self.team.array_of(0, basis))
