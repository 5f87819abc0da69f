"""``recsys-accel recommend``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.logs import read_for
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import Results
from recsys_accel.cli.saved import (
    Basket,
    ModelFile,
    open_model,
    typed,
    typed_basket,
)
from recsys_accel.cli.stock import Stock
from recsys_accel.errors import SettingError


@with_option_groups
def recommend(
    model_file: ModelFile,
    results: Results,
    stock: Stock,
    reading: Reading,
    machine: Machine,
    user: Annotated[
        list[str] | None, Option(help="A user's id. Repeat for more. [default: all]")
    ] = None,
    basket: Basket = None,
    history: Annotated[Path | None, Option(help="A log of new users, instead of --user.")] = None,
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10,
    include_seen: Annotated[bool, Option("--include-seen", help="Offer seen items too.")] = False,
    unknown: Annotated[
        str, Option(help="For an unknown user: error, or fallback to popular or best-rated items.")
    ] = "error",
) -> None:
    """Recommend items from a saved model, for its users or for new ones.

    The options for reading concern --history and the files of items.
    """
    if sum(map(bool, (user, basket, history))) > 1:
        raise SettingError("Give only one of --user, --basket and --history.")
    results.check(model_file, history, stock.exclude_file, stock.candidates_file)
    model = open_model(model_file, machine)
    data = model.server_.data
    options = {"k": k, "exclude_seen": not include_seen, **stock.filters(data.items, reading)}
    if basket:
        found = model.recommend_for(typed_basket(basket, data.items), **options)
    elif history:
        found = model.recommend_for(read_for(model, history, reading), **options)
    else:
        found = model.recommend(
            typed(user, data.users) if user else None, **options, unknown=unknown
        )
    results.deliver(found)
