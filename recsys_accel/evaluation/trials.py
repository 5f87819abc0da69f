"""Running settings over folds, so that what they share is done once."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import numpy as np

from recsys_accel.backends.threads import on_this_thread
from recsys_accel.errors import RecsysError
from recsys_accel.evaluation.folds import Fold, describe_failure, released
from recsys_accel.evaluation.spaces import Settings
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
    jobs: int
    advance: Callable[[int], object]
    """Hears of each trial that has finished a fold."""

    def run(self, trials: list[Trial], folds: Iterable[Fold]) -> None:
        """Run all trials on each fold in turn, so that few folds are held at a time."""
        from joblib import Parallel, delayed

        groups, stop = self._groups(trials), Event()

        def tasks() -> Iterator[Any]:
            for number, fold in enumerate(folds):
                for group in groups:
                    with suppress(RecsysError):  # The trial will meet it again, and report it.
                        histories = fold.prepared_for(self._model_of(group[0])).histories
                        if isinstance(histories, Histories):
                            histories.share_work()
                    yield delayed(self._run_group)(group, number, fold, stop)

        try:
            Parallel(self.jobs, require="sharedmem", batch_size=1)(tasks())
        finally:
            stop.set()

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

    def _run_group(self, group: list[Trial], number: int, fold: Fold, stop: Event) -> None:
        waiting = [trial for trial in group if trial.error is None]
        with on_this_thread(stop) if self.jobs > 1 else nullcontext():
            try:
                for model, seconds in self._fits(list(waiting), fold) if waiting else ():
                    score, reached = (
                        fold.evaluate(model, self.metric)[self.metric],
                        _epochs_of(model),
                    )
                    for trial in [
                        one for one in waiting if _epochs_of(self._model_of(one)) == reached
                    ]:
                        trial.by_fold[number] = score
                        trial.seconds += seconds
                        waiting.remove(trial)
            except Exception as error:  # A user's own model can fail in any way.
                for trial in waiting:
                    trial.error = released(error)
        self.advance(len(group))

    def _fits(self, group: list[Trial], fold: Fold) -> Iterator[tuple[Recommender, float]]:
        model = self._model_of(group[0])
        data, started = fold.prepared_for(model), time.perf_counter()
        if len(group) > 1 and isinstance(model, Iterative):
            epochs = [_epochs_of(self._model_of(trial)) for trial in group]
            for fitted in model.snapshots(data, epochs):
                yield fitted, sum(fitted.history_["seconds"])
        else:
            yield model.fit(data), time.perf_counter() - started


def _epochs_of(model: Recommender) -> Any:
    return getattr(model, "epochs", None)
