"""``recsys-accel update``."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel.cli.inputs import LogFile, Reading
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import check_output, say
from recsys_accel.cli.saved import ModelFile, open_model, read_for


@with_option_groups
def update(
    model_file: ModelFile,
    file: LogFile,
    output: Annotated[
        Path, Option("--output", "-o", help="The model file to write; it may be MODEL.")
    ],
    reading: Reading,
    machine: Machine,
    epochs: Annotated[
        int | None, Option(help="For a model with epochs. [default: a quarter of its own]")
    ] = None,
) -> None:
    """Add new events, users and items to a saved model.

    FILE is read with the options that the model was trained with, unless others are given. Events
    with a time that the model already holds are not counted twice, so exports may overlap.
    """
    check_output(output, file, reading.titles)
    model = open_model(model_file, machine)
    data, notes = read_for(model, file, reading)
    started = time.perf_counter()
    updated = model.update(data, epochs)
    old, new = model.server_.data, updated.server_.data
    say(
        f"Added {len(new) - len(old):,} events, {len(new.users) - len(old.users):,} users and "
        f"{len(new.items) - len(old.items):,} items in {time.perf_counter() - started:.1f} s"
    )
    if held := len(data) - (len(new) - len(old)):
        say(f"The model already held {held:,} of the events")
    updated.save(output, notes)
    say(f"Saved {output}")
