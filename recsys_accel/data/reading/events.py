"""From types of event, such as views and purchases, to values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_number
from recsys_accel.data.columns import Column, Named
from recsys_accel.data.reading.cells import CellError, as_text, distinct, tidy
from recsys_accel.errors import SettingError

Chosen = str | Collection[Any] | None


def _name(kind: Any) -> str | None:
    """Spell a type without its case and the spaces around it."""
    text = None if kind is None else tidy(as_text(kind))
    return text and text.casefold()


@dataclass(frozen=True)
class EventTypes:
    """Each type's value, and the types that make an item seen or a hit. ``None`` is all."""

    weights: Mapping[Any, float] | None = None
    seen: Chosen = None
    hits: Chosen = None

    def __post_init__(self) -> None:
        if self.weights is None:
            if self.seen is not None or self.hits is not None:
                raise SettingError("seen_events and hit_events need event_weights.")
            return
        if not isinstance(self.weights, Mapping) or len(set(map(_name, self.weights))) < len(
            self.weights
        ):
            raise SettingError(
                "event_weights must name each type of event once, as in {'view': 1, 'purchase': 5}."
            )
        for kind, weight in self.weights.items():
            check_number(f"The weight of {kind!r}", weight, -1e30, 1e30)
        for option, chosen in self._choices().items():
            if unknown := chosen - set(map(_name, self.weights)):
                raise SettingError(
                    f"{option} names {unknown.pop()!r}, which is not in event_weights."
                )

    def with_roles(self, named: Named, event: Column | None) -> Named:
        """Add the column of types, if it is wanted. A column of values then has to be named."""
        if self.weights is None and (event is None or event is False):
            return named
        return {
            **named,
            "value": False if named["value"] is None else named["value"],
            "event": event,
        }

    def as_options(self) -> dict[str, Any]:
        """Return the arguments of ``read`` in one spelling, as JSON holds them."""
        if self.weights is None:
            return {}
        weights = {_name(kind): float(weight) for kind, weight in self.weights.items()}
        chosen = {option: sorted(map(str, kinds)) for option, kinds in self._choices().items()}
        return {"event_weights": weights, **chosen}

    def _choices(self) -> dict[str, set[str | None]]:
        return {
            option: set(
                map(
                    _name,
                    chosen
                    if isinstance(chosen, Collection) and not isinstance(chosen, str)
                    else [chosen],
                )
            )
            for option, chosen in (("seen_events", self.seen), ("hit_events", self.hits))
            if chosen is not None
        }

    def read(self, column: Any) -> dict[str, NDArray[Any]]:
        """Return each row's ``values``, NaN without a type, and any ``seen`` and ``hits``."""
        cells, codes = distinct(column)
        kinds, weights = (
            list(map(_name, cells)),
            {_name(kind): one for kind, one in (self.weights or {}).items()},
        )
        unmapped = [at for at, kind in enumerate(kinds) if kind is not None and kind not in weights]
        if unmapped:
            listed = ", ".join(f"{cells[at]!r:.40}" for at in unmapped[:20]) + ", ..." * (
                len(unmapped) > 20
            )
            raise CellError(
                int(np.argmax(codes == unmapped[0])),
                f"the event {cells[unmapped[0]]!r:.40} has no weight. Give event_weights one for "
                f"each of {listed}; 0 makes an event no preference.",
            )
        found = {"values": np.array([weights.get(kind, np.nan) for kind in kinds], np.float64)}
        for option, chosen in self._choices().items():
            found["seen" if option == "seen_events" else "hits"] = np.array(
                [kind in chosen for kind in kinds]
            )
        return {name: one[codes] for name, one in found.items()}
