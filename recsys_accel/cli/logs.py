"""Reading a command's first log, and its later ones as the model's first was read."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys_accel.cli.inputs import Reading, describe
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.meaning import TYPE_OPTIONS, Meaning
from recsys_accel.data.ratings import at_threshold
from recsys_accel.data.reading import read
from recsys_accel.errors import SettingError
from recsys_accel.models import Recommender
from recsys_accel.models.core.checkpoints import fingerprint

_OF_FILES = ("separator", "header", "encoding", "sheet")
"""The options that concern a file's format, which a model's meaning leaves to its notes."""


def for_training(data: Interactions, reading: Reading, model: Recommender) -> Interactions:
    """Apply ``--min-value``. Without it, the model chooses the threshold as it does in Python."""
    if reading.min_value is None or model.feedback == "ratings":
        return data
    return at_threshold(data, reading.least_like())


def for_splitting(data: Interactions, reading: Reading) -> Interactions:
    """Apply ``--min-value none``. A number is applied to each part, as ``likes``."""
    return at_threshold(data, None) if reading.least_like() is None else data


def notes_of(reading: Reading) -> dict[str, Any]:
    """Return the notes of a new model file."""
    return {"reading": _format_of(asdict(reading))}


def with_file(notes: dict[str, Any], data: Interactions) -> dict[str, Any]:
    """Note a file's fingerprint, if some of its events have nothing else to be recognised by."""
    undated = np.True_ if data.times is None else np.isnat(data.times)
    if not (undated if data.orders is None else undated & (data.orders == 0)).any():
        return notes
    return notes | {"undated_files": sorted({*notes.get("undated_files", []), fingerprint(data)})}


def holds_file(notes: dict[str, Any], data: Interactions) -> bool:
    """Whether ``with_file`` has noted these events."""
    return "undated_files" in notes and fingerprint(data) in notes["undated_files"]


def read_later(path: Path, meaning: Meaning, given: Reading, notes: dict[str, Any]) -> Interactions:
    """Read a log as the first was read, but for the options given, and say how."""
    reading = replace(given, **_format_of(notes.get("reading")) | _format_of(asdict(given)))
    reading.check(needs_likes=meaning.feedback != "ratings")
    threshold = reading.least_like()
    if threshold not in ("auto", meaning.threshold) and meaning.judges_values:
        trained = "none" if meaning.threshold is None else f"{meaning.threshold:g}"
        raise SettingError(
            f"The model was trained with min_value {trained}. To change that, train it again."
        )
    data = read(path, **_options(meaning, reading.options()))
    reading.account(data, describe(data), None)
    return data if threshold == "auto" or meaning.judges_values else at_threshold(data, threshold)


def read_for(model: Recommender, path: Path, given: Reading) -> Interactions:
    """Read a later log for a saved model."""
    log, notes = model.server_.log, model.notes_
    data = read_later(path, log.meaning, given, notes)
    ignored = data.source.ignored_events if data.source and given.event_column is None else None
    is_described = log.meaning.columns or "reading" in notes
    if ignored and not is_described and log.events.values is not None:
        raise SettingError(
            f"The model file does not say what the types in {ignored!r} were worth in training. "
            "Give them with --event-weight, and any --seen-event; or give --event-column none."
        )
    return data


def _options(meaning: Meaning, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of ``read``: the model's, under those that were given."""
    own = meaning.read_options()
    for name, depends_on in (("title", "titles"), ("missing", "layout")):
        if depends_on in given:
            own.pop(name, None)
    options = own | given
    if options.get("event") is False:
        return {name: one for name, one in options.items() if name not in TYPE_OPTIONS}
    types = meaning.with_event_types(given)
    return options | {name: types[name] for name in TYPE_OPTIONS if name in types}


def _format_of(options: Any) -> dict[str, Any]:
    """Pick the format from options, or from notes, which a program may have replaced."""
    if not isinstance(options, dict):
        return {}
    return {name: options[name] for name in _OF_FILES if options.get(name) is not None}
