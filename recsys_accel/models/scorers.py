"""How a fitted model turns users into scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.contract import Floats, Integers, Lists, Mask, TopK

_PAIR_FLOATS = 1 << 17  # Gathered at once to score pairs; they stay in the cache.


class Scorer(ABC):
    """Scores items for *queries*: the model's own description of users, one a row."""

    @abstractmethod
    def known(self, users: Integers) -> Any:
        """Return the queries of training users, by position."""

    @abstractmethod
    def fold_in(self, preferences: sparse.csr_array) -> Any:
        """Return the queries of new users, from a matrix of those users by the model's items."""

    @abstractmethod
    def top_k(self, queries: Any, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        """Rank items for each query, under the rules of ``Backend.top_k``."""

    @abstractmethod
    def pairs(self, queries: Any, rows: Integers, items: Integers) -> Floats:
        """Score query ``rows[n]`` with item ``items[n]``, for each ``n``."""


class ProductScorer(Scorer):
    """Scores by the inner product of a user's vector and an item's."""

    def __init__(
        self,
        backend: Backend,
        users: Floats,
        items: Floats,
        fold_in: Callable[[sparse.csr_array], Floats],
    ) -> None:
        self._backend, self._users, self._items, self._fold_in = backend, users, items, fold_in

    @cached_property
    def _prepared(self) -> Any:
        return self._backend.prepare_items(self._items)

    def known(self, users: Integers) -> Floats:
        return self._users[users]

    def fold_in(self, preferences: sparse.csr_array) -> Floats:
        return self._fold_in(preferences)

    def top_k(self, queries: Floats, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        return self._backend.top_k(self._prepared, queries, k, excluded, allowed)

    def pairs(self, queries: Floats, rows: Integers, items: Integers) -> Floats:
        scores = np.empty(len(rows), np.float32)
        step = max(1, _PAIR_FLOATS // queries.shape[1])
        for first in range(0, len(rows), step):
            some = slice(first, first + step)
            np.einsum("nk,nk->n", queries[rows[some]], self._items[items[some]], out=scores[some])
        return scores


def popularity_scorer(backend: Backend, popularity: Floats, users: int) -> Scorer:
    """Score alike for everyone: a product in which every user's vector is one."""

    def ones(count: int) -> Floats:
        return np.broadcast_to(np.float32(1), (count, 1))

    return ProductScorer(backend, ones(users), popularity[:, None], lambda new: ones(new.shape[0]))
