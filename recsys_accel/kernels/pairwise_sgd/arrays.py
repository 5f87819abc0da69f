"""The definition: negatives without rejection, a triple's gradients, and steps in batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array
from recsys_accel.kernels.batches import batch_entries, batch_shape, random_bits
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.pairwise_sgd.problem import PairFigures, PairProblem
from recsys_accel.kernels.sparse_matrix import SparseMatrix


class PairArrays(NamedTuple):
    """A problem's arrays.

    The *pool* lists every item as often as its share. Without a user's seen items it is a few
    runs, which ``gaps`` and ``skipped`` describe, so one bisection finds any unseen slot.
    """

    users: Array
    """Of the preferences."""
    items: Array
    pool: Array
    starts: Array
    """For each user, and one more, where their seen items start in ``gaps``."""
    gaps: Array
    """For each seen item, the user's unseen slots before it."""
    skipped: Array
    """For each seen item, the user's seen slots up to its end."""
    unseen: Array
    """For each user, the number of unseen slots."""
    user_damping: Array
    item_damping: Array
    penalties: Array
    trainable: Array


class PairPlan(NamedTuple):
    """What a compiled program is specific to."""

    batch: int
    batches: int
    candidates: int
    bootstrap: bool
    bisections: int
    loss: Callable[[Array, Array, Array], Array] | None


class Deal(NamedTuple):
    """An epoch's random choices."""

    order: Array
    """Of the batches' numbers."""
    start: Array
    """By how many entries the runs of ``batch_entries`` are rotated."""
    seed: Array
    """For ``random_bits``."""


class PairwiseSGD(Kernel):
    """A ``PairProblem``, laid out on the device for many epochs."""

    def __init__(self, backend: Backend, problem: PairProblem, /) -> None:
        batches, batch = batch_shape(backend, problem.preferences.nnz)
        bisections = int(np.diff(problem.seen.indptr).max()).bit_length()
        self.backend, self._arrays = backend, _lay_out(backend, problem, batch)
        self._plan = PairPlan(
            batch, batches, problem.candidates, problem.bootstrap, bisections, problem.loss
        )

    def __call__(
        self, users: Array, items: Array, learning_rate: float, seed: int
    ) -> tuple[Array, Array, PairFigures]:
        """Take about as many steps as there are preferences, and return the two tables."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(self._plan.batches).astype(np.int32)
        deal = Deal(order, np.int32(rng.integers(len(self._arrays.users))), np.uint32(seed))
        (users, items), figures = self._epoch((users, items), deal, learning_rate)
        return users, items, PairFigures(*self.backend.to_host(figures).sum(axis=0, dtype=float))

    def _epoch(
        self, tables: tuple[Array, Array], deal: Deal, learning_rate: float
    ) -> tuple[tuple[Array, Array], Array]:
        """Return the tables, and rows of ``PairFigures`` to add up."""
        backend, arrays, plan, figures = self.backend, self._arrays, self._plan, []
        xp, of_batch = backend.xp, partial(gradients, backend.xp)
        for number in deal.order:
            draws = draw(xp, plan, len(arrays.users), deal, number)
            tables, sums = batch_step(
                xp, arrays, plan, tables, draws, learning_rate, of_batch, backend.add_at
            )
            figures.append(sums)
        return tables, xp.stack(figures)


def _lay_out(backend: Backend, problem: PairProblem, batch: int) -> PairArrays:
    liked = SparseMatrix.pattern(backend, problem.preferences)
    is_same = problem.seen is problem.preferences
    seen = liked if is_same else SparseMatrix.pattern(backend, problem.seen)
    shares, place = problem.shares.astype(np.int32), seen.backend

    # This sum may wrap, but its differences are right.
    running = place.xp.pad(seen.by_column(shares).cumsum(dtype=np.int32), (1, 0))
    starts, users = place.to_device(seen.indptr.astype(np.int32)), liked.rows()
    before = running[starts]
    skipped = running[1:] - before[users if is_same else seen.rows()]

    def damping(rate_of_hits: Any) -> Any:
        # A batch adds up its steps, which would carry a popular row far past its minimum.
        return (1 / np.maximum(1, rate_of_hits * batch * problem.learning_rate)).astype(np.float32)

    arrays = PairArrays(
        users=users,
        items=liked.indices,
        pool=np.repeat(np.arange(len(shares), dtype=np.int32), shares),
        starts=starts,
        gaps=seen.by_column(shares.cumsum(dtype=np.int32)) - skipped,
        skipped=skipped,
        unseen=int(shares.sum()) - (before[1:] - before[:-1]),
        user_damping=damping(liked.row_counts() / liked.nnz),
        item_damping=damping(2 * liked.column_counts() / liked.nnz),
        penalties=np.array(problem.penalties, np.float32),
        trainable=backend.table(problem.trainable[None])[0],
    )
    return PairArrays(*map(backend.to_device, arrays))


def draw(xp: Any, plan: PairPlan, count: int, deal: Deal, number: Array) -> tuple[Array, Array]:
    """Return a batch's entries among ``count`` preferences, and 31-bit lots for their negatives."""
    lanes = xp.arange(plan.batch, dtype=np.uint32)
    steps = random_bits(lanes + number.astype(np.uint32) * np.uint32(plan.batch), deal.seed)
    if plan.bootstrap:
        entries = (steps % count).astype(np.int32)
    else:
        shifts = (random_bits(~lanes, deal.seed) % plan.batches).astype(np.int32)
        entries = batch_entries(xp, number, plan.batches, shifts)
    lots = random_bits(xp.arange(plan.candidates, dtype=np.uint32), steps[:, None])
    return (entries - deal.start) % count, (lots >> 1).astype(np.int32)


def draw_negatives(
    xp: Any, arrays: PairArrays, bisections: int, users: Array, lots: Array
) -> Array:
    """Turn random 31-bit ``lots``, ``(..., candidates)``, into items unseen by ``(...)`` users."""
    first, stop = arrays.starts[users][..., None], arrays.starts[users + 1][..., None]
    slot = lots % xp.maximum(arrays.unseen[users], 1)[..., None]
    passed = xp.zeros_like(slot) + first  # Ends at the first seen item after the slot.
    for bit in reversed(range(bisections)):
        further = xp.minimum(passed + (1 << bit), stop)
        passed = xp.where(arrays.gaps[further - 1] <= slot, further, passed)
    slot = slot + xp.where(passed > first, arrays.skipped[passed - 1], 0)
    return arrays.pool[xp.minimum(slot, len(arrays.pool) - 1)]


def gradients(
    xp: Any, user: Array, liked: Array, other: Array, penalties: Array
) -> tuple[Array, Array, Array, Array]:
    """Return a triple's loss, and its objective's gradient for each ``(..., factors)`` vector."""
    margin = (user * (liked - other)).sum(axis=-1, keepdims=True)
    loss = xp.logaddexp(0, -margin)
    sigmoid = -xp.expm1(-loss)  # Of minus the margin, without overflow.
    return (
        loss[..., 0],
        penalties[0] * user - sigmoid * (liked - other),
        penalties[1] * liked - sigmoid * user,
        penalties[2] * other + sigmoid * user,
    )


def batch_step(
    xp: Any,
    arrays: PairArrays,
    plan: PairPlan,
    tables: tuple[Array, Array],
    draws: tuple[Array, Array],
    learning_rate: Array,
    batched_gradients: Callable[..., tuple[Array, Array, Array, Array]],
    add_at: Callable[[Array, Array, Array], Array],
) -> tuple[tuple[Array, Array], Array]:
    """Step on the drawn preferences and lots. Return the tables and the batch's ``PairFigures``."""
    (users, items), (entries, lots) = tables, draws
    rows, liked = arrays.users[entries], arrays.items[entries]
    drawn = draw_negatives(xp, arrays, plan.bisections, rows, lots)
    user, liked_vector = users[rows], items[liked]
    scores = (items[drawn] * user[:, None]).sum(axis=-1)
    other = xp.take_along_axis(drawn, scores.argmax(axis=1)[:, None], 1)[:, 0]
    loss, for_user, for_liked, for_other = batched_gradients(
        user, liked_vector, items[other], arrays.penalties
    )

    valid = (arrays.unseen[rows] > 0).astype(np.float32)
    step = -learning_rate * valid
    users = add_at(
        users, rows, (step * arrays.user_damping[rows])[:, None] * for_user * arrays.trainable
    )
    # One update, because between two XLA copies the whole table, to read its old rows.
    both, slopes = xp.stack([liked, other]), xp.stack([for_liked, for_other])
    items = add_at(items, both, (step * arrays.item_damping[both])[..., None] * slopes)
    ordered = (user * liked_vector).sum(axis=-1) > scores[:, 0]
    return (users, items), xp.stack([valid, valid * loss, valid * ordered]).sum(axis=1)
