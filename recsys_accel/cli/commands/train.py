"""``recsys-accel train``."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recsys_accel import plots
from recsys_accel.cli.inputs import Counts, LogFile, Reading
from recsys_accel.cli.models import OneModel, Settings, build_models
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import Plot, check_output, say
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.folds import training_data
from recsys_accel.models.core.iterative import Iterative


@with_option_groups
def train(
    file: LogFile,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    plot: Plot,
    reading: Reading,
    counts: Counts,
    machine: Machine,
    model: OneModel = "als",
    settings: Settings = None,
    validation: Annotated[
        Path | None, Option(help="A held-out log. Stop early, and keep the best epoch on it.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="For --validation. [default: ndcg@10, or rmse]")
    ] = None,
) -> None:
    """Train a model on all of a log, and save it. --plot draws its learning curve."""
    (recommender,) = build_models([model], settings, machine).values()
    if (validation or plot.plot) and not isinstance(recommender, Iterative):
        raise SettingError(
            f"--validation and --plot need a model that learns in epochs, which {model} does not."
        )
    check_output(output, file, reading.titles, validation)
    plot.check(file, output)
    data, threshold = reading.read(file, needs_likes=recommender.feedback != "ratings")
    notes = reading.as_notes(data, threshold)
    data = training_data(counts.apply(data), recommender, threshold)
    stopping: dict[str, Any] = {"metric": metric}
    if validation is not None:
        held, _ = Reading().over(notes).read(validation, needs_likes=threshold is not None)
        stopping |= {"validation": held, "min_value": threshold}
    started = time.perf_counter()
    recommender.fit(data, **stopping)
    say(
        f"Trained {type(recommender).__name__} on {recommender.backend_} ({recommender.device_}) "
        f"in {time.perf_counter() - started:.1f} s"
    )
    if validation is not None and isinstance(recommender, Iterative):
        scores = recommender.history_["validation"]
        say(
            f"Kept epoch {recommender.best_epoch_} of {len(scores)}, "
            f"which scored {scores[recommender.best_epoch_ - 1]:.4f}"
        )
    recommender.save(output, notes)
    say(f"Saved {output}")
    plot.draw(lambda axes: plots.learning_curves(recommender, axes=axes))
