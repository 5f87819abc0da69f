"""``recsys-accel train``."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel.cli.inputs import LogFile, Reading, likes
from recsys_accel.cli.models import MODELS, Settings, build_models
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import check_output, say


@with_option_groups
def train(
    file: LogFile,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    reading: Reading,
    machine: Machine,
    model: Annotated[str, Option(help=f"One of: {', '.join(MODELS)}.")] = "als",
    settings: Settings = None,
) -> None:
    """Train a model on all of a log, and save it."""
    (recommender,) = build_models([model], settings, machine).values()
    check_output(output, file, reading.titles)
    data = likes(*reading.read(file, needs_likes=recommender.feedback != "ratings"))
    started = time.perf_counter()
    recommender.fit(data)
    say(
        f"Trained {type(recommender).__name__} on {recommender.backend_} ({recommender.device_}) "
        f"in {time.perf_counter() - started:.1f} s"
    )
    recommender.save(output)
    say(f"Saved {output}")
