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
    "funk-svd": FunkSVD,
    "explicit-als": ExplicitALS,
    "baseline": Baseline,
    "random": RandomRating,
}

Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting, such as factors=64. Repeat for more."),
]


def build_models(
    names: list[str], settings: list[str] | None, machine: Machine
) -> dict[str, Recommender]:
    """Make and check the models. A setting goes to each one that has it, and one must."""
    models = {}
    for name in map(str.lower, names):
        check_choice("--model", name, MODELS)
        models[name] = MODELS[name](**asdict(machine))
    for name, value in map(_parse_setting, settings or []):
        takers = [model for model in models.values() if name in model.get_params()]
        for model in takers or models.values():
            model.set_params(**{name: value})
    for model in models.values():
        model.check_settings()
    return models


def _parse_setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise SettingError(f"--set takes NAME=VALUE, such as factors=64, not {text!r}.")
    words = {"true": True, "false": False, "none": None}
    for parse in (int, float):
        with contextlib.suppress(ValueError):
            return name.replace("-", "_"), parse(value)
    return name.replace("-", "_"), words.get(value.lower(), value)
