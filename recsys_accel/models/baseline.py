"""The ratings that every personalised model has to beat."""

from collections.abc import Iterator
from dataclasses import dataclass

from recsys_accel.backends import Backend
from recsys_accel.checks import check_integer
from recsys_accel.models.core.iterative import Epoch, Iterative
from recsys_accel.models.core.training import Run
from recsys_accel.models.ratings.biases import SIDES, BiasFit, Penalty, check_penalty
from recsys_accel.models.ratings.centers import SWEEPS, Center
from recsys_accel.models.ratings.factors import CenteredScorer
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Ratings
from recsys_accel.serving.scorers import Scorer

_PENALTIES = ("item_regularization", "user_regularization")


@dataclass
class Baseline(RatingModel, Iterative):
    """Predicts the mean rating plus a bias of the user and a bias of the item.

    It minimises ``sum(weight * error**2) + λ_user * sum(b[u]**2) + λ_item * sum(b[i]**2)``, by
    solving for the items and the users in turn.

    Args:
        regularization: The default of both weights: a bias is shrunk as if it had this many more
            ratings at the mean. ``"auto"`` estimates the best number from the data.
        user_regularization: ``λ_user``.
        item_regularization: ``λ_item``.
        epochs: Sweeps over the items, then the users.

    >>> ratings = {"user": [1, 1, 2], "item": ["tea", "jam", "tea"], "rating": [5, 3, 4]}
    >>> Baseline(0, epochs=50).fit(ratings).predict(2, "tea").round(2).tolist()
    [4.0]
    """

    regularization: Penalty = "auto"
    user_regularization: Penalty | None = None
    item_regularization: Penalty | None = None
    epochs: int = SWEEPS

    def check_settings(self) -> None:
        super().check_settings()
        check_penalty("regularization", self.regularization)
        for name, penalty in zip(_PENALTIES, self._penalties(), strict=True):
            check_penalty(name, penalty)
        check_integer("epochs", self.epochs)

    def _penalties(self) -> list[Penalty]:
        return [
            self.regularization if (own := getattr(self, name)) is None else own
            for name in _PENALTIES
        ]

    def _update_epochs(self, parameters: Parameters) -> int:
        return self.epochs  # They are cheap, so an update starts afresh.

    def _epochs(self, ratings: Ratings, backend: Backend, run: Run) -> Iterator[Epoch]:
        fit = BiasFit(ratings, dict(zip(SIDES, self._penalties(), strict=True)), backend.host)
        for epoch in range(run.epochs):  # Those before a checkpoint are cheap to do again.
            fit.sweep()
            if epoch >= run.done:
                yield Epoch({"loss": fit.loss() * ratings.scale.spread**2}, fit.parameters)

    def _scorer(self, parameters: Parameters, ratings: Ratings, backend: Backend) -> Scorer:
        return CenteredScorer(backend, Center.of(parameters, ratings))
