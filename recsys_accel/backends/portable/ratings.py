"""Array code for a ``RatingProblem``: a rating's gradients, and a step on a batch of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends.portable.batches import batch_size
from recsys_accel.backends.problems import Array, Pulls, RatingProblem, RatingState


class RatingBatches(NamedTuple):
    """Ratings in a random order. Each array starts with ``(batches, batch)``."""

    users: Array
    items: Array
    targets: Array
    weights: Array
    features: Array
    """With the user's and the item's own entries first."""
    coefficients: Array
    present: Array
    """1 for a rating, 0 for the padding of the last batch."""


class RatingRules(NamedTuple):
    """For each user, item and bias: its penalty, and its multiple of the learning rate."""

    penalties: RatingState
    gains: RatingState


def plan_ratings(problem: RatingProblem, largest_batch: int) -> tuple[RatingBatches, RatingRules]:
    """Lay a problem out on the host."""
    count, (users, items) = problem.targets.nnz, problem.targets.tocoo().coords
    batch = batch_size(count, largest_batch)
    order = np.resize(np.random.default_rng(0).permutation(count), (-(-count // batch), batch))
    features = np.column_stack([users, items + problem.targets.shape[0], problem.features])
    coefficients = np.pad(problem.coefficients, [(0, 0), (2, 0)], constant_values=1)
    users, items, features = (one.astype(np.int32) for one in (users, items, features))
    arrays = (users, items, problem.targets.data, problem.weights, features, coefficients)
    present = (np.arange(order.size) < count).astype(np.float32).reshape(order.shape)

    def gains(rows: Any, weights: Any, penalties: Any, own: Any) -> Any:
        # A batch adds up its steps, which would carry a popular row far past its minimum.
        hits = np.bincount(rows.ravel(), minlength=len(penalties)) * batch / count
        mass = np.bincount(rows.ravel(), weights.ravel(), len(penalties)) * batch / count
        reach = problem.learning_rate * own * (4 * mass + 2 * penalties * hits)
        return (own / np.maximum(1, np.minimum(reach, hits))).astype(np.float32)

    penalties = RatingState(problem.user_penalties, problem.item_penalties, problem.bias_penalties)
    return RatingBatches._make([*(one[order] for one in arrays), present]), RatingRules(
        penalties,
        RatingState(
            gains(users, problem.weights, penalties.users, 1),
            gains(items, problem.weights, penalties.items, 1),
            gains(
                features,
                problem.weights[:, None] * coefficients**2,
                penalties.biases,
                problem.bias_gains,
            ),
        ),
    )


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
    scatter_add: Callable[[Array, Array, Array], Array],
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
        changed.append(scatter_add(array, rows, step * gain.reshape(len(rows), -1) * slope))
    return RatingState(*changed), (errors * batch.present).sum()
