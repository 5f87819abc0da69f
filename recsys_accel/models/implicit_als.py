"""Alternating least squares for implicit feedback."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.backends.threads import extent
from recsys_accel.backends.types import Array, Floats
from recsys_accel.checks import check_choice, check_number
from recsys_accel.errors import SettingError
from recsys_accel.kernels.row_solves import RowProblems, RowSolver
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.models.core.iterative import Epoch
from recsys_accel.models.core.training import Run
from recsys_accel.models.factors.alternating import Alternating
from recsys_accel.models.factors.bases import Basis, Square, diagonalizing
from recsys_accel.models.factors.model import (
    NewUsers,
    random_vectors,
    unpadded,
)
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import ProductScorer, Reasons, Scorer

_LARGEST = float(np.finfo(np.float32).max)
_REACH = 1.5  # Items go past their minimum, as the users will follow. That saves a third of epochs.
_NEWCOMER = 0.01  # A new user's first vector in an update: short, so as not to disturb the items.


@dataclass
class ImplicitALS(Alternating):
    """Matrix factorisation for clicks, plays and purchases.

    It minimises, over *all* pairs of a user ``u`` and an item ``i``::

        sum(c * (f - p[u] @ q[i])**2) + sum(ridge[u] * |p[u]|**2) + sum(ridge[i] * |q[i]|**2)

    For a preference of summed value ``r``, ``f = 1`` and the confidence ``c`` is
    ``1 + alpha * log(1 + r)`` or ``1 + alpha * r``. Elsewhere ``f = 0`` and ``c = 1``. A row's
    ridge is ``regularization * (the row's sum of c) ** frequency_scaling``.

    Args:
        factors: The length of each vector.
        epochs: Sweeps over the items, then the users.
        regularization: The weight of the penalty. ``"auto"`` scales it to the data.
        alpha: How much more a preference weighs than a pair that was not observed.
        confidence: ``"log"`` or ``"linear"``.
        frequency_scaling: From 0, the same penalty for every row, to 1.
        solver: ``"cg"`` improves each vector by conjugate gradients; ``"exact"`` solves for it.
        cg_steps: Steps of conjugate gradients for each vector in each epoch. ``"auto"`` takes
            two, and more for large confidences.

    References:
        Hu, Koren and Volinsky, Collaborative Filtering for Implicit Feedback Datasets, 2008.
        Rendle, Krichene, Zhang and Koren, Revisiting the Performance of iALS on Item
        Recommendation Benchmarks, 2022, for the frequency scaling.

    >>> orders = {"user": [1, 1, 2, 2, 3, 4], "item": ["tea", "jam", "tea", "jam", "tea", "oat"]}
    >>> ImplicitALS(factors=2).fit(orders).recommend(3, k=1).item.tolist()
    ['jam']
    """

    factors: int = 64
    epochs: int = 15
    regularization: float | str = "auto"
    alpha: float = 8.0
    confidence: str = "log"
    frequency_scaling: float = 0.0
    solver: str = "cg"
    cg_steps: int | str = "auto"

    def check_settings(self) -> None:
        super().check_settings()
        check_number("regularization", self.regularization, 0, 1e20, or_auto=True)
        check_number("alpha", self.alpha, 0)
        check_choice("confidence", self.confidence, ["log", "linear"])
        check_number("frequency_scaling", self.frequency_scaling, 0, 1)

    @property
    def regularization_(self) -> float:
        """The weight of the penalty that was used, which ``"auto"`` leaves to the data."""
        return float(self.parameters_["regularization"][0])

    def _epochs(self, histories: Histories, backend: Backend, run: Run) -> Iterator[Epoch]:
        by_user, team = self._weights(histories.preferences, backend), backend.team
        by_item = by_user.transposed()
        count, extra = team.total(np.array([by_user.nnz, by_user.total()]))
        confidence = self._finite(1 + extra / count)
        regularization = self._regularization(by_user, by_item, confidence, team)
        problems = [
            self._pose(side, regularization, self._steps(confidence), team)
            for side in (by_item, by_user)
        ]
        if run.start is None:
            problems[0] = replace(problems[0], reach=_REACH)
        item_scales, user_scales = (backend.to_device(np.sqrt(side.ridge)) for side in problems)
        solve_items, solve_users = (RowSolver(backend, side, self.factors) for side in problems)
        del problems, by_item, by_user  # The solvers have kept what they need.
        users, items = map(backend.table, self._first_vectors(histories.sums.shape, run))

        def parameters() -> Parameters:
            return {
                "user_factors": unpadded(users, self.factors),
                "item_factors": unpadded(items, self.factors),
                "regularization": np.array([regularization]),
            }

        def state() -> Parameters:
            return parameters() | {"item_penalty": item_penalty}

        item_penalty = run.state.get("item_penalty", np.zeros((self.factors, self.factors)))
        for _ in range(run.done, run.epochs):
            gram = self._gram(backend, users)
            user_penalty = (
                self._gram(backend, users, user_scales)
                if self.frequency_scaling
                else regularization * gram
            )
            basis = diagonalizing(gram, (user_penalty, item_penalty))
            items, users, _ = self._sweep(backend, solve_items, items, users, basis)
            basis = diagonalizing(self._gram(backend, items))
            users, items, objective = self._sweep(backend, solve_users, users, items, basis)
            item_penalty = (
                self._gram(backend, items, item_scales)
                if self.frequency_scaling
                else regularization * np.diag(basis.spectrum.astype(np.float64))
            )
            # The users' objectives hold every term but the constant and the items' penalty.
            loss = float(objective + count + extra + item_penalty.trace())
            yield Epoch({"loss": loss}, parameters, state)

    def _first_vectors(self, shape: tuple[int, int], run: Run) -> tuple[Floats, Floats]:
        if run.done:
            return run.state["user_factors"], run.state["item_factors"]
        rng, start = np.random.default_rng(self.seed), run.start
        users = random_vectors(rng, shape[0], self.factors, 1.0 if start is None else _NEWCOMER)
        items = np.zeros((shape[1], self.factors), np.float32)
        if start is None:
            return users, items
        return start.carry("user_factors", users), start.carry("item_factors", items)

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        new_users = NewUsers(backend, parameters["item_factors"])

        def pose(preferences: sparse.csr_array) -> RowProblems:
            weights = self._weights(preferences, backend.host)
            return self._pose(weights, parameters["regularization"][0], None)

        def fold_in(preferences: sparse.csr_array) -> Floats:
            vectors = new_users.solve(pose(preferences))
            self._finite(float(vectors.sum()))
            return vectors

        def explain(preferences: sparse.csr_array, item: int) -> Reasons:
            return Reasons(
                preferences.indices, new_users.influences(pose(preferences), item), complete=True
            )

        return ProductScorer(
            backend, parameters["user_factors"], parameters["item_factors"], fold_in, explain
        )

    def _weights(self, preferences: sparse.csr_array, backend: Backend) -> SparseMatrix:
        """Return ``c - 1`` for each preference, where the backend prepares its data."""

        def weigh(xp: Any, values: Any) -> Any:
            return (xp.log1p(values) if self.confidence == "log" else values) * self.alpha

        backend, (least, largest) = backend.preparing, extent(preferences.data)
        self._finite(weigh(math, float(largest)), most=_LARGEST)
        if least == largest:  # As in a log of likes.
            weights = backend.xp.full(preferences.nnz, weigh(np, largest), np.float32)
            return SparseMatrix.pattern(backend, preferences).with_values(weights)
        with backend.allowing_float64():
            return SparseMatrix.of(backend, preferences).mapped(partial(weigh, backend.xp))

    def _regularization(
        self, by_user: SparseMatrix, by_item: SparseMatrix, confidence: float, team: Team
    ) -> float:
        """Return the setting or, for ``"auto"``, the level of the noise at this mean confidence.

        The penalty removes the components whose singular values are below it. Noise with as many
        entries reaches the sum of the square roots of the mean row and column lengths, times the
        confidence, whose power of 3/4 was chosen on validation data.
        """
        if not isinstance(self.regularization, str):
            return float(self.regularization)
        lengths = [team.total(side.row_counts()) for side in (by_user, by_item)]
        noise = confidence**0.75 * sum(math.sqrt(one[one > 0].mean()) for one in lengths)
        # Tiny data is all noise by that measure. The first component is at least twice this.
        ceiling = confidence * math.sqrt(max(one.max() for one in lengths)) / 2
        scalings = [
            self._ridge(side, 1.0, team).mean(dtype=np.float64) for side in (by_user, by_item)
        ]
        return float(min(noise, ceiling) / math.sqrt(math.prod(scalings)))

    def _ridge(self, weights: SparseMatrix, regularization: float, team: Team) -> Floats:
        rows, columns = weights.shape
        if not self.frequency_scaling:
            return np.full(rows, regularization, np.float32)
        confidence = columns + team.total(weights.row_sums())
        with np.errstate(over="ignore"):
            ridge: Floats = (regularization * confidence**self.frequency_scaling).astype(np.float32)
        self._finite(float(ridge.max()))
        return ridge

    def _pose(
        self,
        weights: SparseMatrix,
        regularization: float,
        steps: int | None,
        team: Team = ALONE,
    ) -> RowProblems:
        """Pose each row's problem.

        A preference adds ``c * (1 - s)**2``, of which the Gram matrix of all pairs holds ``s**2``.
        That leaves ``(c - 1) * s**2 - 2 * c * s`` and the constant ``c``.
        """
        ridge = self._ridge(weights, regularization, team)
        return RowProblems(
            weights.indptr, weights.indices, weights.data, weights.data + 1, ridge, steps
        )

    def _sweep(
        self, backend: Backend, solve: RowSolver, moving: Array, fixed: Array, basis: Basis
    ) -> tuple[Array, Array, float]:
        """Solve one side in a new basis. Return both sides, and the solved rows' objective."""
        moving = backend.rotate(moving, basis.for_moving)
        fixed = backend.rotate(fixed, basis.for_fixed)
        moving, objective = solve(fixed, basis.spectrum, moving)
        return moving, fixed, self._finite(objective)

    def _gram(self, backend: Backend, table: Array, scales: Array | None = None) -> Square:
        gram = backend.gram(table, scales)[: self.factors, : self.factors]
        self._finite(gram.trace())
        return gram

    def _finite(self, number: float, most: float = math.inf) -> float:
        if not abs(float(number)) < most:
            raise SettingError(
                f"ImplicitALS overflowed: with alpha={self.alpha} and "
                f"confidence={self.confidence!r}, "
                "the confidences are too large for float32. Lower alpha, or use confidence='log'."
            )
        return number
