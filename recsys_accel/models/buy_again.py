"""The baseline to beat where repeat purchases count."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.checks import check_choice
from recsys_accel.data.interactions import Interactions
from recsys_accel.matrices import with_values
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.core.progress import History
from recsys_accel.models.storage import Fitted, Parameters
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import Reasons, Scorer, WeightsScorer
from recsys_accel.serving.server import Server

_TIE_BREAK = 0.001


@dataclass
class BuyAgain(Recommender):
    """Offers what the user took most often, with ``exclude_seen=False``, and then popular items.

    A preference that was taken on ``r`` occasions scores ``1 + log(1 + r)``. Every item also gets a
    thousandth of the share of users who prefer it. Events of one time and one order are one
    occasion. In a log without either that has one row a pair, such as a matrix, ``r`` is the value.

    Args:
        weighted: Whether ``r`` is the pair's summed value, such as its quantity or event weights.

    >>> orders = {"user": [1, 1, 1, 2], "item": ["jam", "tea", "tea", "oat"]}
    >>> BuyAgain().fit(orders).recommend(1, exclude_seen=False).item.tolist()
    ['tea', 'jam', 'oat']
    """

    weighted: bool = False

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("weighted", self.weighted, [False, True])

    def _server(self, fitted: Fitted, histories: Histories, backend: Backend) -> Server:
        if self.weighted:
            return super()._server(fitted, histories, backend)
        occasions = Histories.of(_as_occasions(fitted.log.data))
        scorer = self._scorer(fitted.parameters, occasions, backend)
        return _OccasionServer(fitted.log, occasions, scorer, backend, None)

    def _learn(self, histories: Histories, backend: Backend) -> tuple[Parameters, History]:
        return {"shares": histories.popularity() / np.float32(histories.sums.shape[0])}, {}

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        shares = parameters["shares"]
        weights = sparse.vstack(
            [sparse.eye_array(len(shares)), _TIE_BREAK * shares[None]], "csr", np.float32
        )
        return _RepeatScorer(backend, _rows(histories.preferences), weights, _rows)


def _as_occasions(log: Interactions) -> Interactions:
    """Give the value 1 to one event of each occasion of a preference, and 0 to all others."""
    users, pair = log.pairs()
    if log.times is None and log.orders is None and len(users) == len(log):
        return log
    amounts = log.amounts()
    rows = np.flatnonzero((amounts > 0) & (np.bincount(pair, amounts)[pair] > 0))
    times, orders = log.column("times")[rows], log.column("orders")[rows]
    keys = [orders, times.view(np.int64), pair[rows]]
    order = np.lexsort(keys)
    repeats = np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0)
    repeats &= (~np.isnat(times) | (orders != 0))[order[1:]]
    values = np.zeros(len(log), np.float32)
    values[rows] = 1
    values[rows[order[1:][repeats]]] = 0
    return replace(log, values=values, weights=None)


class _OccasionServer(Server):
    def _histories_of(self, log: Interactions) -> Histories:
        return Histories.of(_as_occasions(log))


def _rows(preferences: sparse.csr_array) -> sparse.csr_array:
    """Return users' own scores, and then a one for the row of popularity."""
    own = with_values(preferences, 1 + np.log1p(preferences.data))
    return sparse.hstack([own, sparse.csr_array(np.ones((own.shape[0], 1)))], "csr", np.float32)


class _RepeatScorer(WeightsScorer):
    def explain(self, query: Any, evidence: Any, item: int) -> Reasons:
        sources, parts = super().explain(query, evidence, item)[:2]
        return Reasons(sources[:-1], parts[:-1], {"popularity": float(parts[-1])})
