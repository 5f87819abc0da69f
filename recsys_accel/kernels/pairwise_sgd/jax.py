"""An epoch as one program: a scan over the batches, and ``vmap`` over each one's triples."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from recsys_accel.backends.jax.backend import add_at
from recsys_accel.backends.types import Array
from recsys_accel.kernels.pairwise_sgd.arrays import (
    Deal,
    PairArrays,
    PairPlan,
    PairwiseSGD,
    batch_step,
    draw,
    gradients,
)

Tables = tuple[Array, Array]


class JaxPairwiseSGD(PairwiseSGD):
    """The only version that takes a loss of the user's own."""

    def _epoch(self, tables: Tables, deal: Deal, learning_rate: float) -> tuple[Tables, Array]:
        tables, figures = epoch(self._arrays, self._plan, tables, deal, learning_rate)
        return tables, figures


@partial(jax.jit, static_argnames="plan", donate_argnames="tables")
def epoch(
    arrays: PairArrays, plan: PairPlan, tables: Tables, deal: Deal, learning_rate: float
) -> tuple[Tables, Array]:
    """Return the tables, and each batch's figures."""
    of_one = partial(gradients, jnp) if plan.loss is None else partial(_differentiate, plan.loss)
    of_batch = jax.vmap(of_one, in_axes=(0, 0, 0, None))

    def step(tables: Tables, number: Array) -> tuple[Tables, Array]:
        draws = draw(jnp, plan, len(arrays.users), deal, number)
        return batch_step(jnp, arrays, plan, tables, draws, learning_rate, of_batch, add_at)

    return jax.lax.scan(step, tables, deal.order)


def _differentiate(
    loss: Callable[..., Array], user: Array, liked: Array, other: Array, penalties: Array
) -> tuple[Array, ...]:
    """Do what ``gradients`` does, for any loss."""
    with jax.default_matmul_precision("highest"):
        value, slopes = jax.value_and_grad(loss, (0, 1, 2))(user, liked, other)
    return value, *(
        slope + penalties[at] * vector
        for at, (slope, vector) in enumerate(zip(slopes, (user, liked, other), strict=True))
    )
