"""The baseline to beat where repeat purchases count."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.matrices import with_values
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.core.progress import History
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import Reasons, Scorer, WeightsScorer

_TIE_BREAK = 0.001


@dataclass
class BuyAgain(Recommender):
    """Offers what the user has most of, with ``exclude_seen=False``, and then popular items.

    A preference of summed value ``r`` scores ``1 + log(1 + r)``. Every item also gets a thousandth
    of the share of users who prefer it.

    >>> orders = {"user": [1, 1, 1, 2], "item": ["jam", "tea", "tea", "oat"]}
    >>> BuyAgain().fit(orders).recommend(1, exclude_seen=False).item.tolist()
    ['tea', 'jam', 'oat']
    """

    def _learn(self, histories: Histories, backend: Backend) -> tuple[Parameters, History]:
        return {"shares": histories.popularity() / np.float32(histories.sums.shape[0])}, {}

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        shares = parameters["shares"]
        weights = sparse.vstack(
            [sparse.eye_array(len(shares)), _TIE_BREAK * shares[None]], "csr", np.float32
        )
        return _RepeatScorer(backend, _rows(histories.preferences), weights, _rows)


def _rows(preferences: sparse.csr_array) -> sparse.csr_array:
    """Return users' own scores, and then a one for the row of popularity."""
    own = with_values(preferences, 1 + np.log1p(preferences.data))
    return sparse.hstack([own, sparse.csr_array(np.ones((own.shape[0], 1)))], "csr", np.float32)


class _RepeatScorer(WeightsScorer):
    def explain(self, query: Any, evidence: Any, item: int) -> Reasons:
        sources, parts = super().explain(query, evidence, item)[:2]
        return Reasons(sources[:-1], parts[:-1], {"popularity": float(parts[-1])})
