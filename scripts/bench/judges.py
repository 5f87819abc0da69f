"""The one evaluator that every contestant faces."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

import recsys_accel as ra
from bench.contestants import ALPHA, REGULARIZATION, Factors
from recsys_accel.backends import Backend
from recsys_accel.metrics.definitions import METRICS, Hits
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import ProductScorer, Scorer


@dataclass
class Given(ra.Recommender):
    """Serves factors that some library trained."""

    users: Any = None
    items: Any = None

    def _learn(self, histories: Histories, backend: Backend) -> Any:
        return {}, {}

    def _scorer(self, parameters: Any, histories: Histories, backend: Backend) -> Scorer:
        return ProductScorer(backend, self.users, self.items, lambda new: new @ self.items)


def judge_als(
    train: sparse.csr_array, test: sparse.csr_array, factors: Factors
) -> dict[str, float]:
    """Return the objective in float64, and NDCG on the held-out part."""
    users, items = (np.asarray(side, np.float64) for side in factors)
    loss = ((users.T @ users) * (items.T @ items)).sum()
    loss += REGULARIZATION * ((users**2).sum() + (items**2).sum())
    rows, columns = train.nonzero()
    for first in range(0, len(rows), 4096):
        some = slice(first, first + 4096)
        scores = np.einsum("nk,nk->n", users[rows[some]], items[columns[some]])
        loss += ((1 + ALPHA) * (1 - scores) ** 2 - scores**2).sum()
    model = Given(users.astype(np.float32), items.astype(np.float32)).fit(train)
    return {"loss": float(loss), **ra.evaluate(model, test, "ndcg@10")}


def judge_lists(train: sparse.csr_array, model: Any, lists: Any) -> dict[str, float]:
    """Return the share of a sample of lists that equal float64's, in the same order."""
    users = np.arange(0, len(lists), max(1, len(lists) // 1000))
    users = users[np.diff(train.indptr)[users] > 0]
    scores = model.user_factors_[users].astype(np.float64) @ model.item_factors_.T
    scores[train[users].nonzero()] = -np.inf
    right = np.argsort(-scores, axis=1, kind="stable")[:, :10]
    return {"same_lists": float((right == lists[users]).all(axis=1).mean())}


def judge_ranking(test: sparse.csr_array, lists: Any) -> dict[str, float]:
    """Return the NDCG of a list for each row of ``test``."""
    users = np.arange(len(lists)).repeat(10)
    found = test[users, lists.flatten()].reshape(lists.shape) > 0
    return {
        "ndcg@10": float(
            METRICS["ndcg"](
                Hits(found & (lists >= 0), np.diff(test.indptr), 10, lists, np.ones(0))
            ).mean()
        )
    }


def judge_ratings(test: sparse.csr_array, ratings: Any) -> dict[str, float]:
    """Return the RMSE of predictions for the entries of ``test``, clipped to its scale."""
    errors = np.clip(ratings, test.data.min(), test.data.max()) - test.data
    return {"rmse": float(np.sqrt(np.mean(errors**2)))}
