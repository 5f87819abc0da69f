"""From ``--model`` and ``--set`` to models."""

import contextlib
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from recsys_accel.cli.options import Machine
from recsys_accel.errors import SettingError
from recsys_accel.models import Recommender
from recsys_accel.models import names as by_name
from recsys_accel.models.names import MODELS

OneModel = Annotated[str, Option(help=f"One of: {', '.join(MODELS)}.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting, such as factors=64. Repeat for more."),
]


def build_models(
    names: list[str], settings: list[str] | None, machine: Machine, all_for: str | None = None
) -> dict[str, Recommender]:
    """Make and check the models that the options name."""
    return by_name.build_models(names, parse_settings(settings), asdict(machine), all_for)


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """Read each ``--set``."""
    pairs = (split_setting(one, "--set", "factors=64") for one in settings or [])
    return {name: parse_value(text) for name, text in pairs}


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
