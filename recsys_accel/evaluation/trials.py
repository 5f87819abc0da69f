"""Running settings over folds, so that what they share is done once."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recsys_accel.backends.threads import on_this_thread
from recsys_accel.evaluation.folds import Fold, describe_failure, released
from recsys_accel.evaluation.spaces import Settings
from recsys_accel.models import Recommender
from recsys_accel.models.iterative import Iterative
from recsys_accel.serving.histories import Histories


@dataclass
class Trial:
    """One combination of settings, and how it has done."""

    settings: Settings
    scores: list[float] = field(default_factory=list)
    """One for each fold."""
    seconds: float = 0.0
    """Of training, over all folds. Epochs that trials share count for each."""
    error: Exception | None = None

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
        """Run all trials on each fold in turn, so that only one is held."""
        from joblib import Parallel, delayed

        with Parallel(self.jobs, require="sharedmem", batch_size=1) as parallel:
            for fold in folds:
                if not (groups := self._groups(trials)):
                    return
                histories = fold.prepared_for(self._model_of(groups[0][0])).histories
                if isinstance(histories, Histories):
                    histories.share_work()
                parallel(delayed(self._run_group)(group, fold) for group in groups)

    def _model_of(self, trial: Trial) -> Recommender:
        return replace(self.model, progress=False).set_params(**trial.settings)

    def _groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Join the trials that one run passes through, and check each one's settings."""
        groups: dict[Any, list[Trial]] = {}
        for at, trial in enumerate(one for one in trials if one.error is None):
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

    def _run_group(self, group: list[Trial], fold: Fold) -> None:
        waiting = list(group)
        with on_this_thread() if self.jobs > 1 else nullcontext():
            try:
                for model, seconds in self._fits(group, fold):
                    score = fold.evaluate(model, self.metric)[self.metric]
                    reached = model.get_params().get("epochs")
                    for trial in [
                        one
                        for one in waiting
                        if self._model_of(one).get_params().get("epochs") == reached
                    ]:
                        trial.scores.append(score)
                        trial.seconds += seconds
                        waiting = [one for one in waiting if one is not trial]
            except Exception as error:  # A user's own model can fail in any way.
                for trial in waiting:
                    trial.error = released(error)
        self.advance(len(group))

    def _fits(self, group: list[Trial], fold: Fold) -> Iterator[tuple[Recommender, float]]:
        model = self._model_of(group[0])
        data, started = fold.prepared_for(model), time.perf_counter()
        if len(group) > 1 and isinstance(model, Iterative):
            epochs = [self._model_of(trial).get_params()["epochs"] for trial in group]
            for fitted in model.snapshots(data, epochs):
                yield fitted, sum(fitted.history_["seconds"])
        else:
            yield model.fit(data), time.perf_counter() - started
