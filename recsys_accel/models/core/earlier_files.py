"""Model files of versions 1 and 2, which hold a reduced log and little of its meaning."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.data.interactions import Interactions
from recsys_accel.data.meaning import Meaning
from recsys_accel.data.merging import merge
from recsys_accel.data.reductions import AtLeast, Binarize, Step

_ROLES = ("user", "item", "value", "time", "weight", "title", "event")
_THRESHOLDS_OF_RATINGS = (4, 7)


def upgrade(
    data: Interactions,
    also_seen: Interactions | None,
    binarized: NDArray[Any] | None,
    notes: Any,
) -> tuple[Interactions, Meaning]:
    """Return events and a meaning from which the file's log is derived again.

    Args:
        data: The log that the model learned from.
        also_seen: What ``filter`` took out, of users or items that the model does not know.
        binarized: The threshold of ``binarize``, or minus infinity for none.
        notes: In which the command line kept its options, under ``"reading"``.
    """
    reading = notes.get("reading") if isinstance(notes, dict) else None
    reading = reading if isinstance(reading, dict) else {}
    steps: tuple[Step, ...] = (AtLeast(),) if reading.get("min_value") == "none" else ()
    threshold = None
    if binarized is not None and data.has_only_marks and data.weights is None:
        threshold = None if binarized[0] == -np.inf else float(binarized[0])
        steps = (Binarize(threshold),)
        like = threshold if threshold is not None and threshold > 0 else 1
        data = replace(data, values=data.column("values") * like)
    if also_seen is not None:
        only_seen = np.full(len(also_seen), np.nan, np.float32)
        data = merge(data, replace(also_seen, values=only_seen))
    options = _options_of(reading)
    columns = {"event": options.get("event", "event")} if "event_weights" in options else {}
    return data, Meaning(columns, options, threshold in _THRESHOLDS_OF_RATINGS, steps)


def upgrade_settings(model: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Add the settings under which a model does what it did when the file was written."""
    return settings | {"weighted": True} if model == "BuyAgain" else settings


def _options_of(reading: dict[str, Any]) -> dict[str, Any]:
    """Translate the command line's options, which were kept as typed, to those of ``read``."""
    options: dict[str, Any] = {
        name: reading[name] for name in ("time_format", "decimal") if name in reading
    }
    for role in _ROLES:
        if (text := reading.get(f"{role}_column")) is not None:
            options[role] = int(text) if text.isdecimal() else text.lower() != "none" and text
    if weights := reading.get("event_weight"):
        parts = (text.rpartition("=") for text in weights)
        options["event_weights"] = {kind.strip().casefold(): float(one) for kind, _, one in parts}
    for name in ("seen_event", "hit_event"):
        if kinds := reading.get(name):
            options[f"{name}s"] = sorted(kind.strip().casefold() for kind in kinds)
    return options
