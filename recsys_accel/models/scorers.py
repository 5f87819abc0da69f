"""How a fitted model turns users into scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.problems import Array, Floats, Integers, Lists, Mask, TopK
from recsys_accel.backends.spans import even_spans, spans

_PAIR_TERMS = 1 << 20
_PAIR_FLOATS = 1 << 17  # Gathered at once to score pairs; they stay in the cache.


class Scorer(ABC):
    """Scores items for *queries*: the model's own description of users, one a row."""

    @abstractmethod
    def known(self, users: Integers) -> Any:
        """Return the queries of training users, by position."""

    @abstractmethod
    def fold_in(self, evidence: Any) -> Any:
        """Return the queries of new users, from their matrix of preferences or ``Ratings``."""

    @abstractmethod
    def top_k(self, queries: Any, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        """Rank items for each query, under the rules of ``Backend.top_k``."""

    @abstractmethod
    def pairs(self, queries: Any, rows: Integers, items: Integers) -> Floats:
        """Score query ``rows[n]`` with item ``items[n]``, for each ``n``. The rows ascend."""


class ProductScorer(Scorer):
    """Scores by the inner product of a user's vector and an item's."""

    def __init__(
        self,
        backend: Backend,
        users: Floats,
        items: Floats,
        fold_in: Callable[[Any], Floats],
    ) -> None:
        self._backend, self._users, self._items, self._fold_in = backend, users, items, fold_in

    @cached_property
    def _prepared(self) -> Any:
        return self._backend.prepare_items(self._items)

    def known(self, users: Integers) -> Floats:
        return self._users[users]

    def fold_in(self, evidence: Any) -> Floats:
        return self._fold_in(evidence)

    def top_k(self, queries: Floats, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        return self._backend.top_k(self._prepared, queries, k, excluded, allowed)

    def pairs(self, queries: Floats, rows: Integers, items: Integers) -> Floats:
        return pair_products(queries, self._items, rows, items)


def pair_products(left: Floats, right: Floats, rows: Integers, columns: Integers) -> Floats:
    """Return ``left[rows[n]] @ right[columns[n]]``, for each ``n``."""
    products = np.empty(len(rows), np.float32)
    for some in spans(len(rows), max(1, _PAIR_FLOATS // left.shape[1])):
        np.einsum("nk,nk->n", left[rows[some]], right[columns[some]], out=products[some])
    return products


def popularity_scorer(backend: Backend, popularity: Floats, users: int) -> Scorer:
    """Score alike for everyone: a product in which every user's vector is one."""

    def ones(count: int) -> Floats:
        return np.broadcast_to(np.float32(1), (count, 1))

    return ProductScorer(backend, ones(users), popularity[:, None], lambda new: ones(new.shape[0]))


class WeightsScorer(Scorer):
    """Scores by a user's sparse row times a matrix of weights, dense or sparse."""

    def __init__(
        self,
        backend: Backend,
        users: sparse.csr_array,
        weights: Array | sparse.csr_array,
        fold_in: Callable[[sparse.csr_array], sparse.csr_array],
    ) -> None:
        self._backend, self._users, self._fold_in = backend, users, fold_in
        self._weights = weights if sparse.issparse(weights) else backend.to_device(weights)

    @cached_property
    def _prepared(self) -> Any:
        return self._backend.prepare_weights(self._weights)

    def known(self, users: Integers) -> sparse.csr_array:
        return self._users[users]

    def fold_in(self, evidence: sparse.csr_array) -> sparse.csr_array:
        return self._fold_in(evidence)

    def top_k(
        self, queries: sparse.csr_array, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        return self._backend.top_k_weighted(self._prepared, queries, k, excluded, allowed)

    def pairs(self, queries: sparse.csr_array, rows: Integers, items: Integers) -> Floats:
        scores, lists = np.empty(len(rows), np.float32), Lists.of(queries).take(rows)
        for first, last in even_spans((lists.stops - lists.starts).cumsum(), _PAIR_TERMS):
            pair, positions = lists.take(slice(first, last)).positions()
            terms = queries.data[positions] * self._look_up(
                queries.indices[positions], items[first:last][pair]
            )
            scores[first:last] = np.bincount(pair, terms, last - first)
        return scores

    def _look_up(self, rows: Integers, columns: Integers) -> Any:
        if not len(rows):
            return 0
        if sparse.issparse(self._weights):
            return self._weights[rows, columns]
        return self._backend.entries(self._weights, rows, columns)


def sparse_of(lists: TopK, width: int) -> sparse.csr_array:
    """Return a matrix with a row for each list."""
    # Sorting items and scores as one integer is far quicker than SciPy's sort_indices.
    pairs = np.sort(lists.items.astype(np.int64) << 32 | lists.scores.view(np.uint32))
    filled = pairs >= 0
    starts, pairs = np.append(0, filled.sum(axis=1).cumsum()), pairs[filled]
    starts = starts.astype(np.int32 if len(pairs) < 2**31 else np.int64)
    arrays = (pairs.astype(np.uint32).view(np.float32), (pairs >> 32).astype(np.int32), starts)
    return sparse.csr_array(arrays, (len(filled), width))
