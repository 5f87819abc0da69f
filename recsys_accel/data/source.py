"""How a file or a frame was understood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recsys_accel.data.columns import Column
from recsys_accel.files import Guards


@dataclass(frozen=True)
class Source:
    """How a file or a frame was understood."""

    columns: Mapping[str, Column]
    """The column of each role: its name or, without a header, its position."""
    left_out: int
    """Rows without a user, an item or a value."""
    has_ratings: bool = False
    """Whether the values are ratings, by their column's name or else by their spread."""
    ignored_events: str | None = None
    """A column that looks like one of event types, and was not used."""
    date_order: str | None = None
    """``"day-first"`` or ``"month-first"``, if the dates had to settle that."""
    time_numbers: str | None = None
    """What the times were taken for, if they were numbers."""
    guards: Guards = frozenset()
    """What keeps other users from the file."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those arguments of ``read`` that the caller gave and that a frame takes too, as JSON."""
    unused: Sequence[Column] = field(default_factory=list)
    """The columns without a role."""
