"""The definition: a rating's gradients, and steps in batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.kernels.batches import batch_entries, batch_shape
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.rating_sgd.problem import Pulls, RatingProblem, RatingState


class RatingBatches(NamedTuple):
    """Ratings in random batches. Each array starts with ``(batches, batch)``."""

    users: Array
    items: Array
    targets: Array
    weights: Array
    features: Array
    """With the user's and the item's own entries first."""
    coefficients: Array
    present: Array
    """1 for a rating, 0 for padding."""


class RatingRules(NamedTuple):
    """For each user, item and bias: its penalty, and its multiple of the learning rate."""

    penalties: RatingState
    gains: RatingState


class RatingSGD(Kernel):
    """A ``RatingProblem`` with this many factors, laid out on the device for many epochs."""

    def __init__(self, backend: Backend, problem: RatingProblem, factors: int, /) -> None:
        self.backend, self._batches = backend, _dealt(backend, problem)
        rules = _rules(problem, self._batches.users.shape[1] / problem.targets.nnz)
        self._rules = RatingRules(*(RatingState(*map(backend.to_device, one)) for one in rules))

    def __call__(
        self, state: RatingState, pulls: Pulls, learning_rate: float, seed: int
    ) -> tuple[RatingState, float]:
        """Step once on each rating. Also return the sum of weighted squared errors before steps."""
        order = np.random.default_rng(seed).permutation(len(self._batches.users)).astype(np.int32)
        state, errors = self._epoch(state, pulls, learning_rate, order)
        return state, float(self.backend.to_host(errors).sum(dtype=np.float64))

    def _epoch(
        self, state: RatingState, pulls: Pulls, learning_rate: float, order: Integers
    ) -> tuple[RatingState, Array]:
        """Step on the batches in this order. Return the state, and errors to add up."""
        errors = []
        for number in order.tolist():
            batch = RatingBatches(*(array[number] for array in self._batches))
            state, error = batch_step(
                batch, self._rules, state, pulls, learning_rate, gradients, self.backend.add_at
            )
            errors.append(error)
        return state, self.backend.xp.stack(errors)


def _dealt(backend: Backend, problem: RatingProblem) -> RatingBatches:
    """Deal the ratings to batches, on the device, which is far faster than the host can."""
    xp, targets, count = backend.xp, problem.targets, problem.targets.nnz
    batches, batch = batch_shape(backend, count)
    shifts = backend.to_device(np.random.default_rng(0).integers(batches, size=batch, dtype="i4"))
    order = batch_entries(xp, xp.arange(batches, dtype=np.int32)[:, None], batches, shifts)
    present, order = (order < count).astype(np.float32), order % count

    def dealt(array: Array, kind: type) -> Array:
        return backend.to_device(array.astype(kind, copy=False))[order]

    users, items = dealt(targets.rows(), np.int32), dealt(targets.indices, np.int32)
    features = xp.stack([users, items + targets.shape[0]], axis=-1)
    coefficients = xp.ones_like(features, dtype=np.float32)
    if problem.features.shape[1]:
        features = xp.concatenate([features, dealt(problem.features, np.int32)], axis=-1)
        coefficients = xp.concatenate(
            [coefficients, dealt(problem.coefficients, np.float32)], axis=-1
        )
    values, weights = (dealt(one, np.float32) for one in (targets.data, problem.weights))
    return RatingBatches(users, items, values, weights, features, coefficients, present)


def _rules(problem: RatingProblem, share: float) -> RatingRules:
    """Return the rules, on the host, for batches that each hold this share of the ratings."""

    def gains(loads: Any, penalties: Any, own: Any) -> Any:
        # A batch adds up its steps, which would carry a popular row far past its minimum.
        hits, mass = share * loads
        reach = problem.learning_rate * own * (4 * mass + 2 * penalties * hits)
        return (own / np.maximum(1, np.minimum(reach, hits))).astype(np.float32)

    # A load is a row's number of ratings, and their weight.
    weights, totals = problem.targets.with_values(problem.weights), problem.targets.backend.totals
    users = np.stack([weights.row_counts(), weights.row_sums()])
    items = np.stack([weights.column_counts(), weights.column_sums()])
    size = len(problem.bias_penalties)
    biases = np.pad(np.hstack([users, items]), [(0, 0), (0, size - sum(weights.shape))])
    if problem.features.shape[1]:
        squares = problem.weights[:, None] * problem.coefficients**2
        biases += np.stack([totals(problem.features, one, size) for one in (1.0, squares)])

    penalties = RatingState(problem.user_penalties, problem.item_penalties, problem.bias_penalties)
    own = (1, 1, problem.bias_gains)
    return RatingRules(penalties, RatingState(*map(gains, (users, items, biases), penalties, own)))


def gradients(
    rating: RatingBatches, values: RatingState, penalties: RatingState
) -> tuple[Array, RatingState]:
    """Return one rating's weighted squared error, and the gradients of the ``values`` it uses.

    Any leading axes are a batch.
    """
    user, item, biases = values
    error = (
        rating.targets - (user * item).sum(axis=-1) - (rating.coefficients * biases).sum(axis=-1)
    )
    pull = (rating.weights * error)[..., None]
    return pull[..., 0] * error, RatingState(
        penalties.users[..., None] * user - pull * item,
        penalties.items[..., None] * item - pull * user,
        penalties.biases * biases - pull * rating.coefficients,
    )


def batch_step(
    batch: RatingBatches,
    rules: RatingRules,
    state: RatingState,
    pulls: Pulls,
    learning_rate: Array,
    batched_gradients: Callable[..., tuple[Array, RatingState]],
    add_at: Callable[[Array, Array, Array], Array],
) -> tuple[RatingState, Array]:
    """Step on one batch. Return the state, and the sum of the weighted squared errors."""
    places = RatingState(batch.users, batch.items, batch.features)
    values, penalties, gains = (
        RatingState(*(array[rows] for array, rows in zip(arrays, places, strict=True)))
        for arrays in (state, rules.penalties, rules.gains)
    )
    errors, slopes = batched_gradients(batch, values, penalties)
    step, changed = -learning_rate * batch.present[:, None], []
    for array, rows, slope, gain, pull in zip(
        state, places, slopes, gains, (*pulls, None), strict=True
    ):
        slope = slope if pull is None else slope - pull[rows]
        changed.append(add_at(array, rows, step * gain.reshape(len(rows), -1) * slope))
    return RatingState(*changed), (errors * batch.present).sum()
