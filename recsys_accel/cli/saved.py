"""What the commands that open a model file share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recsys_accel.cli.inputs import Reading, filter_log
from recsys_accel.cli.options import Machine
from recsys_accel.cli.output import say
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.folds import training_data
from recsys_accel.models import Recommender, load
from recsys_accel.serving.filters import ItemFilter

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A file that train, tune or update wrote.")
]
Basket = Annotated[
    list[str] | None, Option(help="An item of a new user's, instead of --user. Repeat for more.")
]

_ITEM_FILE = "one item id a line, or a log of users and items"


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


@dataclass(frozen=True)
class Stock:
    """Which items may be offered."""

    exclude_file: Annotated[Path | None, Option(help=f"Not to offer: {_ITEM_FILE}.")] = None
    candidates_file: Annotated[Path | None, Option(help=f"All to offer: {_ITEM_FILE}.")] = None

    def filters(self, items: IdIndex, reading: Reading) -> dict[str, Any]:
        """Return the arguments of ``recommend``."""
        return {
            "candidates": _read_filter(self.candidates_file, items, reading),
            "exclude": _read_filter(self.exclude_file, items, reading),
        }


def _read_filter(path: Path | None, items: IdIndex, reading: Reading) -> ItemFilter:
    if path is None:
        return None
    from recsys_accel.data.reading.catalogues import read_item_list
    from recsys_accel.data.reading.sources import NoRowsError

    ids = read_item_list(path.expanduser(), reading.encoding or "utf-8")
    if ids is None:
        try:
            log = filter_log(path, reading)
        except NoRowsError:
            return []
        known, total = (items.match(log.item_ids) >= 0).sum(), len(log.items)
        say(f"{path}: items for {len(log.users):,} users; the model knows {known:,} of {total:,}")
        return log
    ids = typed(ids, items)
    say(
        f"{path}: items for everyone; the model knows {(items.find(ids) >= 0).sum():,} of "
        f"{len(ids):,}"
    )
    return ids
