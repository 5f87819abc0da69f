"""The base of the models that learn in epochs: their loop, early stopping and warm starts."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.checks import check_integer
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.files import PathLike
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.core.checkpoints import Checkpoint, Stage, fingerprint
from recsys_accel.models.core.progress import EpochLog, History, logging_epochs
from recsys_accel.models.core.settings import name_of
from recsys_accel.models.core.training import Plan, Prepared, Run, Start
from recsys_accel.models.storage import Parameters


class Epoch(NamedTuple):
    """What an epoch leaves."""

    figures: dict[str, float]
    parameters: Callable[[], Parameters]
    """Gives them where they are, host or device. They may share memory with the next epoch's."""
    state: Callable[[], Parameters] = dict
    """Does so with all that the next epoch needs, for ``Run.state``."""

    def snapshot(self, backend: Backend) -> Parameters:
        """Return parameters on the host, which later epochs leave alone."""
        return {
            name: np.array(backend.to_host(one), order="C")
            for name, one in self.parameters().items()
        }

    def snapshot_to_validate(self, backend: Backend) -> Parameters:
        """Leave them on a device that prepares its own data, if it has room."""
        if backend.preparing.xp is not np:
            parameters = self.parameters()
            # For these, for the best so far, and for a scorer's own layout of them.
            if 3 * sum(one.nbytes for one in parameters.values()) < backend.free_bytes():
                return {name: one.copy() for name, one in parameters.items()}
        return self.snapshot(backend)


def _on_host(backend: Backend, parameters: Parameters) -> Parameters:
    return {name: np.ascontiguousarray(backend.to_host(one)) for name, one in parameters.items()}


@dataclass
class Iterative(Recommender):
    """A model with a setting ``epochs``, which yields each of them from ``_epochs``."""

    _kept = 1.0
    """The share of each vector's length that an update starts from. A model that relies on
    stopping in time needs less than all, or its updates would add up to too many epochs."""

    @abstractmethod
    def _epochs(self, histories: Any, backend: Backend, run: Run, /) -> Iterator[Epoch]:
        """Yield the epochs that are left of a run."""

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

    def _checkpoint(
        self, path: PathLike, seconds: float, log: TrainingLog, validation: str, team: Team = ALONE
    ) -> Checkpoint:
        settings = self._model_settings()
        functions = [name for name, one in settings.items() if callable(one)]
        job = {
            "settings": f"{self._saved_as} {settings | dict.fromkeys(functions)}",
            "functions": ", ".join(name_of(settings[name]) for name in functions),
            "data": fingerprint(log.data, team, latest=self.feedback == "ratings"),
            "validation": validation,
        }
        return Checkpoint(path, seconds, job, team, guards=log.meaning.guards)

    def _train(self, histories: Any, backend: Backend, plan: Plan) -> tuple[Parameters, History]:
        validation, start, checkpoint = plan
        stage = (checkpoint and checkpoint.read()) or Stage({}, {}, {})
        if stage.finished:
            return stage.best, stage.history
        with backend.team.together():
            self._require_memory(histories, backend)
        run, best = self._run(start, stage), stage.best
        with logging_epochs(type(self).__name__, run.epochs, self.progress, stage.history) as log:
            for number, epoch in enumerate(self._epochs(histories, backend, run), run.done + 1):
                log.add(**epoch.figures)
                if validation is not None:
                    parameters = epoch.snapshot_to_validate(backend)
                    log.amend(validation=validation.score(parameters))
                    waited = validation.epochs_since_best(log.history["validation"])
                    if not waited:
                        best = parameters | {"best_epoch": np.array([number])}
                    elif waited == validation.patience:
                        break
                    del parameters
                if checkpoint is not None and checkpoint.is_due and number < run.epochs:
                    state = _on_host(backend, epoch.state())
                    checkpoint.write(Stage(log.history, state, _on_host(backend, best)))
                    log.resume()
        best = _on_host(backend, best or epoch.parameters())
        if start is not None and "best_epoch" in start.parameters:
            best["best_epoch"] = start.parameters["best_epoch"]
        if checkpoint is not None:
            checkpoint.write(Stage(log.history, {}, best, finished=True))
        return best, log.history

    def _run(self, start: Start | None, stage: Stage) -> Run:
        if start is None:
            done = len(stage.history.get("epoch", ()))
            return Run(self._epochs_behind({}), None, done, stage.state)
        epochs = start.epochs or self._update_epochs(start.parameters)
        return Run(epochs, replace(start, kept=self._kept))

    def snapshots(self, data: Any, epochs: Collection[int]) -> Iterator[Self]:
        """Train once, and yield a fitted model after each of these numbers of epochs.

        The run has the largest number as its ``epochs``. This model itself stays as it is.
        """
        for count in epochs:
            check_integer("epochs", count)
        model, prepared, backend = replace(self).set_params(epochs=max(epochs))._begin(data)
        model._require_memory(prepared.histories, backend)
        run = model._epochs(prepared.histories, backend, Run(int(max(epochs))))
        with logging_epochs(type(self).__name__, max(epochs), self.progress) as log:
            for count in sorted(set(map(int, epochs))):
                yield model._snapshot(count, run, log, prepared, backend)

    @explaining_exhaustion
    def _snapshot(
        self, count: int, run: Iterator[Epoch], log: EpochLog, prepared: Prepared, backend: Backend
    ) -> Self:
        """Train on until ``count`` epochs are done, and return that model."""
        with backend.working():
            log.resume()
            while len(log.history.get("epoch", ())) < count:
                log.add(**(epoch := next(run)).figures)
        history = {name: list(column) for name, column in log.history.items()}
        shorter = replace(self).set_params(epochs=count)
        return shorter._finish(prepared, epoch.snapshot(backend), history, backend)
