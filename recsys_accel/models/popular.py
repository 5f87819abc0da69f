"""The baseline that every personalised model has to beat."""

from dataclasses import dataclass

from recsys_accel.backends import Backend
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.core.progress import History
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import Scorer, popularity_scorer


@dataclass
class Popular(Recommender):
    """Scores an item by the number of distinct users who prefer it.

    >>> orders = {"user": ["a", "a", "b", "c"], "item": ["tea", "jam", "tea", "oat"]}
    >>> Popular().fit(orders).recommend("c", k=2).item.tolist()
    ['tea', 'jam']
    """

    def _learn(self, histories: Histories, backend: Backend) -> tuple[Parameters, History]:
        return {"popularity": histories.popularity()}, {}

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        return popularity_scorer(backend, parameters["popularity"], histories.sums.shape[0])
