"""What the commands that open a model file share."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.options import Machine
from recsys_accel.cli.output import say
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.folds import training_data
from recsys_accel.models import Recommender, load

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A file that train, tune or update wrote.")
]
Basket = Annotated[
    list[str] | None, Option(help="An item of a new user's, instead of --user. Repeat for more.")
]


def open_model(path: Path, machine: Machine) -> Recommender:
    """Load a model, and say where it runs."""
    model = load(path, **asdict(machine))
    say(f"Model: {type(model).__name__} on {model.backend_} ({model.device_})")
    return model


def typed(texts: list[str], index: IdIndex) -> list[Any]:
    """Give ids from the command line, or from a file, the model's type."""
    return [index.respell(text) for text in texts]


def typed_basket(texts: list[str], items: IdIndex) -> list[Any]:
    """Do so for a basket, and say if some of it will be skipped."""
    basket = typed(texts, items)
    if (known := int((items.find(basket) >= 0).sum())) < len(basket):
        say(
            f"The model knows {known:,} of the basket's {len(basket):,} items"
            + ", so it offers what is popular" * (not known)
        )
    return basket


def read_for(model: Recommender, path: Path, given: Reading) -> tuple[Interactions, dict[str, Any]]:
    """Read a log as the model's first was read, but for the options given. Return new notes too."""
    reading = given.over(model.notes_)
    data, threshold = reading.read(path, needs_likes=model.feedback != "ratings")
    if threshold is not None and reading.min_value is None:
        raise SettingError(
            "These are ratings, and the model file does not say which were likes in training. "
            "Give that with --min-value, as a number or as 'none'."
        )
    ignored = data.source.ignored_events if data.source and reading.event_column is None else None
    if ignored and "reading" not in model.notes_ and model.server_.data.values is not None:
        raise SettingError(
            f"The model file does not say what the types in {ignored!r} were worth in training. "
            "Give them with --event-weight, and any --seen-event; or give --event-column none."
        )
    if threshold is not None and data.values is None:  # A plain list of what they liked.
        return data, model.notes_
    return training_data(data, model, threshold), model.notes_ | reading.as_notes(data, threshold)
