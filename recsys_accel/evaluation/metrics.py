"""The metrics. One of lists is a function from the users' hits to a value for each user."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.errors import SettingError

Values = NDArray[np.float64]


class Hits(NamedTuple):
    """Lists cut at ``k``."""

    found: NDArray[np.bool_]
    """``(users, places)``: whether the item there is relevant. There may be under ``k`` places."""
    relevant: NDArray[np.int64]
    """How many relevant items each user has; at least one."""
    k: int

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


METRICS: dict[str, Callable[[Hits], Values]] = {
    "precision": lambda hits: hits.found.sum(axis=1) / hits.k,
    "recall": lambda hits: hits.found.sum(axis=1) / hits.relevant,
    "capped_recall": lambda hits: hits.found.sum(axis=1) / hits.reachable,
    "ndcg": _ndcg,
    "hit_rate": lambda hits: np.asarray(hits.found.any(axis=1), np.float64),
    "map": lambda hits: (hits.found * hits.found.cumsum(axis=1)) @ (1 / hits.ranks) / hits.relevant,
    "mrr": lambda hits: hits.found.any(axis=1) / (hits.found.argmax(axis=1) + 1),
}
_ALIASES = {"hr": "hit_rate", "hit": "hit_rate", "hitrate": "hit_rate"}


class Metric(NamedTuple):
    """A metric with its cut-off."""

    measure: Callable[[Hits], Values]
    k: int

    def __call__(self, found: NDArray[np.bool_], relevant: NDArray[np.int64]) -> Values:
        """Return each user's value, from lists that may be longer than ``k``."""
        return self.measure(Hits(found[:, : self.k], relevant, self.k))


class Error(NamedTuple):
    """A metric of ratings: the root of the mean of a power of the errors' sizes."""

    power: int


ERRORS = {"rmse": Error(2), "mae": Error(1)}


def parse_metric(name: str) -> Metric | Error:
    """Understand a name such as ``"ndcg@10"`` or ``"rmse"``, in any case."""
    if (error := ERRORS.get(str(name).strip().lower())) is not None:
        return error
    parts = re.fullmatch(r"(\w+)@([1-9]\d{0,8})", str(name).strip().lower().replace("-", "_"))
    if parts is None or (kind := _ALIASES.get(parts[1], parts[1])) not in METRICS:
        raise SettingError(
            f"Unknown metric {name!r}. Write a name and a cut-off, as in 'ndcg@10'. "
            f"The names are: {', '.join(METRICS)}. For ratings, without a cut-off: "
            f"{', '.join(ERRORS)}."
        )
    return Metric(METRICS[kind], int(parts[2]))
