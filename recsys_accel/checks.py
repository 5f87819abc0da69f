"""Checks of settings and arguments, with messages that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from recsys_accel.errors import SettingError


def check_integer(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    """Require a whole number from ``least`` to ``most``."""
    if (
        isinstance(value, bool)
        or not isinstance(value, (int, Integral))
        or not least <= int(value) <= most
    ):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise SettingError(f"{name} must be a whole number {limits}, not {value!r}.")


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    strict: bool = False,
    or_auto: bool = False,
) -> None:
    """Require a finite number between ``low`` and ``high``; ``strict`` rules the bounds out."""
    if or_auto and isinstance(value, str) and value == "auto":
        return
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (low < number < high if strict else low <= number <= high):
            return
    words = ("above", "below") if strict else ("of at least", "of at most")
    limits = " and".join(
        f" {word} {bound:g}"
        for word, bound in zip(words, (low, high), strict=True)
        if math.isfinite(bound)
    )
    other = "'auto' or " if or_auto else ""
    raise SettingError(f"{name} must be {other}a finite number{limits}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require one of ``choices``."""
    if value not in list(choices):
        raise SettingError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
