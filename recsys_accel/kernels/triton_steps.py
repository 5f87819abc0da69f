"""What the fused kernels of stochastic gradient descent share.

Each place in a batch is a *lane*, which takes its step of every batch in turn, without waiting for
the others. So no more steps are in flight than a batch has, which is what the damping allows for.
"""

from copy import copy
from typing import Any

import triton
import triton.language as tl

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.kernels import batches
from recsys_accel.kernels.fused import tile_shape

_ROUNDS = 8  # Launches in an epoch. Within one, lanes that the card has no room for run later.
_FIRST_MIXER, _SECOND_MIXER = map(tl.constexpr, batches.MIXERS)


def in_wide_batches(backend: Backend) -> Backend:
    """Return a backend on which a trial's few steps fill the lanes of several programs."""
    backend = copy(backend)
    backend.fewest_batches = 2
    return backend


def launch_rounds(
    backend: Any, kernel: Any, shape: tuple[int, int], width: int, *arguments: Any, **constants: int
) -> None:
    """Run an epoch of ``(batches, batch)`` steps. A launch also gets its first and last turn."""
    count, batch = shape
    lanes, columns, warps = tile_shape(width, warps=1, floats_a_thread=16)
    constants |= {"width": width, "tile_lanes": lanes, "tile_columns": columns}
    for turns in spans(count, -(-count // _ROUNDS)):
        backend.launch(
            kernel,
            -(-batch // lanes),
            *arguments,
            turns.start,
            turns.stop,
            warps=warps,
            **constants,
        )


@triton.jit
def places_of(rows: tl.tensor, width: tl.constexpr, tile_columns: tl.constexpr) -> tl.tensor:
    """Return where some rows of a table are."""
    return rows.to(tl.int64)[:, None] * width + tl.arange(0, tile_columns)[None, :]


@triton.jit
def load_shared(places: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """Read what other lanes change. A multiprocessor's own cache would keep old values."""
    return tl.load(places, wanted, 0.0, cache_modifier=".cg")


@triton.jit
def descend(
    table: tl.tensor,
    gains: tl.tensor,
    rows: tl.tensor,
    slopes: tl.tensor,
    how: tl.tuple,
    width: tl.constexpr,
) -> None:
    """Step against the gradients of some rows. ``how`` has the learning rate and the mask."""
    learning_rate, inside = how
    steps = (-learning_rate * tl.load(gains + rows))[:, None] * slopes
    tl.atomic_add(table + places_of(rows, width, slopes.shape[1]), steps, inside, sem="relaxed")


@triton.jit
def random_bits(counters: tl.tensor, seed: tl.tensor) -> tl.tensor:
    """Return what ``batches.random_bits`` does."""
    return _mixed(_mixed(counters) + seed)


@triton.jit
def _mixed(bits: tl.tensor) -> tl.tensor:
    bits = (bits ^ (bits >> 16)) * _FIRST_MIXER
    bits = (bits ^ (bits >> 15)) * _SECOND_MIXER
    return bits ^ (bits >> 15)
