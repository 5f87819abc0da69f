"""From ``--model`` and ``--set`` to models."""

import contextlib
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from recsys_accel.checks import check_choice
from recsys_accel.cli.options import Machine
from recsys_accel.errors import SettingError
from recsys_accel.models import (
    BPR,
    EASE,
    Baseline,
    BuyAgain,
    ExplicitALS,
    FunkSVD,
    ImplicitALS,
    ItemKNN,
    Popular,
    RandomRating,
    Recommender,
    TruncatedSVD,
    UserKNN,
)

MODELS: dict[str, type[Recommender]] = {
    "als": ImplicitALS,
    "bpr": BPR,
    "ease": EASE,
    "item-knn": ItemKNN,
    "user-knn": UserKNN,
    "svd": TruncatedSVD,
    "popular": Popular,
    "buy-again": BuyAgain,
    "funk-svd": FunkSVD,
    "explicit-als": ExplicitALS,
    "baseline": Baseline,
    "random": RandomRating,
}

OneModel = Annotated[str, Option(help=f"One of: {', '.join(MODELS)}.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting, such as factors=64. Repeat for more."),
]


def build_models(
    names: list[str], settings: list[str] | None, machine: Machine, all_for: str | None = None
) -> dict[str, Recommender]:
    """Make and check the models. A setting goes to each one that has it, and one must.

    With ``all_for``, the name ``all`` stands for the models of that feedback.
    """
    models: dict[str, Recommender] = {}
    for name in map(str.lower, names):
        if name == "all" and all_for:
            models |= _all(all_for, machine)
        else:
            check_choice("--model", name, MODELS)
            models[name] = MODELS[name](**asdict(machine))
    for name, text in (split_setting(one, "--set", "factors=64") for one in settings or []):
        takers = [model for model in models.values() if name in model.get_params()]
        for model in takers or models.values():
            model.set_params(**{name: parse_value(text)})
    for model in models.values():
        model.check_settings()
    return models


def _all(feedback: str, machine: Machine) -> dict[str, Recommender]:
    models = {
        name: kind(**asdict(machine)) for name, kind in MODELS.items() if kind is not BuyAgain
    }
    for model in models.values():
        if "feedback" in model.get_params():
            model.set_params(feedback=feedback)
    return {name: model for name, model in models.items() if model.feedback == feedback}


def split_setting(text: str, option: str, example: str) -> tuple[str, str]:
    """Cut ``NAME=VALUE`` in two."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise SettingError(f"{option} takes NAME=VALUE, such as {example}, not {text!r}.")
    return name.replace("-", "_"), value


def parse_value(text: str) -> Any:
    """Read a number, ``true``, ``false`` or ``none``. Anything else is text."""
    for parse in (int, float):
        with contextlib.suppress(ValueError):
            return parse(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
