"""``recsys-accel update``."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel.cli.inputs import LogFile, Reading
from recsys_accel.cli.logs import holds_file, read_for, with_file
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import check_output, say
from recsys_accel.cli.saved import ModelFile, open_model
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import SettingError
from recsys_accel.files import locked
from recsys_accel.models import Recommender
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
    again: Annotated[
        bool, Option("--again", help="Count a file without times that the model already holds.")
    ] = False,
) -> None:
    """Add new events, users and items to a saved model.

    FILE is read with the options that the model was trained with, unless others are given. An event
    that the model holds, by its time or its order id, is not counted twice, and neither is a whole
    file without those. The files within one folder must not overlap each other. While another
    update of MODEL runs, this one waits.
    """
    from recsys_accel.data.reading.tables import NoRowsError

    check_output(output, file, reading.titles)
    with locked(model_file) as check_unchanged:
        model = open_model(model_file, machine)
        if epochs is not None and not isinstance(model, Iterative):
            raise SettingError(f"{type(model).__name__} has no epochs: an update fits it again.")
        notes = model.notes_
        try:
            data = read_for(model, file, reading)
        except NoRowsError:  # A day without orders.
            say(f"Added 0 events: {file} has no rows")
        else:
            if holds_file(notes, data) and not again:
                say(f"Added 0 events: the model already held {file}; --again counts it once more")
            else:
                model, notes = _updated(model, data, epochs), with_file(notes, data)
        check_unchanged()
        model.save(output, notes)
    say(f"Saved {output}")


def _updated(model: Recommender, data: Interactions, epochs: int | None) -> Recommender:
    """Update a model, and say what it has gained."""
    started = time.perf_counter()
    updated = model.update(data, epochs)
    old, new = model.server_.log, updated.server_.log
    added = len(new.events) - len(old.events)
    say(
        f"Added {added:,} events, {len(new.users) - len(old.users):,} users and "
        f"{len(new.items) - len(old.items):,} items in {time.perf_counter() - started:.1f} s"
    )
    if (held := len(data) - added) > 0:
        say(f"The model already held {held:,} of the events")
    return updated
