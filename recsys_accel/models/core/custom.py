"""Serving a user's own model, from its ``learn`` and ``score``."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Floats, Integers, Mask
from recsys_accel.errors import SettingError
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection import Selection
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Ratings
from recsys_accel.serving.scorers import Scorer

_BLOCK_SCORES = 1 << 22
_PARTS = ("data", "indices", "indptr", "shape")


def flatten(learned: Any) -> Parameters:
    """Copy what ``learn`` returned into arrays that a model file can hold."""
    if not isinstance(learned, Mapping):
        raise SettingError(f"learn must return a dict of arrays, not {type(learned).__name__}.")
    parameters: Parameters = {}
    for name, one in learned.items():
        if not str(name).isidentifier():
            raise SettingError(f"learn returned {name!r}. Name each array as you would a variable.")
        if sparse.issparse(one):
            matrix = sparse.csr_array(one, copy=True)
            matrix.sum_duplicates()  # Else SciPy would, later, in arrays that are frozen by then.
            parameters |= {f"{name}/{part}": np.array(getattr(matrix, part)) for part in _PARTS}
        elif (array := np.array(one)).dtype.kind in "biuf":
            parameters |= {name: array} if array.ndim else {f"{name}/": array[None]}
        else:
            raise SettingError(
                f"learn returned {name!r} as {type(one).__name__}. Give numbers, "
                "arrays or SciPy matrices."
            )
    return parameters


def unflatten(parameters: Parameters) -> dict[str, Any]:
    """Undo ``flatten``."""
    learned: dict[str, Any] = {}
    for key, array in parameters.items():
        name, slash, part = key.partition("/")
        if not part:
            learned[name] = array[0] if slash else array
        elif part == "shape":
            learned[name] = sparse.csr_array(
                tuple(parameters[f"{name}/{one}"] for one in _PARTS[:3]), tuple(array)
            )
    return learned


class DenseScorer(Scorer):
    """Scores blocks of users' histories by a function. A query is a row of the histories."""

    def __init__(
        self, backend: Backend, users: sparse.csr_array, score: Callable[[sparse.csr_array], Any]
    ) -> None:
        self._backend, self._users, self._score = backend, users, score
        self._block = max(1, _BLOCK_SCORES // users.shape[1])

    def known(self, users: Integers) -> sparse.csr_array:
        return self._users[users]

    def fold_in(self, evidence: Any) -> sparse.csr_array:
        return evidence.matrix if isinstance(evidence, Ratings) else evidence

    def top_k(
        self, queries: sparse.csr_array, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        backend, best = self._backend, TopK.empty(queries.shape[0], k)
        for some in spans(queries.shape[0], self._block):
            scores = self.all_scores(queries[some], some.stop - some.start, queries.shape[1])
            best.items[some], best.scores[some] = Selection(backend.host)(
                scores, k, excluded.take(some), allowed
            )
        return best

    def pairs(self, queries: sparse.csr_array, rows: Integers, items: Integers) -> Floats:
        found = np.empty(len(rows), np.float32)
        for some in spans(queries.shape[0], self._block):
            pairs = slice(*np.searchsorted(rows, [some.start, some.stop]))
            scores = self.all_scores(queries[some], some.stop - some.start, queries.shape[1])
            found[pairs] = scores[rows[pairs] - some.start, items[pairs]]
        return found

    def all_scores(self, queries: sparse.csr_array, users: int, items: int) -> Floats:
        scores = self._score(queries.astype(np.float64, copy=True))
        with np.errstate(over="ignore"):
            scores = np.array(
                scores.toarray() if sparse.issparse(scores) else scores, np.float32, order="C"
            )
        if scores.shape not in ((users, items), (1, items), (items,)):
            raise SettingError(
                f"score returned the shape {scores.shape} for {users:,} users and {items:,} items."
            )
        if not np.isfinite(scores).all():
            raise SettingError("score returned NaN, or a number that is infinite in float32.")
        return scores if scores.shape == (users, items) else np.tile(scores, (users, 1))
