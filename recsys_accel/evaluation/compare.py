"""Fitting several models on one split, and ranking them."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from recsys_accel.checks import check_choice
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.folds import Fold, describe_failure, released
from recsys_accel.evaluation.workers import workers_at
from recsys_accel.metrics.definitions import is_of_ratings, sign_of
from recsys_accel.metrics.measure import Names, metrics_for
from recsys_accel.metrics.results import Evaluation
from recsys_accel.metrics.rules import Rules
from recsys_accel.models import BuyAgain, Recommender
from recsys_accel.tables import Rows

_LEFT_OUT = {
    "unknown_users": "test users who are unknown to the model",
    "users_without_test_items": "users with nothing to find",
    "repeated_pairs": "test pairs that were already seen",
}


class Leaderboard(Rows):
    """A row for each model, the best on the first metric first.

    ``low`` and ``high`` bound that metric's 95% interval. ``vs_best`` is its difference from the
    best model's, with the interval of that difference over the same users, which is narrower.

    Attributes:
        metrics: Their names.
        models: The fitted models, by name, best first.
        evaluations: Their results, in the same order.
        fit_seconds: The time that each took to train.
        failures: The error of each model that could not be fitted or scored.
    """

    def __init__(
        self,
        metrics: list[str],
        results: Mapping[str, tuple[Recommender, Evaluation, float]],
        failures: dict[str, Exception],
    ) -> None:
        first = metrics[0]
        names = sorted(results, key=lambda name: -sign_of(first) * results[name][1][first])
        self.metrics, self.failures = metrics, failures
        self.models = {name: results[name][0] for name in names}
        self.evaluations = {name: results[name][1] for name in names}
        self.fit_seconds = {name: results[name][2] for name in names}
        failed = [
            {"model": name, "error": describe_failure(error)} for name, error in failures.items()
        ]
        super().__init__([*map(self._row, names), *failed])

    @property
    def best(self) -> str:
        """The name of the best model."""
        return next(iter(self.models))

    def difference(
        self, first: str, second: str, metric: str | None = None, level: float = 0.95
    ) -> tuple[float, float, float]:
        """Return one model's metric minus another's, and the bounds of its paired interval."""
        for name in (first, second):
            check_choice("A model's name", name, self.evaluations)
        return self.evaluations[first].difference(
            self.evaluations[second], metric or self.metrics[0], level
        )

    def _row(self, name: str) -> dict[str, Any]:
        scores, first = self.evaluations[name], self.metrics[0]
        row: dict[str, Any] = {"model": name, **scores}
        if first in scores.per_user and len(scores.users) > 1:
            row |= zip(("low", "high"), scores.interval(first), strict=True)
            with suppress(SettingError):  # A ranking model and one of ratings can differ in users.
                row |= zip(
                    ("vs_best", "vs_best_low", "vs_best_high"),
                    self.difference(name, self.best),
                    strict=True,
                )
        return row | {"fit_seconds": self.fit_seconds[name]}

    def footnote(self) -> str:
        lines = []
        if "low" in self.columns():
            lines.append(
                f"low and high bound the 95% interval of {self.metrics[0]}; "
                "vs_best is paired by user."
            )
        counts = self.evaluations[self.best].counts
        if left_out := [
            f"{counts[name]:,} {words}" for name, words in _LEFT_OUT.items() if counts.get(name)
        ]:
            lines.append(
                f"Scored {counts['scored_users']:,} users. Left out: {'; '.join(left_out)}."
            )
        return "\n".join(lines)


def compare(
    models: Iterable[Recommender] | Mapping[str, Recommender],
    train: Any,
    test: Any,
    metrics: Names = None,
    *,
    likes: float | None = None,
    cluster: Any = None,
    **options: Any,
) -> Leaderboard:
    """Fit a copy of each model on ``train``, and rank them by the first metric on ``test``.

    A model that fails gets a row with its error; if all do, the first error is raised.

    Args:
        models: Models, or a dict that names them.
        train: ``Interactions``, a data frame or a SciPy matrix.
        test: The same.
        metrics: As for ``evaluate``. By default those of ratings, if all models predict them.
        likes: The least rating that is a like, in place of ``liking_threshold``. Ranking models
            train on ``binarize(likes)``, models of ratings on all ratings, and it is the
            ``min_value`` of both.
        cluster: A Dask scheduler's address, or a ``Client``, on whose workers the models train.
        **options: Those of ``evaluate``. With ``exclude_seen=False``, ``BuyAgain`` joins in.

    >>> from recsys_accel import EASE, Popular, datasets, split
    >>> compare([Popular(), EASE()], *split.by_user(datasets.load("cinema")), likes=4).best
    'EASE'
    """
    named, fold = named_models(models), Fold(train, test, Rules.of(options), likes)
    metrics = metrics_for_all(named.values(), metrics)
    repeats_count = not fold.rules.exclude_seen and not any(map(is_of_ratings, metrics))
    if repeats_count and not any(isinstance(one, BuyAgain) for one in named.values()):
        named.setdefault("BuyAgain", BuyAgain())
    results, failures = {}, {}
    with workers_at(cluster, 1, [fold]) as workers:
        tasks = ((workers.fixed(model), fold, metrics) for model in named.values())
        for outcome, (name, given) in zip(workers.map(_try, tasks), named.items(), strict=True):
            if isinstance(outcome, Exception):
                failures[name] = outcome
            else:
                outcome[0].set_params(threads=given.threads, progress=given.progress)
                results[name] = outcome
    if not results:
        raise next(iter(failures.values()))
    return Leaderboard(metrics, results, failures)


def _try(given: Recommender, fold: Fold, metrics: Names) -> Any:
    """Return a fitted copy, its scores and the seconds of its fit; or the error."""
    try:
        prepared, started = fold.prepared_for(given), time.perf_counter()
        model = replace(given).fit(prepared)
        seconds = time.perf_counter() - started
        return model, fold.evaluate(model, metrics), seconds
    except Exception as error:  # A user's own model can fail in any way.
        return released(error)


def metrics_for_all(models: Iterable[Recommender], names: Names) -> list[str]:
    """Return the names, or the usual ones, if they can measure every one of these models."""
    only_ratings = all(model.feedback == "ratings" for model in models)
    return metrics_for("ratings" if only_ratings else "implicit", names)


def named_models(models: Any) -> dict[str, Recommender]:
    """Name each model by its class or, where that is shared, by its settings too."""
    listed = list(
        models.values()
        if isinstance(models, Mapping)
        else [models]
        if isinstance(models, Recommender)
        else models
    )
    if not listed or not all(isinstance(model, Recommender) for model in listed):
        raise SettingError("Give a list of models, such as [Popular(), EASE()], or a dict of them.")
    if isinstance(models, Mapping):
        return dict(zip(map(str, models), listed, strict=True))
    kinds, named = [type(model).__name__ for model in listed], {}
    for at, (kind, model) in enumerate(zip(kinds, listed, strict=True), 1):
        name = kind if kinds.count(kind) == 1 else repr(model)
        named[f"{name} #{at}" if name in named else name] = model
    return named
