"""What a fit may be given beside its settings: prepared data, a judge, or a place to start."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.problems import Integers
from recsys_accel.data.interactions import Interactions
from recsys_accel.models.core.storage import Parameters


class Prepared(NamedTuple):
    """A log in the form that models of one kind of feedback train on, for several fits."""

    feedback: str
    log: Interactions
    histories: Any


class Validation:
    """Scores each epoch's parameters, and counts the epochs since the best."""

    def __init__(
        self, score: Callable[[Parameters], float], sign: int, patience: int | None
    ) -> None:
        self._score, self._sign, self._patience = score, sign, patience
        self._best, self.epochs_since_best = -np.inf, 0

    def judge(self, parameters: Parameters) -> float:
        """Return the score of one more epoch."""
        score = self._score(parameters)
        self.epochs_since_best = (
            0 if self._sign * score > self._best else self.epochs_since_best + 1
        )
        self._best = max(self._best, self._sign * score)
        return score

    @property
    def is_exhausted(self) -> bool:
        """Whether training should stop."""
        return self._patience is not None and self.epochs_since_best >= self._patience


@dataclass(frozen=True)
class Start:
    """An earlier model's parameters, from which an update goes on."""

    parameters: Parameters
    users: Integers
    """Where each of its users is now."""
    items: Integers
    epochs: int
    """To run; 0 leaves that to the model."""
    kept: float = 1.0
    """What vectors are multiplied by."""

    def carry(self, name: str, fresh: NDArray[Any], unit: float = 1.0) -> NDArray[Any]:
        """Overwrite the rows of ``fresh`` that the earlier model had, in this unit."""
        rows = self.users if name.startswith("user") else self.items
        fresh[rows] = self.parameters[name] * ((self.kept if fresh.ndim == 2 else 1) / unit)
        return fresh
