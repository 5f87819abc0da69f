"""Bayesian personalised ranking."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend, get_backend
from recsys_accel.backends.types import Floats
from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.errors import SettingError
from recsys_accel.kernels.pairwise_sgd import PairProblem, PairwiseSGD
from recsys_accel.kernels.row_solves import RowProblems
from recsys_accel.models.core.iterative import Epoch, Iterative
from recsys_accel.models.core.training import Run
from recsys_accel.models.factors.losses import PairLoss
from recsys_accel.models.factors.model import (
    FactorModel,
    Footprint,
    NewUsers,
    random_vectors,
    range_of,
    unpadded,
)
from recsys_accel.models.storage import FUNCTION, Parameters
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import Explainer, ProductScorer, Reasons, Scorer

_PENALTIES = ("user_regularization", "positive_regularization", "negative_regularization")
_SLOTS = 32  # Popularity is rounded to this many draws for the average item.
_MARGIN = 3.0  # What fold-in aims at. Chosen on validation data; it matters only beside a bias.


@dataclass
class BPR(FactorModel, Iterative):
    """Learns to score what a user prefers above what they have not seen.

    For a user's vector ``p``, a preferred item's ``a`` and an unseen item's ``b``, a step of
    stochastic gradient descent lowers::

        log(1 + exp(-p @ (a - b)))
            + (λ_user * |p|**2 + λ_positive * |a|**2 + λ_negative * |b|**2) / 2

    ``history_`` has each epoch's mean of the first term, ``loss``, and its share of triples in
    the right order, ``auc``.

    Args:
        factors: The length of each vector.
        epochs: Each has as many steps as there are preferences.
        learning_rate: That of the first epoch.
        regularization: The default of the three weights.
        user_regularization: ``λ_user``.
        positive_regularization: ``λ_positive``.
        negative_regularization: ``λ_negative``.
        item_bias: Whether to add a last column, fixed at 1 for users, which is a bias for items.
        negatives: ``"uniform"``; ``"popularity"``, in proportion to it; or ``"adaptive"``, the
            highest-scored of ``candidates`` uniform ones.
        candidates: For adaptive negatives.
        sampling: ``"shuffle"`` visits each preference once an epoch, in an order that suits the
            device. ``"bootstrap"`` draws them with replacement, as the paper's LearnBPR does.
        schedule: ``"linear"`` lowers the rate towards 0 over the epochs; ``"constant"`` keeps it.
        loss: ``"logistic"``, or a JAX function in the first term's place: of the margin, of the
            two scores, or of the three vectors. It trains on JAX, and a saved model needs neither.

    References:
        Rendle, Freudenthaler, Gantner and Schmidt-Thieme, BPR: Bayesian Personalized Ranking
        from Implicit Feedback, 2009.

    >>> from recsys_accel import datasets
    >>> BPR(factors=16).fit(datasets.load("cinema")).history_["auc"][-1] > 0.8
    True
    """

    factors: int = 64
    epochs: int = 40
    learning_rate: float = 0.1
    regularization: float = 0.04
    user_regularization: float | None = None
    positive_regularization: float | None = None
    negative_regularization: float | None = None
    item_bias: bool = False
    negatives: str = "adaptive"
    candidates: int = 4
    sampling: str = "shuffle"
    schedule: str = "linear"
    loss: str | Callable[..., Any] = "logistic"

    _kept = 0.5
    _depends_on_threads = True
    _for_training = ("loss",)

    def check_settings(self) -> None:
        super().check_settings()
        check_number("learning_rate", self.learning_rate, 0, 1e20, strict=True)
        check_number("regularization", self.regularization, 0, 1e10)
        for name, penalty in zip(_PENALTIES, self._penalties(), strict=True):
            check_number(name, penalty, 0, 1e10)
        check_choice("item_bias", self.item_bias, [False, True])
        check_choice("negatives", self.negatives, ["uniform", "popularity", "adaptive"])
        check_integer("candidates", self.candidates, most=256)
        check_choice("sampling", self.sampling, ["shuffle", "bootstrap"])
        check_choice("schedule", self.schedule, ["linear", "constant"])
        if isinstance(self.loss, str) and self.loss.startswith(FUNCTION):
            raise SettingError(
                f"A model file does not hold its loss, {self.loss}. To train, "
                "give it again with load(path, 'jax').set_params(loss=)."
            )
        if not callable(self.loss):
            check_choice("Unless it is a function, loss", self.loss, ["logistic"])

    def ends_like_a_longer_fit(self) -> bool:
        return self.schedule == "constant"

    def _training_backend(self) -> Backend:
        return get_backend(
            self.backend, self.device, self.threads, differentiating=callable(self.loss)
        )

    def _footprint(self) -> Footprint:
        return Footprint(2, 4)

    def _penalties(self) -> tuple[float, float, float]:
        user, positive, negative = (
            self.regularization if (own := getattr(self, name)) is None else own
            for name in _PENALTIES
        )
        return user, positive, negative

    def _epochs(self, histories: Histories, backend: Backend, run: Run) -> Iterator[Epoch]:
        rng, width = np.random.default_rng(self.seed), self.factors + bool(self.item_bias)
        users, items = (random_vectors(rng, rows, width, 0.5) for rows in histories.sums.shape)
        users[:, self.factors :], items[:, self.factors :] = 1, 0
        if (start := run.start) is not None:
            users, items = start.carry("user_factors", users), start.carry("item_factors", items)
            users[:, self.factors :] = 1
        if run.done:
            users, items = run.state["user_factors"], run.state["item_factors"]
        users, items = backend.table(users), backend.table(items)
        descend = PairwiseSGD(backend, self._pose(histories, width))

        def parameters() -> Parameters:
            found = {
                "user_factors": unpadded(users, width),
                "item_factors": unpadded(items, width),
            }
            for factors in found.values():
                self._check_stable(range_of(backend, factors))
            return found

        for _, rate, seed in run.steps(rng, self.learning_rate, self.schedule):
            users, items, sums = descend(users, items, rate, seed)
            loss, ordered = (float(total / max(sums.triples, 1)) for total in sums[1:])
            self._check_stable(loss if isinstance(self.loss, str) else 0 * loss)
            yield Epoch({"loss": loss, "auc": ordered}, parameters, parameters)

    def _pose(self, histories: Histories, width: int) -> PairProblem:
        shares = np.ones(histories.sums.shape[1], np.int32)
        if self.negatives == "popularity":
            counts = histories.popularity().astype(np.float64)
            shares = np.maximum(
                shares, np.rint(counts * min(1, _SLOTS / counts.mean())).astype(np.int32)
            )
        return PairProblem(
            histories.preferences,
            histories.sums,
            shares,
            candidates=int(self.candidates) if self.negatives == "adaptive" else 1,
            bootstrap=self.sampling == "bootstrap",
            penalties=self._penalties(),
            trainable=(np.arange(width) < self.factors).astype(np.float32),
            learning_rate=self.learning_rate,
            loss=PairLoss.of(self.loss) if callable(self.loss) else None,
        )

    def _check_stable(self, size: float) -> None:
        if not size < 100:  # Guessing has a loss of 0.69, and sound vectors' entries are near 1.
            raise SettingError(
                f"BPR diverged with learning_rate={self.learning_rate} and "
                f"regularization up to {max(self._penalties())}. Lower learning_rate, or that."
                + " Or else the loss, or its gradient, is not finite."
                * callable(self.loss)
            )

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        users, items = parameters["user_factors"], parameters["item_factors"]
        folder = cache(lambda: self._folder(backend.to_host(items), backend))
        return ProductScorer(
            backend, users, items, lambda new: folder()[0](new), lambda *pair: folder()[1](*pair)
        )

    def _folder(
        self, items: Floats, backend: Backend
    ) -> tuple[Callable[[sparse.csr_array], Floats], Explainer]:
        """Fold in by a closed form, which is quicker than SGD and gives the same answer each time.

        A margin's loss is replaced by the parabola ``(x - _MARGIN)**2 / 8``, of the same curvature
        at 0. Its mean over all items as negatives is a least-squares problem in the centred item
        vectors, whose covariance joins the penalty. A bias adds a linear term, which a shift by its
        ridge regression on the vectors removes.
        """
        centred = items - items.mean(axis=0)
        vectors, bias = centred[:, : self.factors], centred[:, self.factors :].sum(axis=1)
        penalty = 4 * self._penalties()[0]
        system = vectors.T @ vectors + len(items) * penalty * np.eye(self.factors)
        explained = np.linalg.lstsq(system, vectors.T @ bias, rcond=1e-7)[0]
        rest = bias - vectors @ explained
        new_users = NewUsers(backend, vectors, scale=1 / len(items))

        def pose(preferences: sparse.csr_array) -> RowProblems:
            lengths = np.diff(preferences.indptr)
            weights = np.repeat(1 / np.maximum(lengths, 1), lengths).astype(np.float32)
            targets = weights * (_MARGIN - rest[preferences.indices])
            ridge = np.full(len(lengths), penalty, np.float32)
            return RowProblems(
                preferences.indptr, preferences.indices, weights, targets, ridge, None
            )

        def fold_in(preferences: sparse.csr_array) -> Floats:
            users = np.ones((preferences.shape[0], items.shape[1]), np.float32)
            users[:, : self.factors] = new_users.solve(pose(preferences)) - explained
            return users

        def explain(preferences: sparse.csr_array, item: int) -> Reasons:
            return Reasons(preferences.indices, new_users.influences(pose(preferences), item))

        return fold_in, explain
