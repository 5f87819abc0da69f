"""Matrix factorisation of ratings by stochastic gradient descent, with Koren's techniques."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.problems import Floats, Integers
from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.errors import SettingError
from recsys_accel.models.factor_model import FactorModel
from recsys_accel.models.progress import History, logging_epochs
from recsys_accel.models.ratings import time_terms
from recsys_accel.models.ratings.biases import BiasFit, Penalty, check_penalty, plain_terms
from recsys_accel.models.ratings.descent import Descent, Penalties
from recsys_accel.models.ratings.factors import RidgeUsers, natural_penalty
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.ratings.signals import shares
from recsys_accel.models.ratings.table import Doubles, Ratings
from recsys_accel.models.scorers import Scorer
from recsys_accel.models.storage import Parameters

_USUAL_STOPPING = 2.5
"""Steps that start near zero hold a vector back like a ridge of one over the sum of the epochs'
rates. This is that ridge under the defaults."""

_WARM_UP = 20  # Epochs over which an L1 penalty sets in. At once, it would zero the small start.
_WORST = 4  # The mean squared error of a sound fit, in variances. The mean rating alone has 1.


@dataclass(eq=False, repr=False)
class FunkSVD(FactorModel, RatingModel):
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
        if self.temporal in (True, False):
            return time_terms.NAMES if self.temporal else ()
        return self.temporal if isinstance(self.temporal, list | tuple) else [repr(self.temporal)]

    def _rates(self) -> list[float]:
        fall = (self.schedule == "linear") / self.epochs
        return [self.learning_rate * (1 - fall * epoch) for epoch in range(self.epochs)]

    def _row_penalty(self, counts: Integers) -> Doubles:
        """Return the sum of the penalty's weights over rows with these numbers of ratings."""
        if not isinstance(self.regularization, str):
            return float(self.regularization) * counts
        if self.penalty == "l1":  # In proportion to the size of one factor.
            return (3 + 0.06 * counts) / math.sqrt(self.factors)
        return natural_penalty(counts) - _USUAL_STOPPING

    def _signal_penalty(self, counts: Integers) -> Doubles:
        if isinstance(self.implicit_regularization, str):
            return 25 + 0.25 * counts
        return float(self.implicit_regularization) * counts

    def _learn(self, ratings: Ratings, backend: Backend) -> tuple[Parameters, History]:
        names, terms = self._time_terms(), plain_terms(ratings) if self.biases else {}
        layout = (
            time_terms.lay_out(ratings, names, self.periods, self.drift_exponent) if names else {}
        )
        terms |= time_terms.TimeTerms(layout, ratings.matrix.shape[1]).of_training(ratings)
        start = BiasFit(ratings, terms, [self.bias_regularization] * len(terms))
        start.sweep()
        penalties = Penalties(
            self._row_penalty(ratings.user_counts),
            self._row_penalty(ratings.item_counts),
            self._signal_penalty(ratings.item_counts) if self.implicit else None,
            lasso=self.penalty == "l1",
        )
        rng = np.random.default_rng(self.seed)
        descent = Descent(backend, ratings, start, penalties, self.factors, self.learning_rate, rng)
        with logging_epochs("FunkSVD", self.epochs, self.progress) as log:
            for epoch, rate in enumerate(self._rates(), 1):
                loss = descent.step(rate, int(rng.integers(2**31)))
                self._check_stable(loss)
                descent.settle(rate, min(1, epoch / min(_WARM_UP, self.epochs)))
                log.add(loss=loss * ratings.scale.spread**2)
        parameters = descent.parameters()
        for side in ("user", "item"):  # The last steps' errors were not seen.
            self._check_stable(
                float(np.ptp(parameters[f"{side}_factors"])) / 100 / math.sqrt(ratings.scale.spread)
            )
        return parameters | layout, log.history

    def _check_stable(self, size: float) -> None:
        if not size < _WORST:
            raise SettingError(
                f"FunkSVD diverged with learning_rate={self.learning_rate}. Lower learning_rate."
            )

    def _scorer(self, parameters: Parameters, ratings: Ratings, backend: Backend) -> Scorer:
        def ridge(counts: Integers) -> Doubles:
            if self.penalty == "l1":
                return natural_penalty(counts)
            return self._row_penalty(counts) + 1 / sum(self._rates())

        def sums(new: Ratings) -> Floats:
            return np.asarray(shares(new) @ parameters["implicit_factors"])

        return RidgeUsers(
            backend, parameters, ratings, ridge, sums if self.implicit else None
        ).scorer()
