"""Keeping the number of JAX's programs, one for each shape, within bounds."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

MOST_PROGRAMS = 400
"""New ones that may be kept. Each holds about a megabyte, and some of the process's mappings."""

_uncleared: dict[Any, int] = {}


def pad(array: NDArray[Any], length: int, value: int = 0) -> NDArray[Any]:
    """Lengthen the first axis."""
    widths = [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=value)


def round_up(size: int, base: int) -> int:
    """Return the least power of ``base`` that reaches ``size``."""
    power = 1
    while power < size:
        power *= base
    return power


def forget_old_programs(device: Any) -> None:
    """Empty JAX's caches when they are full. Each data set's fit adds programs that none reuses."""
    client = device.client
    if len(client.live_executables()) > _uncleared.get(client, 0) + MOST_PROGRAMS:
        jax.clear_caches()
        _uncleared[client] = len(client.live_executables())  # The user's own may stay.
