"""Reading a command's log, and saying how it was understood."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recsys_accel.cli.output import say
from recsys_accel.data.columns import Column
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.data.reading import read
from recsys_accel.errors import SettingError

LogFile = Annotated[
    Path, Argument(metavar="FILE", help="A log: delimited text, Parquet, or a folder.")
]
Encoding = Annotated[str, Option(help="Of text files, such as cp1252 or utf-16.")]
OptionalColumn = Annotated[str | None, Option(help="A name, a position from 0, or 'none'.")]


@dataclass(frozen=True)
class Reading:
    """How to read a log."""

    user_column: Annotated[str | None, Option(help="A name, or a position from 0.")] = None
    item_column: Annotated[str | None, Option(help="A name, or a position from 0.")] = None
    value_column: OptionalColumn = None
    time_column: OptionalColumn = None
    weight_column: Annotated[str | None, Option(help="Of each event's weight, or confidence.")] = (
        None
    )
    title_column: OptionalColumn = None
    titles: Annotated[Path | None, Option(help="A second file, of item ids and titles.")] = None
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
    encoding: Encoding = "utf-8"
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','.")] = None
    time_format: Annotated[str | None, Option(help="Such as '%d/%m/%Y %H:%M'.")] = None

    def read(self, path: Path, *, needs_likes: bool) -> tuple[Interactions, float | None]:
        """Return the log and, if needed, the least value that is a like. Report both."""
        if self.min_value is not None and not needs_likes:
            raise SettingError(
                "min_value concerns rankings. A model of ratings learns from all of them."
            )
        data = read(
            path,
            *map(
                _column,
                (
                    self.user_column,
                    self.item_column,
                    self.value_column,
                    self.time_column,
                    self.weight_column,
                ),
            ),
            title=_column(self.title_column),
            titles=self.titles,
            separator=self.separator and self.separator.replace("\\t", "\t"),
            header=self.header,
            encoding=self.encoding,
            decimal=self.decimal,
            time_format=self.time_format,
        )
        columns = data.source.columns if data.source else {}
        say("Columns: " + ", ".join(f"{role}={column}" for role, column in columns.items()))
        say(f"Rows: {describe(data)}")
        threshold = self._threshold(data) if needs_likes else None
        if threshold is not None:
            say(
                f"Likes: values of {threshold:g} and up; "
                "lower ones count only as seen (--min-value)"
            )
        return data, threshold

    def _threshold(self, data: Interactions) -> float | None:
        if self.min_value is None:
            return liking_threshold(data)
        try:
            return None if self.min_value.lower() == "none" else float(self.min_value)
        except ValueError:
            raise SettingError(
                f"min_value takes a number or 'none', not {self.min_value!r}."
            ) from None


def describe(data: Interactions) -> str:
    """Give a log's size."""
    return f"{len(data):,} ({len(data.users):,} users, {len(data.items):,} items)"


def likes(data: Interactions, threshold: float | None) -> Interactions:
    """Apply the threshold, if any, and keep every user and item."""
    return data if threshold is None else data.binarize(threshold)


def _column(text: str | None) -> Column | None:
    if text is None:
        return None
    return int(text) if text.isdecimal() else text.lower() != "none" and text
