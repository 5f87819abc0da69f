"""Serving ratings that are a centre plus the product of a user's vector and an item's."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Integers, Mask
from recsys_accel.data.ids import ABSENT
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.pair_products import PairProducts
from recsys_accel.kernels.row_solves import RequestSolver, RowProblems
from recsys_accel.models.core.training import Start
from recsys_accel.models.factors.model import influences
from recsys_accel.models.ratings.biases import BiasFit
from recsys_accel.models.ratings.centers import Center
from recsys_accel.models.ratings.signals import shares
from recsys_accel.models.ratings.time_terms import TimeTerms
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.scorers import Explainer, ProductScorer, Reasons

FoldIn = Callable[[Ratings], tuple[Floats, Doubles]]
"""From new users' ratings to their vectors and their terms of the centre."""

BIAS_UNIT = 1024.0
"""A bias is solved for as one more factor, against this constant. The row's ridge then hardly
touches it, which leaves its penalty to ``spectrum``."""

_LEAST_PENALTY = 1e-4  # Without any, a row with fewer ratings than factors has no solution.


class CenteredScorer(ProductScorer):
    """An item's term is one more factor. A user's is added last, since it changes no ranking."""

    def __init__(
        self,
        backend: Backend,
        center: Center,
        factors: tuple[Floats | Array, Floats | Array] | None = None,
        fold_in: FoldIn | None = None,
        explain: Explainer = lambda *_: Reasons(),
    ) -> None:
        self._center = center
        unit = math.sqrt(center.scale.spread)  # Of a factor. Like sizes keep top-k's bound tight.

        def queries(vectors: Floats | Array, terms: Doubles) -> Floats | Array:
            return _with_columns(backend, vectors, np.full(len(terms), unit), center.mean + terms)

        def new_queries(ratings: Ratings) -> Floats:
            if fold_in is None:
                return queries(_no_factors(ratings.matrix.shape[0]), center.new_users(ratings))
            return queries(*fold_in(ratings))

        users, items = factors or (_no_factors(len(center.users)), _no_factors(len(center.items)))
        items = _with_columns(backend, items, center.items / unit)
        super().__init__(backend, queries(users, center.users), items, new_queries, explain)

    def top_k(self, queries: Floats, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        best = super().top_k(queries[:, :-1], k, excluded, allowed)
        return TopK(best.items, best.scores + self._backend.to_host(queries[:, -1:]))

    def explain(self, query: Floats, evidence: Any, item: int) -> Reasons:
        terms = self._center.terms(float(query[0, -1]) - self._center.mean, item)
        return super().explain(query, evidence, item)._replace(terms=terms)

    @cached_property
    def _vectors(self) -> Floats | Array:
        return _with_columns(self._backend, self._items, np.ones(len(self._items)))


def _with_columns(backend: Backend, vectors: Floats | Array, *columns: Doubles) -> Floats | Array:
    """Append columns from the host to vectors, wherever those are."""
    owner = backend.owner_of(vectors)
    extra = owner.to_device(np.column_stack(columns).astype(np.float32))
    return owner.xp.concatenate([vectors, extra], axis=1, dtype=np.float32)


def _no_factors(rows: int) -> Floats:
    return np.empty((rows, 0), np.float32)


class RidgeUsers:
    """Finds new users' vectors and biases by ridge regression, against fixed items.

    Args:
        backend: Where to solve.
        parameters: The factors, any implicit ones, and those of ``Center`` and of ``TimeTerms``.
        training: The ratings that they were fitted to.
        ridge: The penalty of users with these numbers of standardised ratings.
    """

    def __init__(
        self,
        backend: Backend,
        parameters: Parameters,
        training: Ratings,
        ridge: Callable[[Integers], Doubles],
    ) -> None:
        self._backend, self._ridge, self._parameters = backend, ridge, parameters
        self._factors = parameters["user_factors"], parameters["item_factors"]
        self._center = Center.of(parameters, training)
        self._in_time = TimeTerms(parameters, training.matrix.shape[1])
        self._unit, self._biased = math.sqrt(training.scale.spread), "user_biases" in parameters
        self._spectrum = penalty_spectrum(
            self._factors[1].shape[1], self._center.user_penalty if self._biased else None
        )

    def scorer(self) -> CenteredScorer:
        """Serve the training users as of the end of training, and fold others in."""
        (users, items), center = (np.arange(len(side)) for side in self._factors), self._center
        latest = replace(
            center,
            users=center.users + self._in_time.effect(users, 0 * users, None, ["drift"]),
            items=center.items + self._in_time.effect(0 * items, items, None, ["period"]),
        )
        return CenteredScorer(self._backend, latest, self._factors, self._fold_in, self._explain)

    @cached_property
    def _items(self) -> Floats:
        return self._backend.to_host(self._factors[1])

    @cached_property
    def _signals(self) -> Floats | None:
        signals = self._parameters.get("implicit_factors")
        return None if signals is None else self._backend.to_host(signals)

    @cached_property
    def _fixed(self) -> Array:
        constant = np.full((len(self._items), int(self._biased)), BIAS_UNIT, np.float32)
        return self._backend.table(np.hstack([self._items / self._unit, constant]))

    def _fold_in(self, ratings: Ratings) -> tuple[Floats, Doubles]:
        (start, rest), factors = self._left_to_fit(ratings), self._items.shape[1]
        solved = self._solve(ratings, rest)
        terms = solved[:, factors:].sum(axis=1, dtype=np.float64) * (
            BIAS_UNIT * self._center.scale.spread
        )
        return start + solved[:, :factors] * np.float32(self._unit), terms

    def _explain(self, ratings: Ratings, item: int) -> Reasons:
        """Split the product of a folded-in vector. That of a trained one leaves a rest."""
        weights, rated = ratings.confidence(self._center.scale), self._items[ratings.items]
        vectors = np.pad(
            rated / self._unit, [(0, 0), (0, int(self._biased))], constant_values=BIAS_UNIT
        )
        shared = np.diag(self._spectrum + self._ridge(ratings.user_counts))
        wanted = np.pad(self._items[item] * self._unit, (0, int(self._biased)))
        parts = influences(
            vectors, weights, weights * self._left_to_fit(ratings)[1], shared, wanted
        )
        if self._signals is not None:
            parts += self._signals[ratings.items] @ self._items[item] / math.sqrt(len(ratings))
        return Reasons(ratings.items, parts)

    def _left_to_fit(self, ratings: Ratings) -> tuple[Floats, Doubles]:
        """Return the users' sums of signals, and what all known terms leave of the ratings."""
        count = ratings.matrix.shape[0]
        explained = self._in_time.effect(
            np.full(len(ratings), ABSENT), ratings.items, ratings.times
        )
        start = np.zeros((count, self._items.shape[1]), np.float32)
        if self._signals is not None:
            start = shares(ratings) @ self._signals
            explained += PairProducts(self._backend.host)(
                start, self._items, ratings.users, ratings.items
            )
        return start, self._center.residuals(
            ratings, np.zeros(count)
        ) - explained / self._center.scale.spread

    def _solve(self, ratings: Ratings, rest: Doubles) -> Floats:
        matrix, weights = ratings.matrix, ratings.confidence(self._center.scale)
        numbers = (weights, weights * rest, self._ridge(ratings.user_counts))
        masses, targets, ridge = (one.astype(np.float32) for one in numbers)
        problems = RowProblems(matrix.indptr, matrix.indices, masses, targets, ridge, None)
        return RequestSolver(self._backend)(problems, self._fixed, self._spectrum)


def penalty_spectrum(factors: int, bias_penalty: float | None) -> Floats:
    """Return the ``spectrum`` of a ``RowSolver``, for some factors and perhaps a bias."""
    bias = [] if bias_penalty is None else [(bias_penalty + _LEAST_PENALTY) * BIAS_UNIT**2]
    return np.array([_LEAST_PENALTY] * factors + bias, np.float32)


def natural_penalty(counts: Integers) -> Doubles:
    """Return the L2 penalty of rows with these numbers of ratings, as chosen on validation data.

    The constant is a prior, which holds rows with few ratings near zero. The rest grows with the
    noise that a longer row could fit.
    """
    return 6.5 + 0.04 * counts


def carry_over(start: Start, vectors: dict[str, Floats], fit: BiasFit, spread: float) -> None:
    """Put an earlier model's vectors and biases in place of the first guesses."""
    for name, fresh in vectors.items():
        start.carry(f"{name}_factors", fresh, math.sqrt(spread))
        if name in fit.biases:
            start.carry(f"{name}_biases", fit.biases[name], spread)
