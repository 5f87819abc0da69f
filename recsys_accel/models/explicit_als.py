"""Alternating least squares on the observed ratings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.checks import check_choice, check_number
from recsys_accel.errors import SettingError
from recsys_accel.kernels.row_solves import Observed, RowProblems, RowSolver
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.models.core.iterative import Epoch
from recsys_accel.models.core.training import Run
from recsys_accel.models.factors.alternating import Alternating
from recsys_accel.models.factors.bases import Square, diagonalizing
from recsys_accel.models.factors.model import (
    Footprint,
    random_vectors,
    unpadded,
)
from recsys_accel.models.ratings.biases import SIDES, BiasFit, Penalty, check_penalty
from recsys_accel.models.ratings.factors import (
    BIAS_UNIT,
    RidgeUsers,
    carry_over,
    natural_penalty,
    penalty_spectrum,
)
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.scorers import Scorer


@dataclass
class ExplicitALS(Alternating, RatingModel):
    """Matrix factorisation of ratings, by solving for all items and all users in turn.

    A rating's estimate is ``mean + b[u] + b[i] + p[u] @ q[i]``. Over the observed ratings, in
    standard deviations, and then over the users and the items, it minimises::

        sum(weight * error**2) + sum(ridge * |vector|**2) + bias_regularization * sum(b**2)

    A row's ridge is ``regularization * (its number of ratings) ** frequency_scaling``.

    Args:
        factors: The length of each vector.
        epochs: Sweeps over the items, then the users.
        regularization: ``"auto"`` is a ridge that suits rows of every length.
        frequency_scaling: From 0, the same ridge for every row, to 1, as in ALS-WR.
        biases: Whether users and items have biases.
        bias_regularization: As ``Baseline``'s ``regularization``.
        solver: ``"exact"`` solves each row's normal equations. ``"cg"`` improves on its last
            solution by conjugate gradients, and ends as well in a fraction of the time.
        cg_steps: Steps of conjugate gradients for each row in each epoch.

    References:
        Zhou, Wilkinson, Schreiber and Pan, Large-Scale Parallel Collaborative Filtering for the
        Netflix Prize, 2008.

    >>> from recsys_accel import datasets, evaluate, split
    >>> train, test = split.random(datasets.load("cinema"))
    >>> evaluate(ExplicitALS().fit(train), test)["rmse"] < 0.72
    True
    """

    factors: int = 64
    epochs: int = 10
    regularization: Penalty = "auto"
    frequency_scaling: float = 0.0
    biases: bool = True
    bias_regularization: Penalty = "auto"
    solver: str = "cg"
    cg_steps: int = 2

    def check_settings(self) -> None:
        super().check_settings()
        check_penalty("regularization", self.regularization)
        check_number("frequency_scaling", self.frequency_scaling, 0, 1)
        if self.frequency_scaling and self.regularization == "auto":
            raise SettingError(
                "frequency_scaling needs a number as regularization; 'auto' has its own."
            )
        check_choice("biases", self.biases, [True, False])
        check_penalty("bias_regularization", self.bias_regularization)

    def _footprint(self) -> Footprint:
        return Footprint(2.3, 36)

    def _ridge(self, counts: Integers) -> Doubles:
        if isinstance(self.regularization, str):
            return natural_penalty(counts)
        return np.asarray(self.regularization * counts ** float(self.frequency_scaling))

    def _epochs(self, ratings: Ratings, backend: Backend, run: Run) -> Iterator[Epoch]:
        terms, factors, spread = SIDES if self.biases else (), self.factors, ratings.scale.spread
        with backend.preparing.allowing_float64():
            fit = BiasFit(ratings, dict.fromkeys(terms, self.bias_regularization), backend)
            fit.add_up(SIDES)
            by_user = _Entries(
                fit.matrix.with_values(fit.weights.astype(np.float32)),
                (fit.weights * fit.targets).astype(np.float32),
            )
            constant = fit.squared_errors
            fit.sweep()
        fit.release()
        rng, shape = np.random.default_rng(self.seed), ratings.matrix.shape
        vectors = {
            "user": random_vectors(rng, shape[0], factors, 0.5 if run.start is None else 0.01),
            "item": np.zeros((shape[1], factors), np.float32),
        }
        if run.start is not None:
            carry_over(run.start, vectors, fit, spread)
        if run.done:
            vectors = {name: run.state[f"{name}_vectors"] for name in vectors}
            fit.biases = {name: run.state[f"{name}_biases"] for name in terms}
        users = _Side(self, backend, by_user, fit, "user", vectors["user"])
        items = _Side(self, backend, by_user.transposed(), fit, "item", vectors["item"])
        del by_user  # The solvers have kept what they need.
        sides = {"user": users, "item": items}

        def parameters() -> Parameters:
            fit.biases |= {name: sides[name].host_biases() for name in terms}
            return fit.parameters() | {
                f"{name}_factors": unpadded(side.table, factors) * math.sqrt(spread)
                for name, side in sides.items()
            }

        def state() -> Parameters:
            found = {"item_penalty": item_penalty}
            for name, side in sides.items():
                found[f"{name}_vectors"] = unpadded(side.table, factors)
                found[f"{name}_biases"] = side.host_biases()
            return found

        item_penalty = run.state.get("item_penalty", np.zeros((factors, factors)))
        for _ in range(run.done, run.epochs):
            items.solve(users, (users.vector_penalty(), item_penalty))
            objective = users.solve(items, None)
            item_penalty = items.vector_penalty()
            loss = constant + objective + item_penalty.trace() + items.bias_terms()
            yield Epoch({"loss": _finite(loss, self) * spread**2}, parameters, state)

    def _scorer(self, parameters: Parameters, ratings: Ratings, backend: Backend) -> Scorer:
        return RidgeUsers(backend, parameters, ratings, self._ridge).scorer()


class _Entries(NamedTuple):
    """Each rating's weight, and that times its target."""

    weights: SparseMatrix
    targets: Array

    def transposed(self) -> "_Entries":
        """Transpose both in one pass."""
        both = self.weights.backend.xp.stack([self.weights.data, self.targets], axis=1)
        turned = self.weights.with_values(both).transposed()
        return _Entries(turned.with_values(turned.data[:, 0].copy()), turned.data[:, 1].copy())


class _Side:
    """The users or the items. With biases, a last column of the table takes turns as two things.

    While the side is solved for, it holds the biases. While it is fixed, it holds the constant
    that the other side's biases multiply, and its own lower the targets.
    """

    def __init__(
        self,
        model: ExplicitALS,
        backend: Backend,
        entries: _Entries,
        start: BiasFit,
        name: str,
        vectors: Any,
    ) -> None:
        self._model, self._backend, self._factors = model, backend, model.factors
        weights, targets = entries
        counts, biased = backend.team.total(weights.row_counts()), bool(model.biases)
        self._ridge = model._ridge(counts).astype(np.float32)
        self._bias_penalty = start.penalties.get(name, 0)
        self._spectrum = penalty_spectrum(model.factors, self._bias_penalty if biased else None)
        self._masses, self._sums = start.masses[name], start.sums[name]
        problems = RowProblems(
            weights.indptr, weights.indices, weights.data, targets, self._ridge, model._steps()
        )
        self._solve = RowSolver(backend, problems, len(self._spectrum))
        self.table = backend.table(np.pad(vectors, [(0, 0), (0, int(biased))]))
        self._biases = backend.to_device(start.biases.get(name, 0 * self._ridge).astype(np.float32))
        self._constant = backend.to_device(np.full_like(self._ridge, BIAS_UNIT))

    def solve(self, fixed: "_Side", penalties: tuple[Square, Square] | None) -> float:
        """Solve in the eigenbasis of the entries' Gram matrix. Return the objective."""
        factors = self._factors
        basis = diagonalizing(fixed._gram(fixed._masses / fixed._masses.sum()), penalties)
        self._rotate(basis.for_moving, self._biases / BIAS_UNIT)
        fixed._rotate(basis.for_fixed, fixed._constant)
        squares = np.append(basis.spectrum, np.float32(BIAS_UNIT**2))[: len(self._spectrum)]
        self.table, objective = self._solve(
            fixed.table, self._spectrum, self.table, Observed(fixed._biases, squares)
        )
        if self._model.biases:
            self._biases = self.table[:, factors] * BIAS_UNIT
        return _finite(objective, self._model)

    def vector_penalty(self) -> Square:
        """Return the matrix whose trace is the vectors' penalty."""
        return self._gram(self._ridge + self._spectrum[0])

    def bias_terms(self) -> float:
        """Return the biases' penalty, and their part of the errors that the other side omits."""
        biases = self.host_biases()
        return float(biases @ ((self._masses + self._bias_penalty) * biases - 2 * self._sums))

    def host_biases(self) -> Doubles:
        """Return the biases, which are zero in a model without them."""
        return self._backend.to_host(self._biases).astype(np.float64)

    def _gram(self, weights: Any) -> Square:
        gram = self._backend.gram(self.table, np.sqrt(weights).astype(np.float32))[
            : self._factors, : self._factors
        ]
        _finite(gram.trace(), self._model)
        return gram

    def _rotate(self, basis: Any, last_column: Array) -> None:
        self.table = self._backend.rotate(
            self.table, np.pad(basis, (0, len(self._spectrum) - self._factors))
        )
        if self._model.biases:
            self.table = self._backend.put(self.table, 0, self._factors, last_column[:, None])


def _finite(number: float, model: ExplicitALS) -> float:
    if not math.isfinite(number):
        raise SettingError(
            f"ExplicitALS diverged: regularization={model.regularization!r} is too small for "
            "float32 to solve these ratings and weights. Raise it."
        )
    return float(number)
