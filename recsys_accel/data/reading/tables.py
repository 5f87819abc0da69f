"""What every format is opened as, and the columns of one log that are taken from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from recsys_accel.data.columns import Column
from recsys_accel.data.guesses import Sample
from recsys_accel.data.reading.cells import as_texts
from recsys_accel.errors import DataError
from recsys_accel.machine import require_memory

SAMPLE_ROWS = 200
_CELL_BYTES = 14  # In Arrow, and then converted.

type Cells = dict[str, Any]
"""Arrow's chunked arrays, by role."""


class NoRowsError(DataError):
    """A log has no rows."""


@dataclass(frozen=True)
class Table:
    """A file or a frame, whose columns are read only when they are asked for."""

    names: list[str]
    """The header or, without one, the positions."""
    sample: Sample
    load: Callable[[Mapping[str, int]], Cells]
    """From each role's position to its cells."""
    locate: Callable[[int], str]
    """Names a row for an error message."""
    has_header: bool = True
    from_text: bool = False
    """Whether the cells' types were lost in a text file."""
    decimal: str | None = "."
    """The decimal mark that the format implies, if any."""

    def label(self, position: int) -> Column:
        """Return a column's name or, without a header, its position."""
        return self.names[position] if self.has_header else position

    def taking(self, rows: Any) -> "Table":
        """Return a table that locates its rows as these of this one."""
        return replace(self, locate=lambda row: self.locate(int(rows[row])))


@dataclass
class RawLog:
    """One event a row, in cells as they came."""

    table: Table
    cells: Cells
    """The conversion takes them out, so that each column's memory is free once it is done."""
    columns: dict[str, Column]
    """What each role's column was called."""
    unused: list[Column]


def sample_of(column: Any) -> list[str]:
    """Spell the cells of a short Arrow column."""
    return [(cell or "").strip() for cell in as_texts(column).to_pylist()]


def require_room(rows: int, columns: int, place: object) -> None:
    """Refuse a log that cannot be converted in the memory that is free."""
    advice = "Leave columns out with time=False or title=False, or train on several hosts."
    require_memory(_CELL_BYTES * rows * columns, f"Reading {rows:,} rows of {place}", advice)
