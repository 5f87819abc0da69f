"""An epoch as one program: a scan over the batches, and ``vmap`` over each one's ratings."""

from functools import partial

import jax

from recsys_accel.backends.jax.backend import add_at
from recsys_accel.backends.types import Array, Integers
from recsys_accel.kernels.rating_sgd.arrays import (
    RatingBatches,
    RatingRules,
    RatingSGD,
    batch_step,
    gradients,
)
from recsys_accel.kernels.rating_sgd.problem import Pulls, RatingState


class JaxRatingSGD(RatingSGD):
    """Steps in the memory of the state."""

    def _epoch(
        self, state: RatingState, pulls: Pulls, learning_rate: float, order: Integers
    ) -> tuple[RatingState, Array]:
        state, errors = epoch(self._batches, self._rules, state, pulls, learning_rate, order)
        return state, errors


@partial(jax.jit, donate_argnames="state")
def epoch(
    batches: RatingBatches,
    rules: RatingRules,
    state: RatingState,
    pulls: Pulls,
    learning_rate: float,
    order: Array,
) -> tuple[RatingState, Array]:
    """Return the state, and each batch's errors."""

    def step(state: RatingState, number: Array) -> tuple[RatingState, Array]:
        batch = RatingBatches(*(array[number] for array in batches))
        return batch_step(batch, rules, state, pulls, learning_rate, jax.vmap(gradients), add_at)

    return jax.lax.scan(step, state, order)
