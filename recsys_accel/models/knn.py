"""Nearest neighbours among items, or among users."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.problems import Denominator, Lists
from recsys_accel.backends.spans import spans
from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.models.base import Recommender
from recsys_accel.models.histories import Histories, amounts
from recsys_accel.models.memory import require_memory
from recsys_accel.models.progress import History, counting_rows
from recsys_accel.models.scorers import Scorer, WeightsScorer, sparse_of
from recsys_accel.models.storage import Parameters, pack_sparse, unpack_sparse

_K1, _B = 1.2, 0.75  # BM25's usual saturation, and its weight of a row's length.
_BLOCK_ROWS = 8192


class _Space:
    """Rows, among which the nearest to any other row can be found. They come as CSR or CSC."""

    def __init__(self, model: "_Neighbors", given: Any, backend: Backend) -> None:
        self._model, self._backend, rows = model, backend, given.tocsr()
        if model.similarity == "bm25":
            counts = np.bincount(rows.indices, minlength=rows.shape[1])
            rarity = np.log1p((rows.shape[0] - counts + 0.5) / (counts + 0.5))
            # Weights of about 1 keep `shrinkage` in the units that it has for the cosine.
            self._rarity = rarity / np.average(rarity, weights=counts)
            self._mean_length = rows.sum(dtype=np.float64) / rows.shape[0]
        self.rows = self.weigh(rows)
        self._squares = _squared_norms(self.rows)
        self._columns = backend.prepare_weights(
            (given if self.rows is rows else self.rows).T.tocsr()
        )

    def weigh(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Return rows as the similarity compares them."""
        if self._model.similarity != "bm25":
            return rows
        damping = _K1 * (1 - _B + _B * rows.sum(axis=1) / self._mean_length)
        damping = np.repeat(damping, np.diff(rows.indptr))
        # The norms already allow for a row's length, so here a single event always weighs 1.
        values = (1 + damping) * rows.data / (rows.data + damping)
        values = (values * self._rarity[rows.indices]).astype(np.float32)
        return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)

    def nearest(self, rows: sparse.csr_array, first: int | None) -> sparse.csr_array:
        """Return weighed rows' similarities to their neighbours.

        If they are the space's own, from row ``first`` on, none is its own neighbour.
        """
        model, count, size = self._model, rows.shape[0], len(self._squares)
        places = np.arange(count)
        own = Lists(places, places + (first is not None), places + (first or 0))
        squares, shrinkage = _squared_norms(rows), np.float32(model.shrinkage)
        if model.similarity == "jaccard":
            by = Denominator(
                0 * squares, 0 * self._squares, squares + shrinkage, self._squares, 1.0
            )
        else:
            by = Denominator(
                np.sqrt(squares),
                np.sqrt(self._squares),
                0 * squares + shrinkage,
                0 * self._squares,
                0.0,
            )
        best = self._backend.top_k_weighted(
            self._columns, rows, min(int(model.neighbors), size), own, None, by
        )
        if model.normalize:
            totals = best.scores.clip(0).sum(axis=1, keepdims=True)
            np.divide(best.scores, totals, out=best.scores, where=totals > 0)
        return sparse_of(best, size)


def _squared_norms(rows: sparse.csr_array) -> Any:
    return sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape).sum(axis=1)


@dataclass(eq=False, repr=False)
class _Neighbors(Recommender):
    neighbors: int = 100
    similarity: str = "cosine"
    shrinkage: float = 20.0
    normalize: bool = True
    weighted: bool = False

    def check_settings(self) -> None:
        super().check_settings()
        check_integer("neighbors", self.neighbors)
        check_choice("similarity", self.similarity, ["cosine", "jaccard", "bm25"])
        check_number("shrinkage", self.shrinkage, 0, 1e20)
        check_choice("normalize", self.normalize, [True, False])
        check_choice("weighted", self.weighted, [False, True])

    @property
    def similarities_(self) -> sparse.csr_array:
        """A row for each item or user, in the order of the ids, with its neighbours' weights."""
        return unpack_sparse(self.parameters_)

    def _link(self, rows: Any, backend: Backend) -> tuple[Parameters, History]:
        name, count = type(self).__name__, rows.shape[0]
        kept = count * min(self.neighbors, count)
        require_memory(backend, 16 * kept, f"{name} with {kept:,} weights", "Lower neighbors.")
        space, blocks = _Space(self, rows, backend), []
        with counting_rows(name, count, self.progress) as advance:
            for some in spans(count, _BLOCK_ROWS):
                blocks.append(space.nearest(space.rows[some], some.start))
                advance(some.stop - some.start)
        return pack_sparse(sparse.vstack(blocks, format="csr")), {}


@dataclass(eq=False, repr=False)
class ItemKNN(_Neighbors):
    """Each item that a user prefers votes for its nearest items, by their similarity.

    Items are compared as vectors ``a`` and ``b`` over the users. Only positive similarities count.

    Args:
        neighbors: How many to keep for each item.
        similarity: ``"cosine"``, ``a @ b / (|a| * |b| + shrinkage)``; ``"jaccard"``,
            ``a @ b / (|a|**2 + |b|**2 - a @ b + shrinkage)``; or ``"bm25"``, the cosine after
            BM25's weighting, under which a user with few items counts for more.
        shrinkage: Lowers the similarities that rest on few users.
        normalize: Whether each item's weights are scaled to sum to one.
        weighted: Whether the vectors hold summed values, rather than ones.

    References:
        Deshpande and Karypis, Item-Based Top-N Recommendation Algorithms, 2004.

    >>> orders = {"user": [1, 1, 2, 3], "item": ["tea", "jam", "tea", "oat"]}
    >>> ItemKNN().fit(orders).recommend(2, k=1).item.tolist()
    ['jam']
    """

    def _learn(self, histories: Histories, backend: Backend) -> tuple[Parameters, History]:
        return self._link(amounts(histories.preferences, self.weighted).T, backend)

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        rows = partial(amounts, weighted=self.weighted)
        return WeightsScorer(backend, rows(histories.preferences), unpack_sparse(parameters), rows)


@dataclass(eq=False, repr=False)
class UserKNN(_Neighbors):
    """A user's nearest users vote for the items that they prefer, by their similarity.

    The settings are those of ``ItemKNN``, with users compared as vectors over the items.

    >>> orders = {"user": [1, 1, 2, 3], "item": ["tea", "jam", "tea", "oat"]}
    >>> UserKNN().fit(orders).recommend(2, k=1).item.tolist()
    ['jam']
    """

    def _learn(self, histories: Histories, backend: Backend) -> tuple[Parameters, History]:
        return self._link(amounts(histories.preferences, self.weighted), backend)

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        votes = amounts(histories.preferences, self.weighted)
        space = cache(lambda: _Space(self, votes, backend))

        def fold_in(preferences: sparse.csr_array) -> sparse.csr_array:
            return space().nearest(space().weigh(amounts(preferences, self.weighted)), None)

        return WeightsScorer(backend, unpack_sparse(parameters), votes, fold_in)
