"""Compiled programs. Every product is in full float32; a GPU's default keeps only ten bits."""

from functools import partial

import jax
import jax.numpy as jnp

from recsys_accel.backends.contract import Array
from recsys_accel.backends.portable.least_squares import PaddedRows, solve_padded


@jax.jit
def product(left: Array, right: Array) -> Array:
    """Multiply two matrices."""
    return jnp.matmul(left, right, precision="highest")


@partial(jax.jit, static_argnames="steps")
def solve_bucket(
    bucket: PaddedRows, fixed: Array, spectrum: Array, current: Array, steps: int | None
) -> tuple[Array, Array]:
    """Solve ``(batches, batch)`` rows: ``vmap`` within a batch, and a scan over the batches."""

    def solve_row(row: PaddedRows) -> tuple[Array, Array]:
        start = current.at[row.rows].get(mode="fill", fill_value=0)
        return solve_padded(jnp, row, fixed, spectrum, start, steps)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(jax.vmap(solve_row), bucket)  # type: ignore[no-any-return]


@partial(jax.jit, donate_argnames="table", keep_unused=True)
def collect(table: Array, rows: list[Array], solutions: list[Array]) -> Array:
    """Write the buckets' solutions into the memory of ``table``, and zero the other rows."""
    table = jnp.zeros_like(table)
    for numbers, solved in zip(rows, solutions, strict=True):
        table = table.at[numbers].set(solved, mode="drop")
    return table


@partial(jax.jit, static_argnames="k")
def top_block(
    items: Array, users: Array, k: int, rows: Array, columns: Array, allowed: Array
) -> tuple[Array, Array]:
    """Return the best items and their scores. Excluded pairs in rows out of range are padding."""
    scores = product(users, items.T)
    scores = jnp.where(scores == 0, 0, scores)  # `top_k` would put 0.0 before -0.0.
    scores = jnp.where(allowed, scores, -jnp.inf).at[rows, columns].set(-jnp.inf, mode="drop")
    best_scores, best_items = jax.lax.top_k(scores, k)
    return best_items, best_scores
