"""The fused version, for scores that are in memory. It reads each about once, and sorts none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Mask
from recsys_accel.kernels.fused import Fused, Variant
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.arrays import Selection
from recsys_accel.kernels.selection.triton_search import (
    Ranking,
    rank_in_groups,
    search,
    store_bounds,
    trial_rules,
)

_STRIP = 1024  # Items in one program of the first stage.


class FusedSelection(Fused, Selection):
    """A group's bound is its best score."""

    title = "top-k of scores"

    def __call__(self, scores: Array, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        backend, items = self.backend, scores.shape[1]
        scores = backend.xp.ascontiguousarray(scores)

        def stages(some: slice, ranking: Ranking) -> None:
            source, tiles = (scores, some.start, items), ranking.users * -(-items // _STRIP)
            backend.launch(bound_scores, tiles, ranking, source, warps=4, strip=_STRIP)
            backend.launch(search_scores, ranking.users, ranking, source, warps=1)

        return rank_in_groups(backend, stages, items, k, excluded, allowed)

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        scores = np.random.default_rng(0).integers(-99, 99, (3, _STRIP + 70)).astype(np.float32)
        return Selection(backend)(backend.to_device(scores), 9, *trial_rules(*scores.shape))


@triton.jit
def _scores(source: tl.tuple, user: tl.tensor, items: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    scores, first_user, width = source
    return tl.load(scores + (first_user + user) * width + items, wanted, 0.0)


@triton.jit
def bound_scores(ranking: tl.tuple, source: tl.tuple, strip: tl.constexpr) -> None:
    """Read a strip of one user's scores in each program."""
    user = (tl.program_id(0) % ranking.users).to(tl.int64)
    first_item = tl.program_id(0) // ranking.users * strip
    items = first_item + tl.arange(0, strip)
    scores = _scores(source, user, items, items < source[2])
    store_bounds(ranking, user + tl.arange(0, 1), first_item, scores[None, :])


@triton.jit
def search_scores(ranking: tl.tuple, source: tl.tuple) -> None:
    """Write one user's list in each program."""
    search(ranking, tl.program_id(0).to(tl.int64), _scores, source)
