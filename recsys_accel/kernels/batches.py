"""The batches of stochastic gradient descent on arrays."""

from typing import Any

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array

MIXERS = (0x21F0AAAD, 0x735A2D97)


def batch_shape(backend: Backend, count: int) -> tuple[int, int]:
    """Return how many batches ``count`` entries make, and their size. An epoch gets many steps."""
    batch = max(1, min(backend.largest_batch, count // backend.fewest_batches))
    return -(-count // batch), batch


def batch_entries(xp: Any, number: Array, batches: int, shifts: Array) -> Array:
    """Return the entries of batch ``number``: one from each run of ``batches`` entries in a row.

    Each run deals its entries to the batches in turn, from a random shift of its own. So a batch
    is a stratified sample, and nothing has to be shuffled. The last runs may pass the end.
    """
    return xp.arange(len(shifts), dtype=np.int32) * batches + (number + shifts) % batches


def random_bits(counters: Array, seed: Array) -> Array:
    """Turn each uint32 counter into 32 random bits. Every device gets the same from one seed."""
    return _mixed(_mixed(counters) + seed)


def _mixed(bits: Array) -> Array:
    """Apply a permutation of uint32 under which one changed bit changes about half of them."""
    bits = (bits ^ (bits >> 16)) * MIXERS[0]
    bits = (bits ^ (bits >> 15)) * MIXERS[1]
    return bits ^ (bits >> 15)
