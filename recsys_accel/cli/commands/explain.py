"""``recsys-accel explain``."""

from typing import Annotated

from typer import Option

from recsys_accel.checks import check_integer
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import Results, say
from recsys_accel.cli.saved import Basket, ModelFile, open_model, typed, typed_basket
from recsys_accel.errors import SettingError


@with_option_groups
def explain(
    model_file: ModelFile,
    results: Results,
    machine: Machine,
    user: Annotated[str | None, Option(help="The user's id.")] = None,
    basket: Basket = None,
    item: Annotated[
        str | None, Option(help="The item's id. [default: the first recommendation]")
    ] = None,
    k: Annotated[int, Option("-k", help="Rows of the table. JSON and files have all.")] = 10,
) -> None:
    """Show what each item of a user's history adds to an item's score."""
    if (user is None) == (not basket):
        raise SettingError("Give either --user or --basket.")
    check_integer("-k", k)
    results.check(model_file)
    model = open_model(model_file, machine)
    data = model.server_.data
    who, history = (
        (None, typed_basket(basket, data.items)) if basket else (data.users.respell(user), None)
    )
    if item is not None:
        (wanted,) = typed([item], data.items)
    elif len(best := model.recommend_for(history, 1) if basket else model.recommend(who, 1)):
        (wanted,) = best.item.tolist()
    else:
        raise SettingError("There is nothing left to recommend. Name an item with --item.")
    found = model.explain(who, wanted, history=history)
    title = None if data.titles is None else data.titles[data.items.find(wanted)[0]]
    say(f"Item: {wanted}{f', {title}' if title else ''}")
    described = {"user": who, "item": wanted, "score": found.score, "terms": found.terms}
    results.deliver(
        found, lambda: described | {"contributions": found.to_records(titles=True)}, rows=k
    )
