"""``recsys-accel train``."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel import plots
from recsys_accel.cli.hosts import Hosts
from recsys_accel.cli.inputs import Counts, LogFile, Reading
from recsys_accel.cli.logs import for_training, notes_of, read_later, with_file
from recsys_accel.cli.models import OneModel, Settings, build_models
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import Plot, check_output, say
from recsys_accel.errors import SettingError
from recsys_accel.models.core.iterative import Iterative


@with_option_groups
def train(
    file: LogFile,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    plot: Plot,
    reading: Reading,
    counts: Counts,
    machine: Machine,
    hosts: Hosts,
    model: OneModel = "als",
    settings: Settings = None,
    validation: Annotated[
        Path | None, Option(help="A held-out log. Stop early, and keep the best epoch on it.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="For --validation. [default: ndcg@10, or rmse]")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="A file of the fit's state. The same command goes on from it.")
    ] = None,
    checkpoint_seconds: Annotated[float, Option(help="The least time between two of those.")] = 60,
) -> None:
    """Train a model on all of a log, and save it. --plot draws its learning curve."""
    (recommender,) = build_models([model], settings, machine).values()
    if (validation or plot.plot or checkpoint) and not isinstance(recommender, Iterative):
        raise SettingError(
            "--validation, --checkpoint and --plot need a model that learns in epochs, "
            f"which {model} does not."
        )
    if not hosts.process_id:
        check_output(output, file, reading.titles, validation)
        if checkpoint is not None:
            check_output(checkpoint, file, reading.titles, validation, output, plot.plot)
    if hosts != Hosts():
        if validation or plot.plot or counts != Counts():
            raise SettingError(
                "--validation, --plot and the least counts do not go with --processes."
            )
        saving = None if checkpoint is None else (checkpoint, checkpoint_seconds)
        hosts.train(recommender, file, reading, output, saving)
        return
    plot.check(file, output)
    data, _ = reading.read(file, needs_likes=recommender.feedback != "ratings")
    notes = with_file(notes_of(reading), data)
    started = time.perf_counter()
    prepared = recommender.prepare(for_training(counts.apply(data), reading, recommender))
    held = validation and read_later(validation, prepared.log.meaning, Reading(), notes)
    recommender.fit(
        prepared, held, metric=metric, checkpoint=checkpoint, checkpoint_seconds=checkpoint_seconds
    )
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
    if checkpoint is not None:
        checkpoint.expanduser().unlink(missing_ok=True)
    say(f"Saved {output}")
    plot.draw(lambda axes: plots.learning_curves(recommender, axes=axes))
