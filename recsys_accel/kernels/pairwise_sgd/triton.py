"""The fused version, which draws the array version's very triples, and steps on them at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array
from recsys_accel.kernels.fused import Fused, Variant
from recsys_accel.kernels.pairwise_sgd.arrays import Deal, PairwiseSGD
from recsys_accel.kernels.pairwise_sgd.problem import PairProblem
from recsys_accel.kernels.triton_steps import (
    descend,
    in_wide_batches,
    launch_rounds,
    load_shared,
    places_of,
    random_bits,
)


class Sizes(NamedTuple):
    """A ``PairPlan``, and the number of preferences. None of it is compiled in."""

    preferences: np.uint32
    batches: np.uint32
    batch: np.uint32
    candidates: int
    bootstrap: bool


class FusedPairwiseSGD(Fused, PairwiseSGD):
    """Adds its steps to the tables by atomic operations."""

    title = "BPR"
    tolerance = 1e-2  # Steps that share a row see each other in another order.
    usual = (64,)

    def _epoch(
        self, tables: tuple[Array, Array], deal: Deal, learning_rate: float
    ) -> tuple[tuple[Array, Array], Array]:
        backend, plan = self.backend, self._plan
        users, items = map(backend.xp.ascontiguousarray, tables)
        counts = map(np.uint32, (len(self._arrays.users), plan.batches, plan.batch))
        figures = backend.zeros((1, 3), np.float64)
        launch_rounds(
            backend,
            step_on_triples,
            (plan.batches, plan.batch),
            users.shape[1],
            self._arrays,
            Sizes._make([*counts, int(plan.candidates), bool(plan.bootstrap)]),
            Deal(backend.to_device(deal.order), np.uint32(deal.start), deal.seed),
            (users, items),
            float(learning_rate),
            figures,
        )
        return (users, items), figures

    @classmethod
    def variant(cls, backend: Backend, /, *arguments: Any) -> Variant | None:
        (problem,) = arguments
        return None if problem.loss else (backend.table_width(len(problem.trainable)),)

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        # Each user has three negatives of their own, so the order of steps cannot change a choice.
        rng, factors, count = np.random.default_rng(0), variant[0] - 1, 160
        liked = np.pad(np.eye(10)[np.arange(count) % 10], [(0, 0), (0, 3 * count)])
        unseen = np.pad(np.eye(count).repeat(3, axis=1), [(0, 0), (10, 0)])
        problem = PairProblem(
            sparse.csr_array(liked),
            sparse.csr_array(1 - unseen),
            shares=np.arange(liked.shape[1]) % 3 + 1,
            candidates=2,
            bootstrap=False,
            penalties=(0.1, 0.2, 0.3),
            trainable=(np.arange(factors) > 0).astype(np.float32),
            learning_rate=3e-4,
        )
        starts = [
            rng.normal(0, factors**-0.5, (rows, factors)).astype("f4") for rows in liked.shape
        ]
        users, items = map(backend.table, starts)
        *tables, figures = PairwiseSGD(in_wide_batches(backend), problem)(users, items, 3e-4, 1)
        steps = [
            backend.to_host(new)[:, :factors] - old for new, old in zip(tables, starts, strict=True)
        ]
        return [steps[0], steps[1][:10], steps[1][10:], np.array(figures[:2])]


@triton.jit
def _draw_entries(sizes: tl.tuple, deal: tl.tuple, number: tl.tensor, lanes: tl.tensor) -> tl.tuple:
    """Return what ``draw`` does, but each step's bits in place of its lots."""
    bits = random_bits(lanes + number * sizes.batch, deal.seed)
    shifts = random_bits(lanes ^ 0xFFFFFFFF, deal.seed) % sizes.batches
    dealt = lanes * sizes.batches + (number + shifts) % sizes.batches
    entries = tl.where(sizes.bootstrap != 0, bits, dealt) % sizes.preferences
    return ((entries + (sizes.preferences - deal.start)) % sizes.preferences).to(tl.int32), bits


@triton.jit
def _draw_negative(
    arrays: tl.tuple, users: tl.tensor, valid: tl.tensor, lots: tl.tensor
) -> tl.tensor:
    """Return what ``draw_negatives`` does, for one lot of each user."""
    first, stop = tl.load(arrays.starts + users), tl.load(arrays.starts + users + 1)
    slot = lots % tl.maximum(tl.load(arrays.unseen + users), 1)
    passed, left = first, stop - first  # The first seen item after the slot is among those left.
    while tl.max(left, 0) > 0:
        half = left // 2
        is_before = tl.load(arrays.gaps + passed + half, left > 0, 0x7FFFFFFF) <= slot
        passed = tl.where(is_before, passed + half + 1, passed)
        left = tl.where(is_before, left - half - 1, half)
    slot += tl.load(arrays.skipped + passed - 1, passed > first, 0)
    return tl.load(arrays.pool + slot, valid, 0)


@triton.jit
def step_on_triples(
    arrays: tl.tuple,
    sizes: tl.tuple,
    deal: tl.tuple,
    tables: tl.tuple,
    learning_rate: tl.tensor,
    figures: tl.tensor,
    first_turn: tl.tensor,
    last_turn: tl.tensor,
    width: tl.constexpr,
    tile_lanes: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Do what ``batch_step`` does, for some lanes of some batches."""
    user_table, item_table = tables
    lanes = (tl.program_id(0) * tile_lanes + tl.arange(0, tile_lanes)).to(tl.uint32)
    columns = tl.arange(0, tile_columns)[None, :]
    trainable = tl.load(arrays.trainable + columns, columns < width, 0.0)
    triples, losses, ordered = (tl.zeros((tile_lanes,), tl.float32),) * 3
    for turn in range(first_turn, last_turn):
        entries, bits = _draw_entries(sizes, deal, tl.load(deal.order + turn).to(tl.uint32), lanes)
        users, liked = tl.load(arrays.users + entries), tl.load(arrays.items + entries)
        valid = (lanes < sizes.batch) & (tl.load(arrays.unseen + users) > 0)
        inside = valid[:, None] & (columns < width)
        user = load_shared(user_table + places_of(users, width, tile_columns), inside)
        positive = load_shared(item_table + places_of(liked, width, tile_columns), inside)
        liked_score = tl.sum(user * positive, 1)

        other, negative, highest = liked, positive, liked_score
        for candidate in range(sizes.candidates):
            lots = (random_bits(tl.cast(candidate, tl.uint32), bits) >> 1).to(tl.int32)
            drawn = _draw_negative(arrays, users, valid, lots)
            vector = load_shared(item_table + places_of(drawn, width, tile_columns), inside)
            score = tl.sum(user * vector, 1)
            ordered += tl.where(valid & (liked_score > score) & (candidate == 0), 1.0, 0.0)
            wins = (score > highest) | (candidate == 0)
            other, highest = tl.where(wins, drawn, other), tl.where(wins, score, highest)
            negative = tl.where(wins[:, None], vector, negative)

        margin = liked_score - highest
        loss = tl.maximum(-margin, 0.0) + tl.log(1 + tl.exp(-tl.abs(margin)))
        sigmoid = (1 / (1 + tl.exp(margin)))[:, None]
        triples += tl.where(valid, 1.0, 0.0)
        losses += tl.where(valid, loss, 0.0)

        for_user = tl.load(arrays.penalties) * user - sigmoid * (positive - negative)
        for_liked = tl.load(arrays.penalties + 1) * positive - sigmoid * user
        for_other = tl.load(arrays.penalties + 2) * negative + sigmoid * user
        steps = (learning_rate, inside)
        descend(user_table, arrays.user_damping, users, for_user * trainable, steps, width)
        descend(item_table, arrays.item_damping, liked, for_liked, steps, width)
        descend(item_table, arrays.item_damping, other, for_other, steps, width)

    tl.atomic_add(figures, tl.sum(triples, 0).to(tl.float64), sem="relaxed")
    tl.atomic_add(figures + 1, tl.sum(losses, 0).to(tl.float64), sem="relaxed")
    tl.atomic_add(figures + 2, tl.sum(ordered, 0).to(tl.float64), sem="relaxed")
