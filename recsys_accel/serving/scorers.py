"""How a fitted model turns users into scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import PLAIN, Backend
from recsys_accel.backends.types import Array, Floats, Integers, Mask
from recsys_accel.kernels.factor_top_k import FactorTopK
from recsys_accel.kernels.lists import MANY_USERS, Lists, TopK
from recsys_accel.kernels.pair_products import PairProducts
from recsys_accel.kernels.sparse_product.queries import padded_block
from recsys_accel.kernels.weighted_top_k import WeightedTopK
from recsys_accel.matrices import rows_of


class Reasons(NamedTuple):
    """Parts of a score. Whatever they leave is reported as the rest."""

    sources: Integers = np.zeros(0, np.intp)
    """Items of the user's history, or users."""
    contributions: NDArray[np.floating[Any]] = np.zeros(0)
    terms: Mapping[str, float] = MappingProxyType({})
    of_users: bool = False
    complete: bool = False
    """Whether a rest is only a solver's error, to be shared out among the contributions."""


Explainer = Callable[[Any, int], Reasons]
"""From one user's evidence and an item."""


class Scorer(ABC):
    """Scores items for *queries*: the model's own description of users, one a row."""

    @abstractmethod
    def known(self, users: Integers) -> Any:
        """Return the queries of training users, by position."""

    def known_to_rank(self, users: Integers) -> Any:
        """Return what ``known`` does, in a form that only ``top_k`` has to take."""
        return self.known(users)

    @abstractmethod
    def fold_in(self, evidence: Any) -> Any:
        """Return the queries of new users, from their matrix of preferences or ``Ratings``."""

    @abstractmethod
    def top_k(self, queries: Any, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        """Rank items for each query, under the rules of ``Selection``."""

    @abstractmethod
    def pairs(self, queries: Any, rows: Integers, items: Integers) -> Floats:
        """Score query ``rows[n]`` with item ``items[n]``, for each ``n``. The rows ascend."""

    def all_scores(self, queries: Any, users: int, items: int) -> Floats:
        """Return a new matrix with every score of a few queries."""
        return self.pairs(queries, *np.indices((users, items)).reshape(2, -1)).reshape(users, items)

    def explain(self, query: Any, evidence: Any, item: int) -> Reasons:
        """Account for the score of one query, which stands for this evidence."""
        return Reasons()


class ProductScorer(Scorer):
    """Scores by the inner product of a user's vector and an item's.

    The vectors are on the host or, while a fit is validated, on the device.
    """

    def __init__(
        self,
        backend: Backend,
        users: Floats | Array,
        items: Floats | Array,
        fold_in: Callable[[Any], Floats],
        explain: Explainer = lambda *_: Reasons(),
    ) -> None:
        self._explain, self._owner = explain, backend.owner_of(items)
        self._backend, self._users, self._items, self._fold_in = backend, users, items, fold_in

    @cached_property
    def _top_k(self) -> FactorTopK:
        return FactorTopK(self._backend, self._items)

    @cached_property
    def _pair_products(self) -> PairProducts:
        return PairProducts(self._backend.host if self._owner is PLAIN else self._backend)

    def known(self, users: Integers) -> Floats | Array:
        return self._users[self._owner.to_device(users)]

    def known_to_rank(self, users: Integers) -> Floats | Array:
        if len(users) < MANY_USERS:
            return self.known(users)
        kept = self._kept_users
        return kept[self._backend.owner_of(kept).to_device(users)]

    @cached_property
    def _kept_users(self) -> Floats | Array:
        return self._backend.kept_for_requests(self._users)

    def known_pairs(self, users: Integers, items: Integers) -> Floats:
        """Score pairs of training users, which need no order."""
        return self.pairs(self._users, users, items)

    def fold_in(self, evidence: Any) -> Floats:
        return self._fold_in(evidence)

    def top_k(self, queries: Floats, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        return self._top_k(queries, k, excluded, allowed)

    def pairs(self, queries: Floats, rows: Integers, items: Integers) -> Floats:
        return self._pair_products(queries, self._vectors, rows, items)

    def all_scores(self, queries: Floats, users: int, items: int) -> Floats:
        owner = self._owner
        return owner.to_host(owner.inner_products(owner.to_device(queries), self._vectors))

    def explain(self, query: Floats, evidence: Any, item: int) -> Reasons:
        return self._explain(evidence, item)

    def item_vectors(self) -> Floats:
        """Return new vectors, whose products with the queries are the scores."""
        return np.array(self._vectors, order="C")

    @property
    def _vectors(self) -> Floats | Array:
        return self._items


def popularity_scorer(backend: Backend, popularity: Floats, users: int) -> Scorer:
    """Score alike for everyone: a product in which every user's vector is one."""

    def ones(count: int) -> Floats:
        return np.ones((count, 1), np.float32)

    def explain(_: Any, item: int) -> Reasons:
        return Reasons(terms={"popularity": float(popularity[item])})

    return ProductScorer(
        backend, ones(users), popularity[:, None], lambda new: ones(new.shape[0]), explain
    )


class WeightsScorer(Scorer):
    """Scores by a user's sparse row times a matrix of weights, dense or sparse."""

    def __init__(
        self,
        backend: Backend,
        users: sparse.csr_array,
        weights: Array | sparse.csr_array,
        fold_in: Callable[[sparse.csr_array], sparse.csr_array],
        *,
        of_users: bool = False,
    ) -> None:
        """With ``of_users``, the rows of ``weights`` are users rather than items."""
        self._of_users = of_users
        self._backend, self._users, self._fold_in = backend, users, fold_in
        self._weights = weights if sparse.issparse(weights) else backend.to_device(weights)

    @cached_property
    def _top_k(self) -> WeightedTopK:
        return WeightedTopK(self._backend, self._weights)

    def known(self, users: Integers) -> sparse.csr_array:
        return rows_of(self._users, users)

    def fold_in(self, evidence: sparse.csr_array) -> sparse.csr_array:
        return self._fold_in(evidence)

    def top_k(
        self, queries: sparse.csr_array, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        return self._top_k(queries, k, excluded, allowed)

    def pairs(self, queries: sparse.csr_array, rows: Integers, items: Integers) -> Floats:
        return self._top_k.pairs(queries, rows, items)

    def all_scores(self, queries: sparse.csr_array, users: int, items: int) -> Floats:
        if sparse.issparse(self._weights):
            return np.asarray((queries @ self._weights).toarray(), np.float32)
        product = padded_block(self._backend, queries, users)(self._weights)
        return np.ascontiguousarray(self._backend.to_host(product))

    def explain(self, query: sparse.csr_array, evidence: Any, item: int) -> Reasons:
        weights = self._look_up(query.indices, np.full(query.nnz, item))
        return Reasons(
            query.indices, query.data.astype(np.float64) * weights, of_users=self._of_users
        )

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
