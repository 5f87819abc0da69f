"""``recsys-accel similar``."""

from typing import Annotated

from typer import Option

from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import Results
from recsys_accel.cli.saved import ModelFile, open_model, typed
from recsys_accel.cli.stock import Stock
from recsys_accel.errors import SettingError


@with_option_groups
def similar(
    model_file: ModelFile,
    results: Results,
    stock: Stock,
    machine: Machine,
    item: Annotated[
        list[str] | None, Option(help="An item's id. Repeat for more. [default: all]")
    ] = None,
    user: Annotated[list[str] | None, Option(help="Find users like this one instead.")] = None,
    k: Annotated[int, Option("-k", help="Results for each.")] = 10,
    encoding: Annotated[str, Option(help="Of the files of items.")] = "utf-8",
) -> None:
    """List the items that are most like an item, or the users most like a user."""
    if user and (item or stock.exclude_file or stock.candidates_file):
        raise SettingError("--user goes without --item and the files of items.")
    results.check(model_file, stock.exclude_file, stock.candidates_file)
    model = open_model(model_file, machine)
    data = model.server_.data
    if user:
        results.deliver(model.similar_users(typed(user, data.users), k))
    else:
        results.deliver(
            model.similar_items(
                typed(item, data.items) if item else None,
                k,
                **stock.filters(data.items, Reading(encoding=encoding)),
            )
        )
