"""What the commands that open a model file share."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recsys_accel.cli.options import Machine
from recsys_accel.cli.output import say
from recsys_accel.data.ids import IdIndex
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
