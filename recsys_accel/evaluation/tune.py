"""Choosing a model's settings on held-out data."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from recsys_accel.checks import check_choice, check_integer
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.bayesian import search_with_optuna
from recsys_accel.evaluation.folds import describe_failure, folds_of, released, training_data
from recsys_accel.evaluation.spaces import MOST_TRIALS, every_setting, random_settings, spaces_of
from recsys_accel.evaluation.trials import Runner, Trial
from recsys_accel.evaluation.workers import workers_at
from recsys_accel.machine import usable_cores
from recsys_accel.metrics.definitions import sign_of
from recsys_accel.metrics.measure import one_metric
from recsys_accel.metrics.rules import Rules
from recsys_accel.models import Recommender
from recsys_accel.models.core.iterative import Iterative
from recsys_accel.models.core.progress import counting
from recsys_accel.tables import Rows

if TYPE_CHECKING:
    import pandas as pd

_USUAL_TRIALS = 20
_SMALL = 5_000_000  # Events. Up to here, trials side by side use the cores better than one does.


class Tuning(Rows):
    """A row for each trial, the best first and the failed last, with their errors.

    Attributes:
        metric: What was compared.
        best_params: The best trial's settings, of those that the grid names.
        best_score: Its mean over the folds. It was chosen on them, so new data will score lower.
        trials: In the order of the rows, each with its ``settings``, ``scores`` and ``error``.
    """

    def __init__(self, metric: str, trials: list[Trial]) -> None:
        failed = [trial for trial in trials if trial.error is not None]
        scored = [trial for trial in trials if trial.error is None]
        if not scored:
            raise next(trial.error for trial in failed if trial.error is not None)
        scored.sort(key=lambda trial: -sign_of(metric) * trial.score)
        self.metric, self.trials = metric, scored + failed
        self.best_params, self.best_score = scored[0].settings, scored[0].score
        self._refitted: Recommender | Exception = SettingError(
            "With refit=False there is no best_model."
        )
        self._failure = ""
        names = dict.fromkeys(name for trial in trials for name in trial.settings)
        super().__init__([names | trial.row(metric) for trial in self.trials])

    def _refit(self, model: Recommender, data: Any) -> None:
        """Fit ``best_model``. A failure loses no trial, and is raised when the model is wanted."""
        try:
            self._refitted = model.fit(data)
        except Exception as error:
            self._refitted = released(error)
            self._failure = f"The best could not be fitted on all data. {describe_failure(error)}"

    def footnote(self) -> str:
        return self._failure

    @property
    def best_model(self) -> Recommender:
        """A model with the best settings, fitted on all of the data."""
        if isinstance(self._refitted, Exception):
            raise self._refitted
        return self._refitted

    @property
    def table(self) -> "pd.DataFrame":
        """The rows, as a data frame."""
        return self.to_pandas()


def tune(
    model: Recommender,
    grid: Any,
    data: Any,
    metric: str | None = None,
    split: Any = None,
    *,
    search: str = "grid",
    trials: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: Any = None,
    refit: bool = True,
    likes: float | None = None,
    **options: Any,
) -> Tuning:
    """Try settings on held-out parts of ``data``, and fit the best on all of it.

    A trial that fails gets a row with its error; if all do, the first error is raised.

    Args:
        model: It has the settings that are not searched, and stays as it is.
        grid: Lists of values by name, a list of such dicts, or ``None`` for the model's usual
            grid. Unless every combination is tried, a value may be a ``Range``, or for a random
            search a distribution of SciPy's.
        data: ``Interactions``, a data frame or a SciPy matrix. Keep the final test part out of it.
        metric: One name. By default ``"ndcg@10"``, or ``"rmse"`` for a model of ratings.
        split: A number of random folds; ``"time"``, ``"user"``, ``"random"``, ``"last"``,
            ``"last-row"`` or ``"new-users"``; what any split returns, or a list of those; or a
            function that does. By default three folds, or ``"time"`` if ``exclude_seen=False`` is
            to count a log's repeats.
        search: ``"grid"``, ``"random"`` or ``"optuna"``.
        trials: How many the last two make; 20 by default.
        seed: Of the split and of the search.
        jobs: Trials at a time, which changes no score. By default one for each core, if a model
            with epochs trains on the ``numpy`` backend on up to five million events.
        cluster: A Dask scheduler's address, or a ``Client``, on whose workers the trials run.
        refit: Whether to fit ``best_model``.
        likes: As for ``compare``.
        **options: Those of ``evaluate``.

    >>> from recsys_accel import EASE, datasets
    >>> tune(EASE(), {"regularization": [1, 300]}, datasets.load("cinema"), likes=4).best_params
    {'regularization': 300}
    """
    if not isinstance(model, Recommender):
        raise SettingError(f"tune takes a model, such as EASE(), not {model!r:.60}.")
    check_choice("search", search, ["grid", "random", "optuna"])
    if search == "grid" and trials is not None:
        raise SettingError(
            "A grid search tries everything. For a number of trials, use search='random'."
        )
    check_integer("trials", count := _USUAL_TRIALS if trials is None else trials, most=MOST_TRIALS)
    check_integer("seed", seed, least=0)
    data, spaces = as_interactions(data), spaces_of(model, grid)
    check_integer("jobs", jobs := _usual_jobs(model, data) if jobs is None else jobs, most=4096)
    metric = one_metric(model.feedback, metric)
    folds: Any = folds_of(data, split, seed, Rules.of(options), likes)
    held = list(folds) if cluster is not None or search == "optuna" else []
    with (
        workers_at(cluster, 1 if search == "optuna" else int(jobs), held) as workers,
        counting("Tuning", None, "fit", model.progress) as advance,
    ):
        runner = Runner(model, metric, workers, advance)
        if search == "optuna":
            tried = search_with_optuna(
                spaces,
                count,
                seed,
                sign_of(metric),
                lambda trial: runner.run([trial], held),
            )
        else:
            settings = (
                every_setting(spaces) if search == "grid" else random_settings(spaces, count, seed)
            )
            runner.run(tried := list(map(Trial, settings)), held or folds)
    if not any(trial.scores or trial.error for trial in tried):
        raise SettingError("split has no folds.")
    result = Tuning(metric, tried)
    if refit:
        best = replace(model).set_params(**result.best_params)
        result._refit(best, training_data(data, best, likes))
    return result


def _usual_jobs(model: Recommender, data: Interactions) -> int:
    on_numpy = model.backend in ("auto", "numpy") and model.device != "gpu"
    is_light = isinstance(model, Iterative) and on_numpy and len(data) <= _SMALL
    return (model.threads or usable_cores()) if is_light else 1
