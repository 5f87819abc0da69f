"""Matrix factorisation of ratings by stochastic gradient descent, with Koren's techniques."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Floats, Integers
from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.errors import SettingError
from recsys_accel.models.core.iterative import Epoch, Iterative
from recsys_accel.models.core.training import Run, rates
from recsys_accel.models.factors.model import FactorModel, Footprint, random_vectors, range_of
from recsys_accel.models.ratings import time_terms
from recsys_accel.models.ratings.biases import SIDES, BiasFit, Penalty, check_penalty
from recsys_accel.models.ratings.descent import Descent, Penalties
from recsys_accel.models.ratings.factors import RidgeUsers, carry_over, natural_penalty
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.scorers import Scorer

_WARM_UP = 20  # Epochs over which an L1 penalty sets in. At once, it would zero the small start.
_START = 0.3  # The length of the first vectors.
_SPARE = 8  # With this many factors, two can start as stand-ins for absent biases.
_WORST = 4  # The mean squared error of a sound fit, in variances. The mean rating alone has 1.


@dataclass
class FunkSVD(FactorModel, RatingModel, Iterative):
    """Predicts ``mean + b[u] + b[i] + p[u] @ q[i]``, learned one observed rating at a time.

    In standard deviations of the ratings, each step lowers::

        (weight * error**2 + regularization * (|p[u]|**2 + |q[i]|**2)) / 2

    and its share of the biases' penalty. The weights are the data's own. The techniques combine
    freely. ``history_["loss"]`` is each epoch's weighted mean squared error.

    Args:
        factors: The length of each vector.
        epochs: Each visits every rating once.
        learning_rate: That of the first epoch.
        regularization: For each rating. ``"auto"`` holds rows with few ratings more tightly.
        penalty: ``"l2"``, or ``"l1"``: ``regularization`` times the sum of the factors' sizes,
            which makes many of them exactly zero.
        biases: Whether users and items have biases.
        bias_regularization: As ``Baseline``'s ``regularization``, for the time terms too.
        implicit: Whether ``p[u]`` includes ``sum(y[j]) / sqrt(n)`` over the user's ``n`` rated
            items, as in SVD++.
        implicit_regularization: The L2 penalty of ``y[j]``, for each rating of item ``j``.
        temporal: ``True`` for all, or some of ``"period"``, a bias of the item in each period;
            ``"drift"``, ``a[u] * sign(t - t[u]) * |t - t[u]|**drift_exponent`` from the user's
            mean day; and ``"day"``, a bias of the user on each day.
        periods: How many, each with about as many ratings.
        drift_exponent: Koren's β.
        schedule: ``"constant"``, or ``"linear"``, which lowers the rate towards 0.

    References:
        Koren, Bell and Volinsky, Matrix Factorization Techniques for Recommender Systems, 2009.
        Koren, Factorization Meets the Neighborhood, 2008, for the implicit signals.
        Koren, Collaborative Filtering with Temporal Dynamics, 2009.

    >>> from recsys_accel import datasets, evaluate, split
    >>> train, test = split.random(datasets.load("cinema"))
    >>> evaluate(FunkSVD(implicit=True, temporal=True).fit(train), test)["rmse"] < 0.65
    True
    """

    factors: int = 100
    epochs: int = 40
    learning_rate: float = 0.01
    regularization: Penalty = "auto"
    penalty: str = "l2"
    biases: bool = True
    bias_regularization: Penalty = "auto"
    implicit: bool = False
    implicit_regularization: Penalty = "auto"
    temporal: bool | str | Sequence[str] = False
    periods: int = 30
    drift_exponent: float = 0.4
    schedule: str = "constant"

    _kept = 0.75
    _depends_on_threads = True

    def check_settings(self) -> None:
        super().check_settings()
        check_number("learning_rate", self.learning_rate, 1e-10, 1e10)
        for name in ("regularization", "bias_regularization", "implicit_regularization"):
            check_penalty(name, getattr(self, name))
        check_choice("penalty", self.penalty, ["l2", "l1"])
        check_choice("biases", self.biases, [True, False])
        check_choice("implicit", self.implicit, [False, True])
        for name in self._time_terms():
            check_choice("Unless it is True or False, temporal", name, time_terms.NAMES)
        check_integer("periods", self.periods, most=1000)
        check_number("drift_exponent", self.drift_exponent, 0, 2)
        check_choice("schedule", self.schedule, ["constant", "linear"])

    @property
    def implicit_factors_(self) -> Floats:
        """``y``, in the order of ``item_ids_``. ``user_factors_`` already includes their sums."""
        return self._learned("implicit_factors")

    def _time_terms(self) -> Sequence[str]:
        if isinstance(self.temporal, str):
            return re.split(r"\s*[,+]\s*", self.temporal)
        if isinstance(self.temporal, bool | np.bool_):
            return time_terms.NAMES if self.temporal else ()
        return self.temporal if isinstance(self.temporal, list | tuple) else [repr(self.temporal)]

    def ends_like_a_longer_fit(self) -> bool:
        return self.schedule == "constant" and (self.penalty == "l2" or self.epochs >= _WARM_UP)

    def _stopping(self, parameters: Parameters) -> float:
        """Return the ridge by which steps that start near zero, and stop, hold a vector back."""
        return 1 / sum(
            rates(self.learning_rate, self.schedule, self.epochs)[: self._epochs_behind(parameters)]
        )

    def _footprint(self) -> Footprint:
        terms, copies = self._time_terms(), 2.3 + 5 * self.implicit + 4.3 * (self.penalty == "l1")
        for_a_pair = 28 + 16 * self.implicit + 32 * len(terms)
        return Footprint(copies, for_a_pair, 48 * self.periods * ("period" in terms))

    def _row_penalty(self, counts: Integers) -> Doubles:
        """Return the sum of the penalty's weights over rows with these numbers of ratings."""
        if not isinstance(self.regularization, str):
            return float(self.regularization) * counts
        if self.penalty == "l1":  # In proportion to the size of one factor.
            return (3 + 0.06 * counts) / math.sqrt(self.factors)
        # Less what stopping adds under the defaults.
        return natural_penalty(counts) - 1 / (FunkSVD.learning_rate * FunkSVD.epochs)

    def _signal_penalty(self, counts: Integers) -> Doubles:
        if isinstance(self.implicit_regularization, str):
            return 25 + 0.25 * counts
        return float(self.implicit_regularization) * counts

    def _epochs(self, ratings: Ratings, backend: Backend, run: Run) -> Iterator[Epoch]:
        names = self._time_terms()
        layout = (
            time_terms.lay_out(ratings, names, self.periods, self.drift_exponent) if names else {}
        )
        in_time = time_terms.TimeTerms(layout, ratings.matrix.shape[1]).of_training(ratings)
        terms = [*(SIDES if self.biases else ()), *in_time]
        rng, spread = np.random.default_rng(self.seed), ratings.scale.spread
        with backend.preparing.allowing_float64():
            fit = BiasFit(ratings, dict.fromkeys(terms, self.bias_regularization), backend, in_time)
            fit.sweep()
            counts = {side: term.counts for side, term in fit.sides.items()}
            vectors = self._first_vectors(counts, rng)
            if run.start is not None:
                carry_over(run.start, vectors, fit, spread)
            penalties = self._penalties(counts)
            descent = Descent(backend, ratings, fit, penalties, vectors, self.learning_rate)
        fit.release()
        del in_time

        def parameters() -> Parameters:
            found = descent.parameters()
            for side in ("user", "item"):  # The last steps' errors were not seen.
                self._check_stable(
                    range_of(backend, found[f"{side}_factors"]) / 10 / math.sqrt(spread)
                )
            return found | layout

        def state() -> Parameters:
            return descent.state() | {"least_loss": np.array([least])}

        warm_up, least = min(_WARM_UP, self.epochs) if run.start is None else 1, math.inf
        if run.done:
            descent.restore(run.state)
            least = float(run.state["least_loss"][0])
        for epoch, rate, seed in run.steps(rng, self.learning_rate, self.schedule):
            loss = descent.step(rate, seed)
            self._check_stable(math.inf if loss > max(1, 2 * least) else loss)
            least = min(least, loss)
            descent.settle(rate, min(1, epoch / warm_up))
            yield Epoch({"loss": loss * spread**2}, parameters, state)

    def _first_vectors(
        self, counts: Mapping[str, Integers], rng: np.random.Generator
    ) -> dict[str, Floats]:
        vectors = {}
        for column, side in enumerate(("user", "item")):
            vectors[side] = random_vectors(rng, len(counts[side]), self.factors, _START)
            if not self.biases and self.factors >= _SPARE:
                # Opposite a column of ones, a factor learns a bias, without first having to grow.
                vectors[side][:, column] = 1
            vectors[side][counts[side] == 0] = 0
        return vectors | ({"implicit": np.zeros_like(vectors["item"])} if self.implicit else {})

    def _penalties(self, counts: Mapping[str, Integers]) -> Penalties:
        return Penalties(
            self._row_penalty(counts["user"]),
            self._row_penalty(counts["item"]),
            self._signal_penalty(counts["item"]) if self.implicit else None,
            lasso=self.penalty == "l1",
        )

    def _check_stable(self, size: float) -> None:
        if not size < _WORST:
            raise SettingError(
                f"FunkSVD diverged with learning_rate={self.learning_rate}. Lower learning_rate."
            )

    def _scorer(self, parameters: Parameters, ratings: Ratings, backend: Backend) -> Scorer:
        def ridge(counts: Integers) -> Doubles:
            if self.penalty == "l1":
                return natural_penalty(counts)
            return self._row_penalty(counts) + self._stopping(parameters)

        return RidgeUsers(backend, parameters, ratings, ridge).scorer()
