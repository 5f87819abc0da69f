"""``recsys-accel update``."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from recsys_accel.cli.inputs import LogFile, Reading
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import check_output, say
from recsys_accel.cli.saved import ModelFile, open_model, read_for
from recsys_accel.errors import SettingError
from recsys_accel.models.core.iterative import Iterative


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
    with a time that the model already holds are not counted twice. The files within one folder
    must not overlap each other.
    """
    from recsys_accel.data.reading.tables import NoRowsError

    check_output(output, file, reading.titles)
    model = open_model(model_file, machine)
    if epochs is not None and not isinstance(model, Iterative):
        raise SettingError(f"{type(model).__name__} has no epochs: an update fits it again.")
    try:
        data, notes = read_for(model, file, reading)
    except NoRowsError:  # A day without orders.
        data, notes = model.server_.data.take(np.arange(0)), model.notes_
        data = replace(data, also_seen=None)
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
