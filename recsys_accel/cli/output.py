"""Where a command's messages and results go."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recsys_accel.checks import check_choice
from recsys_accel.cli.options import Json
from recsys_accel.errors import DataWarning, SettingError
from recsys_accel.extras import require
from recsys_accel.files import check_writable, replacing
from recsys_accel.tables import Table, format_cell

FORMATS = (".csv", ".json", ".parquet")
_PICTURES = (".png", ".svg", ".pdf")

_FORMULA = r"^(\s*[=@]|\s*[-+]\d*\D|[\t\r])"  # A signed whole number is harmless.


def say(message: str) -> None:
    """Print a line for the person, not the program, who runs the command."""
    print(format_cell(message), file=sys.stderr)


@contextmanager
def saying_warnings() -> Iterator[None]:
    """Print each warning as one line."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        say_once = cache(say)  # A command and its model may both remark on one log.
        warnings.showwarning = lambda message, *_, **__: say_once(f"Warning: {message}")
        yield


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that is an input."""
    target = check_writable(output)
    for source in (path.expanduser() for path in inputs if path is not None):
        if source.resolve() in target.parents:
            raise SettingError(
                f"The output {output} is in the input folder, where it would be read as data."
            )
        if target == source.resolve() or (
            target.exists() and source.exists() and target.samefile(source)
        ):
            raise SettingError(
                f"The output {output} is also an input, or another output, "
                "and would be overwritten."
            )


@dataclass(frozen=True)
class Results:
    """Where a table goes."""

    output: Annotated[
        Path | None, Option("--output", "-o", help=f"A file: {', '.join(FORMATS)}.")
    ] = None
    as_json: Json = False

    def check(self, *inputs: Path | None) -> None:
        """Refuse a bad output before any work."""
        if self.output is not None:
            check_choice("The ending of --output", self.output.suffix.lower(), FORMATS)
            check_output(self.output, *inputs)

    def deliver(
        self, table: Table, document: Callable[[], Any] | None = None, rows: int | None = None
    ) -> None:
        """Write or print a table. ``document`` makes the JSON, if that is more than the rows.

        A table with a document is a summary, which is printed even if it is written too.
        """
        as_json = partial(_json, document, table)
        if self.output is not None:
            with replacing(self.output) as draft:
                _write(table, draft, self.output.suffix.lower(), as_json)
            say(f"Wrote {len(table):,} rows to {self.output}")
        if self.output is None or document is not None:
            print(as_json() if self.as_json else table.to_text(rows))


@dataclass(frozen=True)
class Plot:
    """Where a picture goes."""

    plot: Annotated[Path | None, Option(help=f"A picture to write: {', '.join(_PICTURES)}.")] = None

    def check(self, *inputs: Path | None) -> None:
        """Refuse a bad output, or say that Matplotlib is missing, before any work."""
        if self.plot is not None:
            check_choice("The ending of --plot", self.plot.suffix.lower(), _PICTURES)
            check_output(self.plot, *inputs)
            require("matplotlib.figure", "--plot", "plots")

    def draw(self, *panels: Callable[[Any], object], height: float = 4) -> None:
        """Draw panels side by side. No window is needed."""
        if self.plot is None:
            return
        figure = require("matplotlib.figure", "--plot", "plots").Figure(
            (3 + 4 * len(panels), height), layout="constrained"
        )
        for panel, axes in zip(
            panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            panel(axes)
        with replacing(self.plot) as draft:
            figure.savefig(draft, format=self.plot.suffix[1:].lower(), dpi=150)
        say(f"Drew {self.plot}")


def _json(document: Callable[[], Any] | None, table: Table) -> str:
    return (
        json.dumps(table.to_records(titles=True))
        if document is None
        else json.dumps(document(), indent=2)
    )


def _write(table: Table, draft: Path, ending: str, as_json: Callable[[], str]) -> None:
    if ending == ".json":
        draft.write_text(as_json(), encoding="utf-8")
        return
    import pyarrow as pa
    from pyarrow import csv, parquet

    from recsys_accel.data.reading.cells import to_arrow

    columns = {name: to_arrow(one) for name, one in table.columns(titles=True).items()}
    if ending == ".parquet":
        parquet.write_table(pa.table(columns), draft)
        return
    with draft.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        inert = pa.table({name: _inert(one) for name, one in columns.items()})
        if any(
            not inert[name].combine_chunks().equals(one)
            for name, one in columns.items()
            if one.type == "string"
        ):
            say(
                "Note: text that starts like a formula has an apostrophe before it. "
                "JSON and Parquet need none."
            )
        csv.write_csv(inert, file, csv.WriteOptions(include_header=False))


def _inert(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    import pyarrow.compute as pc

    if column.type != "string":
        return column
    encoded = column.dictionary_encode()
    texts = pc.replace_substring_regex(encoded.dictionary, _FORMULA, r"'\0", max_replacements=1)
    return column if texts.equals(encoded.dictionary) else texts.take(encoded.indices)
