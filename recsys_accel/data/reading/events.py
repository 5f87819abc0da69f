"""From types of event, such as views and purchases, to values."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_number
from recsys_accel.data.columns import listed
from recsys_accel.data.reading.cells import CellError, as_text, distinct, tidy
from recsys_accel.errors import SettingError

_FIELDS = {"seen_events": "seen", "hit_events": "hits"}


def _name(kind: Any) -> str:
    """Spell a type without its case and the spaces around it. A missing one is empty."""
    return "" if kind is None else (tidy(as_text(kind)) or "").casefold()


def event_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check those arguments of ``read`` that concern types, and spell them as JSON holds them."""
    if (weights := given.get("event_weights")) is None:
        if given.keys() & _FIELDS:
            raise SettingError("seen_events and hit_events need event_weights.")
        return {}
    if not isinstance(weights, Mapping) or len(set(map(_name, weights)) - {""}) < len(weights):
        raise SettingError("event_weights must name each type once, as in {'view': 1}.")
    for kind, weight in weights.items():
        check_number(f"The weight of {kind!r}", weight, -1e30, 1e30)
    weights = {_name(kind): float(weight) for kind, weight in weights.items()}
    chosen = {}
    for option in filter(given.__contains__, _FIELDS):
        is_several = isinstance(given[option], Collection) and not isinstance(given[option], str)
        chosen[option] = sorted(set(map(_name, given[option] if is_several else [given[option]])))
        if unknown := chosen[option] - weights.keys():
            raise SettingError(f"{option} names {unknown.pop()!r}, which event_weights lacks.")
    return {"event_weights": weights, **chosen}


def read_events(column: Any, options: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Return each row's ``values``, NaN without a type, and any ``seen`` and ``hits``."""
    cells, codes = distinct(column)
    kinds, weights = list(map(_name, cells)), options.get("event_weights", {})
    if unmapped := [at for at, kind in enumerate(kinds) if kind and kind not in weights]:
        raise CellError(
            codes == unmapped[0],
            f"the event {cells[unmapped[0]]!r:.40} has no weight. Give event_weights one for "
            f"each of {listed([cells[at] for at in unmapped])}; 0 makes it no preference.",
        )
    found = {_FIELDS[one]: np.isin(kinds, options[one]) for one in options.keys() & _FIELDS}
    found["values"] = np.array([weights.get(kind, np.nan) for kind in kinds])
    return {name: one[codes] for name, one in found.items()}
