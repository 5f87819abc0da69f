"""The base of the models that predict ratings."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import SettingError
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.ratings.serving import RatingServer
from recsys_accel.models.storage import Fitted
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.server import Server


@dataclass
class RatingModel(Recommender):
    """A model whose ``_learn`` and ``_scorer`` get ``Ratings``, while ``feedback`` says so."""

    feedback = "ratings"

    def _histories(self, log: Interactions, team: Team = ALONE) -> Any:
        return (Ratings if self.feedback == "ratings" else Histories).of(log, team)

    def _server(self, fitted: Fitted, histories: Any, backend: Backend) -> Server:
        if self.feedback != "ratings":
            return super()._server(fitted, histories, backend)
        learned = fitted.parameters, histories, backend
        return RatingServer(
            fitted.log,
            histories,
            self._scorer(*learned),
            backend,
            self._finders(*learned),
            fitted.parameters,
        )

    def _refuse_unused(self, **feedback_of: str) -> None:
        """Raise if a setting was changed that only the other kind of feedback uses."""
        for name, feedback in feedback_of.items():
            if feedback != self.feedback and getattr(self, name) != getattr(type(self), name):
                raise SettingError(
                    f"{name}={getattr(self, name)!r} has a meaning only with feedback={feedback!r}."
                )

    def _learned(self, name: str) -> NDArray[Any]:
        parameters = self._require_fit()[0].parameters
        if name not in parameters:
            raise AttributeError(
                f"With the settings of its fit, this {type(self).__name__} has no {name}_."
            )
        return parameters[name]

    @property
    def mean_(self) -> float:
        """The mean rating, to which the other terms are added."""
        return float(self._learned("mean")[0])

    @property
    def user_biases_(self) -> Doubles:
        """In the order of ``user_ids_``."""
        return self._learned("user_biases")

    @property
    def item_biases_(self) -> Doubles:
        """In the order of ``item_ids_``."""
        return self._learned("item_biases")
