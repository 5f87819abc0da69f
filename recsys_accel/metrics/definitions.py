"""The metrics. One of lists is a function from the users' hits to a value for each user."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.errors import SettingError
from recsys_accel.kernels.lists import NOTHING

Values = NDArray[np.float64]


class Hits(NamedTuple):
    """Lists cut at ``k``."""

    found: NDArray[np.bool_]
    """``(users, places)``: whether the item there is relevant. There may be under ``k`` places."""
    relevant: NDArray[np.int64]
    """How many relevant items each user has; at least one."""
    k: int
    items: NDArray[np.int32]
    """What is in each place, or ``NOTHING``."""
    shares: Values
    """For each item of the catalogue, the share of the training users who have it."""

    @property
    def ranks(self) -> NDArray[np.int64]:
        """The rank of each place, from 1."""
        return np.arange(1, self.found.shape[1] + 1)

    @property
    def reachable(self) -> NDArray[np.int64]:
        """The most hits that each user's list could hold."""
        return np.minimum(self.relevant, self.k)


def _ndcg(hits: Hits) -> Values:
    ideal = np.cumsum(1 / np.log2(np.arange(hits.reachable.max()) + 2))
    gain = hits.found @ (1 / np.log2(hits.ranks + 1))
    return np.asarray(gain / ideal[hits.reachable - 1])


def coverage(hits: Hits) -> Values:
    """Return, for all users together, the share of the catalogue that is on any list."""
    listed = np.bincount(hits.items[hits.items != NOTHING])
    return np.array([np.count_nonzero(listed) / len(hits.shares)])


def _novelty(hits: Hits) -> Values:
    bits = np.append(-np.log2(hits.shares), 0)[hits.items].sum(axis=1)
    return np.asarray(bits / np.maximum((hits.items != NOTHING).sum(axis=1), 1))


METRICS: dict[str, Callable[[Hits], Values]] = {
    "precision": lambda hits: hits.found.sum(axis=1) / hits.k,
    "recall": lambda hits: hits.found.sum(axis=1) / hits.relevant,
    "capped_recall": lambda hits: hits.found.sum(axis=1) / hits.reachable,
    "ndcg": _ndcg,
    "hit_rate": lambda hits: np.asarray(hits.found.any(axis=1), np.float64),
    "map": lambda hits: (hits.found * hits.found.cumsum(axis=1)) @ (1 / hits.ranks) / hits.relevant,
    "mrr": lambda hits: hits.found.any(axis=1) / (hits.found.argmax(axis=1) + 1),
    "coverage": coverage,
    "novelty": _novelty,
}
_ALIASES = {"hr": "hit_rate", "hit": "hit_rate", "hitrate": "hit_rate"}


class Metric(NamedTuple):
    """A metric with its cut-off."""

    measure: Callable[[Hits], Values]
    k: int

    @property
    def most(self) -> float:
        """The bound of its values."""
        return math.inf if self.measure is _novelty else 1

    def __call__(self, hits: Hits) -> Values:
        """Return each user's value, from lists that may be longer than ``k``."""
        return self.measure(
            hits._replace(found=hits.found[:, : self.k], items=hits.items[:, : self.k], k=self.k)
        )


class Auc(NamedTuple):
    """The metric of all scores, which needs no list."""

    k: int = 0


class Error(NamedTuple):
    """A metric of ratings: the root of the mean of a power of the errors' sizes."""

    power: int


UNCUT: dict[str, Auc | Error] = {"auc": Auc(), "rmse": Error(2), "mae": Error(1)}


def parse_metric(name: str) -> Metric | Auc | Error:
    """Understand a name such as ``"ndcg@10"`` or ``"rmse"``, in any case."""
    if (uncut := UNCUT.get(str(name).strip().lower())) is not None:
        return uncut
    parts = re.fullmatch(r"(\w+)@([1-9]\d{0,8})", str(name).strip().lower().replace("-", "_"))
    if parts is None or (kind := _ALIASES.get(parts[1], parts[1])) not in METRICS:
        raise SettingError(
            f"Unknown metric {name!r}. Write a name and a cut-off, as in 'ndcg@10'. "
            f"The names are: {', '.join(METRICS)}. Without a cut-off: "
            f"{', '.join(UNCUT)}."
        )
    return Metric(METRICS[kind], int(parts[2]))


def is_of_ratings(name: str) -> bool:
    """Whether a metric measures predicted ratings, rather than lists."""
    return isinstance(parse_metric(name), Error)


def sign_of(name: str) -> int:
    """Return 1 if more of a metric is better, and -1 if less is."""
    return -1 if is_of_ratings(name) else 1
