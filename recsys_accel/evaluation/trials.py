"""Running settings over folds, so that what they share is done once."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recsys_accel.evaluation.folds import Fold, describe_failure, released
from recsys_accel.evaluation.spaces import Settings
from recsys_accel.evaluation.workers import Workers
from recsys_accel.models import Recommender
from recsys_accel.models.core.iterative import Iterative
from recsys_accel.serving.histories import Histories


@dataclass(eq=False)
class Trial:
    """One combination of settings, and how it has done."""

    settings: Settings
    by_fold: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0
    """Of training, over all folds. Epochs that trials share count for each."""
    error: Exception | None = None

    @property
    def scores(self) -> list[float]:
        """One for each fold."""
        return [score for _, score in sorted(self.by_fold.items())]

    @property
    def score(self) -> float:
        """The mean over the folds."""
        return float(np.mean(self.scores))

    def row(self, metric: str) -> dict[str, Any]:
        """Return the trial's line of the table."""
        shown = {name: getattr(one, "__name__", one) for name, one in self.settings.items()}
        if self.error is not None:
            return {**shown, "error": describe_failure(self.error)}
        spread = {"std": float(np.std(self.scores, ddof=1))} if len(self.scores) > 1 else {}
        return {
            **shown,
            metric: self.score,
            **spread,
            "fit_seconds": self.seconds / len(self.scores),
        }


@dataclass(frozen=True)
class Runner:
    """Fills in trials of one model. A trial that fails is marked, and runs on no further fold."""

    model: Recommender
    metric: str
    workers: Workers
    advance: Callable[[int], object]
    """Hears of each trial that has finished a fold."""

    def run(self, trials: list[Trial], folds: Iterable[Fold]) -> None:
        """Run all trials on each fold in turn, so that few folds are held at a time."""
        groups, given = self._groups(trials), deque[tuple[int, list[Trial]]]()

        def tasks() -> Iterator[tuple[Any, ...]]:
            for number, fold in enumerate(folds):
                for group in groups:
                    if waiting := [trial for trial in group if trial.error is None]:
                        models = [self.workers.fixed(self._model_of(one)) for one in waiting]
                        given.append((number, waiting))
                        yield models, fold, self.metric

        for outcomes in self.workers.map(_run_group, tasks()):
            number, group = given.popleft()
            for trial, outcome in zip(group, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    trial.error = trial.error or outcome
                elif trial.error is None:
                    trial.by_fold[number] = outcome[0]
                    trial.seconds += outcome[1]
            self.advance(len(group))

    def _model_of(self, trial: Trial) -> Recommender:
        return replace(self.model, progress=False).set_params(**trial.settings)

    def _groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Join the trials that one run passes through, and check each one's settings."""
        groups: dict[Any, list[Trial]] = {}
        for at, trial in enumerate(trials):
            model = self._model_of(trial)
            try:
                model.check_settings()
            except Exception as error:
                trial.error = error
                continue
            shares = isinstance(model, Iterative) and model.ends_like_a_longer_fit()
            others = [
                (name, id(one) if callable(one) else repr(one))
                for name, one in model.get_params().items()
                if name != "epochs"
            ]
            groups.setdefault(tuple(others) if shares else at, []).append(trial)
        return list(groups.values())


def _run_group(models: list[Recommender], fold: Fold, metric: str) -> list[Any]:
    """Return each model's score and seconds, or its error. They differ at most in their epochs."""
    found, failure = {}, None
    try:
        for model, seconds in _fits(models, fold):
            found[_epochs_of(model)] = fold.evaluate(model, metric)[metric], seconds
    except Exception as error:  # A user's own model can fail in any way.
        failure = released(error)
    return [found.get(_epochs_of(model), failure) for model in models]


def _fits(models: list[Recommender], fold: Fold) -> Iterator[tuple[Recommender, float]]:
    model = models[0]
    data, started = fold.prepared_for(model), time.perf_counter()
    if isinstance(data.histories, Histories):
        data.histories.share_work()
    if len(models) > 1 and isinstance(model, Iterative):
        for fitted in model.snapshots(data, list(map(_epochs_of, models))):
            yield fitted, sum(fitted.history_["seconds"])
    else:
        yield model.fit(data), time.perf_counter() - started


def _epochs_of(model: Recommender) -> Any:
    return getattr(model, "epochs", None)
