"""The two stages as one program, for requests that are padded to a few shapes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from recsys_accel.backends.jax.shapes import pad, round_up
from recsys_accel.backends.types import Array, Mask
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection.arrays import Selection, finished, in_two_stages, listed_pairs


class JaxSelection(Selection):
    """On a GPU, ``lax.top_k`` sorts all that it is given."""

    def __call__(self, scores: Array, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        backend, (rows, items), lists = self.backend, scores.shape, excluded.compact()
        entries = max(len(lists.items), int((lists.stops - lists.starts).sum()), 1024)
        padded = (
            pad(lists.starts, rows),
            pad(lists.stops, rows),
            pad(lists.items, round_up(entries, 4)),
        )
        found = select(
            scores,
            min(round_up(max(k, 16), 2), items),
            tuple(backend.to_device(one.astype(np.int32)) for one in padded),
            backend.to_device(np.ones(items, dtype=bool) if allowed is None else allowed),
        )
        return finished(TopK(*(backend.to_host(one)[: len(lists.starts), :k] for one in found)))


@partial(jax.jit, static_argnames="k")
def select(
    scores: Array, k: int, excluded: tuple[Array, ...], allowed: Array
) -> tuple[Array, Array]:
    """Return the best items and their scores."""
    places = listed_pairs(jnp, excluded, len(excluded[2]))
    scores = jnp.where(scores == 0, 0, scores)  # `top_k` would put 0.0 before -0.0.
    scores = jnp.where(allowed, scores, -jnp.inf).at[places].set(-jnp.inf, mode="drop")
    return in_two_stages(jnp, scores, k, _rank)


def _rank(scores: Array, k: int) -> tuple[Array, Array]:
    best_scores, best_items = jax.lax.top_k(scores, k)
    return best_items, best_scores
