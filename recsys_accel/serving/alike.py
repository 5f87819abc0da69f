"""The ways in which a model can find similar items or users."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Integers, Mask
from recsys_accel.kernels.factor_top_k import FactorTopK
from recsys_accel.kernels.lists import NOTHING, Lists, TopK
from recsys_accel.kernels.weighted_top_k import WeightedTopK
from recsys_accel.matrices import of_arrays, rows_of
from recsys_accel.serving.similarity import Space

Finder = Callable[[Integers, int, Lists, Mask | None], TopK]
"""From rows, ``k``, what is excluded for each and what is allowed, to their most similar rows."""


def by_vectors(backend: Backend, vectors: Floats) -> Finder:
    """Compare by the cosine. A vector of zeros, of which nothing was learned, is like no other."""
    lengths = np.sqrt(np.einsum("nk,nk->n", vectors, vectors, dtype=np.float64))
    learned = lengths > 0
    directions = np.divide(
        vectors, np.where(learned, lengths, 1)[:, None], out=np.empty(vectors.shape, np.float32)
    )
    top_k, all_learned = FactorTopK(backend, directions), learned.all()

    def find(rows: Integers, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        if not all_learned:
            allowed = learned if allowed is None else learned & allowed
        best = top_k(directions[rows], k, excluded, allowed)
        best.items[~learned[rows]] = NOTHING
        return best

    return find


def by_weights(backend: Backend, weights: Array | sparse.csr_array) -> Finder:
    """Compare by a square matrix's positive entries."""
    top_k = WeightedTopK(backend, weights)

    def find(rows: Integers, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        ones, starts = np.ones(len(rows), np.float32), np.arange(len(rows) + 1)
        chosen = of_arrays(ones, rows.astype(starts.dtype), starts, weights.shape[0])
        best = top_k(chosen, k, excluded, allowed)
        best.items[best.scores <= 0] = NOTHING
        return best

    return find


def by_space(space: Space) -> Finder:
    """Compare the rows of the data themselves."""
    return lambda rows, k, excluded, allowed: space.best(
        rows_of(space.rows, rows), k, excluded, allowed
    )
