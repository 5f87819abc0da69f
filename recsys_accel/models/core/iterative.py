"""The base of the models that learn in epochs: their loop, early stopping and warm starts."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.checks import check_integer
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.core.progress import History, logging_epochs
from recsys_accel.models.core.storage import Parameters
from recsys_accel.models.core.training import Start, Validation


class Epoch(NamedTuple):
    """What an epoch leaves."""

    figures: dict[str, float]
    parameters: Callable[[], Parameters]
    """Brings them to the host. They may share memory with the next epoch's."""

    def snapshot(self) -> Parameters:
        """Return parameters that later epochs leave alone."""
        return {name: np.array(array) for name, array in self.parameters().items()}


@dataclass
class Iterative(Recommender):
    """A model with a setting ``epochs``, which yields each of them from ``_epochs``."""

    _kept = 1.0
    """The share of each vector's length that an update starts from. A model that relies on
    stopping in time needs less than all, or its updates would add up to too many epochs."""

    @abstractmethod
    def _epochs(self, histories: Any, backend: Backend, start: Start | None, /) -> Iterator[Epoch]:
        """Train from scratch for ``epochs``, or as ``start`` says."""

    def ends_like_a_longer_fit(self) -> bool:
        """Whether a fit with more epochs passes through the very model that this one ends with."""
        return True

    def _update_epochs(self, parameters: Parameters) -> int:
        """Return how many epochs an update of these parameters has by default."""
        return max(2, self._epochs_behind(parameters) // 4)

    def _epochs_behind(self, parameters: Parameters) -> int:
        """Count the epochs of the fit that led to these parameters."""
        return int(parameters.get("best_epoch", [self.get_params()["epochs"]])[0])

    @property
    def best_epoch_(self) -> int:
        """The epoch that ``fit`` kept, from 1: the best on ``validation``, or the last."""
        fitted = self._require_fit()[0]
        return self._as_fitted(fitted)._epochs_behind(fitted.parameters)

    def _train(
        self, histories: Any, backend: Backend, validation: Validation | None, start: Start | None
    ) -> tuple[Parameters, History]:
        if start is not None:
            start = replace(
                start, epochs=start.epochs or self._update_epochs(start.parameters), kept=self._kept
            )
        count, best = self._epochs_behind({}) if start is None else start.epochs, {}
        with logging_epochs(type(self).__name__, count, self.progress) as log:
            for number, epoch in enumerate(self._epochs(histories, backend, start), 1):
                log.add(**epoch.figures)
                if validation is not None:
                    parameters = epoch.snapshot()
                    log.amend(validation=validation.judge(parameters))
                    if not validation.epochs_since_best:
                        best = parameters | {"best_epoch": np.array([number])}
                    if validation.is_exhausted:
                        break
        carried = {
            name: one
            for name, one in (start.parameters if start else {}).items()
            if name == "best_epoch"
        }
        return (best or epoch.parameters()) | carried, log.history

    def snapshots(self, data: Any, epochs: Collection[int]) -> Iterator[Self]:
        """Train once, and yield a fitted model after each of these numbers of epochs.

        The run has the largest number as its ``epochs``. This model itself stays as it is.
        """
        for count in epochs:
            check_integer("epochs", count)
        model, prepared, backend = replace(self).set_params(epochs=max(epochs))._begin(data)
        run = model._epochs(prepared.histories, backend, None)
        with logging_epochs(type(self).__name__, max(epochs), self.progress) as log:
            for count in sorted(set(map(int, epochs))):
                with backend.working():
                    log.resume()
                    while len(log.history.get("epoch", ())) < count:
                        log.add(**(epoch := next(run)).figures)
                history = {name: list(column) for name, column in log.history.items()}
                yield (
                    replace(model)
                    .set_params(epochs=count)
                    ._finish(prepared, epoch.snapshot(), history, backend)
                )


def rates(first: float, schedule: str, epochs: int) -> list[float]:
    """Return each epoch's learning rate: ``"constant"``, or ``"linear"`` towards 0."""
    return [
        float(first) * (1 - epoch / epochs if schedule == "linear" else 1)
        for epoch in range(epochs)
    ]
