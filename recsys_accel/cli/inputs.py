"""Reading a command's log, and saying how it was understood."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self

from typer import Argument, Option

from recsys_accel.cli.output import say
from recsys_accel.data.columns import Column
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.data.reading import read
from recsys_accel.errors import SettingError

LogFile = Annotated[
    Path,
    Argument(
        metavar="FILE", help="A log: CSV or other delimited text, JSON Lines, Parquet, or a folder."
    ),
]
Encoding = Annotated[str, Option(help="Of text files, such as cp1252 or utf-16.")]
RequiredColumn = Annotated[str | None, Option(help="A name, or a position from 0.")]
OptionalColumn = Annotated[str | None, Option(help="A name, a position from 0, or 'none'.")]


@dataclass(frozen=True)
class Reading:
    """How to read a log."""

    user_column: RequiredColumn = None
    item_column: RequiredColumn = None
    value_column: OptionalColumn = None
    time_column: OptionalColumn = None
    weight_column: Annotated[str | None, Option(help="Of each event's weight, or confidence.")] = (
        None
    )
    title_column: OptionalColumn = None
    titles: Annotated[Path | None, Option(help="A second file, of item ids and titles.")] = None
    event_column: Annotated[str | None, Option(help="Of types of event; see --event-weight.")] = (
        None
    )
    event_weight: Annotated[
        list[str] | None,
        Option(metavar="TYPE=VALUE", help="Such as view=1. Repeat for every type."),
    ] = None
    seen_event: Annotated[
        list[str] | None,
        Option(help="A type that keeps an item off the user's lists. [default: all]"),
    ] = None
    hit_event: Annotated[
        list[str] | None, Option(help="A type that counts as a hit. [default: all]")
    ] = None
    min_value: Annotated[
        str | None,
        Option(
            help="The least value that is a like, or 'none'. [default for ratings: 4 of 5, 7 of 10]"
        ),
    ] = None
    separator: Annotated[str | None, Option(help="Between cells; \\t is a tab.")] = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Usually recognised.")] = (
        None
    )
    encoding: Annotated[str | None, Option(help="Such as cp1252 or utf-16. [default: utf-8]")] = (
        None
    )
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','.")] = None
    time_format: Annotated[str | None, Option(help="Such as '%d/%m/%Y %H:%M'.")] = None

    def read(self, path: Path, *, needs_likes: bool) -> tuple[Interactions, float | None]:
        """Return the log and, if needed, the least value that is a like. Report both."""
        if not needs_likes and (self.min_value or "none").lower() != "none":
            raise SettingError(
                "min_value concerns rankings. A model of ratings learns from all of them."
            )
        columns = {
            role: _column(getattr(self, f"{role}_column"))
            for role in ("user", "item", "value", "time", "weight", "title", "event")
        }
        options: dict[str, Any] = {
            **columns,
            "titles": self.titles,
            "separator": self.separator and self.separator.replace("\\t", "\t"),
            "header": self.header,
            "encoding": self.encoding or "utf-8",
            "decimal": self.decimal,
            "time_format": self.time_format,
            "event_weights": dict(map(_event_weight, self.event_weight))
            if self.event_weight
            else None,
            "seen_events": self.seen_event or None,
            "hit_events": self.hit_event or None,
        }
        data = read(path, **options)
        used = data.source.columns if data.source else {}
        say("Columns: " + ", ".join(f"{role}={column}" for role, column in used.items()))
        say(f"Rows: {describe(data)}")
        threshold = self._threshold(data) if needs_likes else None
        if threshold is not None:
            say(
                f"Likes: values of {threshold:g} and up; "
                "lower ones count only as seen (--min-value)"
            )
        return data, threshold

    def as_notes(self, threshold: float | None) -> dict[str, Any]:
        """Return notes for a model file, so that later logs are read as this one was."""
        settled = asdict(replace(self, titles=None, min_value=str(threshold).lower()))
        return {"reading": {name: one for name, one in settled.items() if one not in (None, [])}}

    def over(self, notes: Mapping[str, Any]) -> Self:
        """Fill in what was not given from a model file's notes."""
        noted, unset = (
            notes.get("reading"),
            (field.name for field in fields(self) if getattr(self, field.name) in (None, [])),
        )
        return replace(
            self,
            **{name: noted[name] for name in unset if isinstance(noted, dict) and name in noted},
        )

    def _threshold(self, data: Interactions) -> float | None:
        if self.min_value is None:
            return liking_threshold(data)
        try:
            return None if self.min_value.lower() == "none" else float(self.min_value)
        except ValueError:
            raise SettingError(
                f"min_value takes a number or 'none', not {self.min_value!r}."
            ) from None


@dataclass(frozen=True)
class Counts:
    """Which users and items are too rare to train on."""

    min_user_count: Annotated[
        int | None, Option(help="Train only on users with this many items.")
    ] = None
    min_item_count: Annotated[
        int | None, Option(help="Train only on items with this many users.")
    ] = None

    def apply(self, data: Interactions) -> Interactions:
        """Drop them, and say what is left."""
        if self == Counts():
            return data
        kept = data.filter(min_user_count=self.min_user_count, min_item_count=self.min_item_count)
        say(f"With enough users and items: {describe(kept)} of {len(data):,}")
        return kept


def describe(data: Interactions) -> str:
    """Give a log's size."""
    return f"{len(data):,} ({len(data.users):,} users, {len(data.items):,} items)"


def _event_weight(text: str) -> tuple[str, float]:
    kind, _, weight = text.rpartition("=")
    try:
        return kind, float(weight if kind else "")
    except ValueError:
        raise SettingError(
            f"--event-weight takes TYPE=VALUE, such as view=1, not {text!r}."
        ) from None


def _column(text: str | None) -> Column | None:
    if text is None:
        return None
    return int(text) if text.isdecimal() else text.lower() != "none" and text
