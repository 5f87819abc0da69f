"""The options of ``evaluate``, which ``fit``, ``tune`` and ``compare`` pass on."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from recsys_accel.checks import check_choice, check_number
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import SettingError
from recsys_accel.serving.filters import ItemFilter


@dataclass(frozen=True)
class Rules:
    """Who is served from what, which items are offered, and which count."""

    history: Any = None
    candidates: ItemFilter = None
    exclude_seen: bool = True
    min_value: float | None = None

    def __post_init__(self) -> None:
        check_choice("exclude_seen", self.exclude_seen, [True, False])
        if isinstance(self.candidates, Real | str):
            raise SettingError(
                "candidates takes a list of item ids, or a table of users and their items, and "
                f"not {self.candidates!r} alone. Without it, all items are ranked."
            )
        if self.min_value is not None:
            check_number("min_value", self.min_value)

    def check(self, test: Interactions) -> None:
        """Refuse to count repeats in a test part that can have none."""
        if not self.exclude_seen and test.hides_repeats:
            raise SettingError(
                "Repeats are to count (exclude_seen), but this split keeps each pair's events on "
                "one side, so no repeat could be a hit. Split by time, before any binarize."
            )

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Take keyword arguments, and name a misspelt one."""
        for name in options:
            check_choice("A further option", name, [field.name for field in fields(cls)])
        return cls(**options)
