"""Reading a command's log, and saying how it was understood."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recsys_accel.cli.output import say
from recsys_accel.data.columns import Column, listed
from recsys_accel.data.examples import examples
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.data.reading import read
from recsys_accel.errors import SettingError

LogFile = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="A log: CSV or other delimited text, JSON Lines, Parquet, a workbook, or a folder.",
    ),
]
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
    order_column: Annotated[
        str | None, Option(help="Of order or event ids, which tell like events apart; or 'none'.")
    ] = None
    title_column: Annotated[
        str | None, Option(help="Of the log or, with --titles, of that file; or 'none'.")
    ] = None
    titles: Annotated[Path | None, Option(help="A second file, of item ids and titles.")] = None
    event_column: Annotated[
        str | None, Option(help="Of types of event, or 'none'; see --event-weight.")
    ] = None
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
    layout: Annotated[
        str | None,
        Option(
            help="events (one a row), lists (a user a row, with their items) or wide (a table of "
            "users by items). [default: events]"
        ),
    ] = None
    missing: Annotated[
        float | None, Option(help="The number that marks the gaps of a wide table.")
    ] = None
    sheet: Annotated[str | None, Option(help="Its name, in a workbook of several.")] = None
    separator: Annotated[str | None, Option(help="Between cells; \\t is a tab.")] = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Usually recognised.")] = (
        None
    )
    encoding: Annotated[str | None, Option(help="Such as cp1252 or utf-16. [default: utf-8]")] = (
        None
    )
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','.")] = None
    time_format: Annotated[
        str | None, Option(help="day-first, month-first, or such as '%d/%m/%Y %H:%M'.")
    ] = None

    def check(self, *, needs_likes: bool) -> None:
        """Refuse a threshold that would have no effect."""
        if not needs_likes and (self.min_value or "none").lower() != "none":
            raise SettingError(
                "min_value concerns rankings. A model of ratings learns from all of them."
            )

    def read(self, path: Path, *, needs_likes: bool) -> tuple[Interactions, float | None]:
        """Return the log and, if needed, the least value that is a like. Report both."""
        self.check(needs_likes=needs_likes)
        data = read(path, **self.options())
        return data, self.account(data, describe(data), liking_threshold if needs_likes else None)

    def account(
        self, data: Interactions, size: str, usual: Callable[[Interactions], float | None] | None
    ) -> float | None:
        """Say how a log was understood. Return any least like: the option's, or the ``usual``."""
        used = data.source.columns if data.source else {}
        say("Columns: " + ", ".join(f"{role}={column}" for role, column in used.items()))
        for role, cells in examples(data).items():
            if cells:
                say(f"  {role}: {', '.join(cells)}")
        if data.source and data.source.unused:
            say(f"  not used: {listed(data.source.unused)}")
        say(f"Rows: {size}")
        if data.source and data.source.ignored_events and self.event_column is None:
            note_unused_events(data.source.ignored_events)
        if (
            usual is not None
            and data.values is not None
            and not (data.source and data.source.has_ratings)
            and (returns := int((data.values < 0).sum()))
        ):
            say(f"Negative values: {returns:,}; each is taken off its pair's sum, as a return")
        if usual is None:
            return None
        threshold = usual(data) if self.min_value is None else _number(self.min_value)
        if threshold is not None and data.values is not None:
            say(
                f"Likes: values of {threshold:g} and up; "
                "lower ones count only as seen (--min-value)"
            )
        return threshold

    def options(self) -> dict[str, Any]:
        """Return the arguments of ``read``, as plain values."""
        columns = {
            role: _column(getattr(self, f"{role}_column"))
            for role in ("user", "item", "value", "time", "weight", "order", "title", "event")
        }
        options: dict[str, Any] = {
            **columns,
            "titles": self.titles and str(self.titles),
            "layout": self.layout,
            "missing": self.missing,
            "sheet": self.sheet,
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
        return {name: one for name, one in options.items() if one is not None}

    def least_like(self) -> Any:
        """Return a number, ``None``, or ``"auto"`` if the data is to decide."""
        return "auto" if self.min_value is None else _number(self.min_value)


def note_unused_events(column: object) -> None:
    """Say that a column of event types has no weights."""
    say(f"Note: the column {column!r} is not used, so all events count alike (--event-weight)")


def check_inputs(*paths: Path | None) -> None:
    """Refuse a missing file before a notebook is started for it."""
    for path in paths:
        if path is not None and not path.expanduser().exists():
            raise FileNotFoundError(f"No such file or folder: {path}")


def _number(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise SettingError(f"min_value takes a number or 'none', not {text!r}.") from None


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
        return kind.strip().casefold(), float(weight if kind and "=" not in kind else "")
    except ValueError:
        raise SettingError(
            f"--event-weight takes TYPE=VALUE, such as view=1, once for each type, not {text!r}."
        ) from None


def _column(text: str | None) -> Column | None:
    if text is None:
        return None
    return int(text) if text.isdecimal() else text.lower() != "none" and text
