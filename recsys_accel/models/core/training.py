"""What a fit may be given beside its settings: prepared data, a judge, or a place to start."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.types import Integers
from recsys_accel.data.ids import ABSENT
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.models.core.checkpoints import Checkpoint
from recsys_accel.models.storage import Parameters


class Prepared(NamedTuple):
    """A log in the form that models of one kind of feedback train on, for several fits."""

    feedback: str
    log: TrainingLog
    histories: Any


class Validation(NamedTuple):
    """How each epoch's parameters are scored, and when that ends a fit."""

    score: Callable[[Parameters], float]
    sign: int
    """1 if more is better, and -1 if less is."""
    patience: int | None

    def epochs_since_best(self, scores: list[float]) -> int:
        """Count the scores after the first of the best."""
        return len(scores) - 1 - int(np.argmax(self.sign * np.array(scores)))


@dataclass(frozen=True)
class Start:
    """An earlier model's parameters, from which an update goes on."""

    parameters: Parameters
    users: Integers
    """Where each of its users is now, or ``ABSENT`` if a filter no longer keeps them."""
    items: Integers
    epochs: int
    """To run; 0 leaves that to the model."""
    kept: float = 1.0
    """What vectors are multiplied by."""

    def carry(self, name: str, fresh: NDArray[Any], unit: float = 1.0) -> NDArray[Any]:
        """Overwrite the rows of ``fresh`` that the earlier model had, in this unit."""
        rows = self.users if name.startswith("user") else self.items
        stay, factor = rows != ABSENT, (self.kept if fresh.ndim == 2 else 1) / unit
        fresh[rows[stay]] = self.parameters[name][stay] * factor
        return fresh


class Plan(NamedTuple):
    """What a model with epochs does beside plain training."""

    validation: Validation | None = None
    start: Start | None = None
    checkpoint: Checkpoint | None = None


class Run(NamedTuple):
    """The epochs to train."""

    epochs: int
    start: Start | None = None
    done: int = 0
    """How many of them a checkpoint has behind it."""
    state: Mapping[str, NDArray[Any]] = MappingProxyType({})
    """What the last of those left."""

    def steps(
        self, rng: np.random.Generator, rate: float, schedule: str
    ) -> Iterator[tuple[int, float, int]]:
        """Yield the number, from 1, the learning rate and the seed of each epoch that is left."""
        for number, current in enumerate(rates(rate, schedule, self.epochs), 1):
            seed = int(rng.integers(2**31))
            if number > self.done:
                yield number, current, seed


def rates(first: float, schedule: str, epochs: int) -> list[float]:
    """Return each epoch's learning rate: ``"constant"``, or ``"linear"`` towards 0."""
    return [
        float(first) * (1 - epoch / epochs if schedule == "linear" else 1)
        for epoch in range(epochs)
    ]
