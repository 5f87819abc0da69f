"""Tables of results: as text for people, and as frames and records for programs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 30
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def format_cell(cell: Any) -> str:
    """Print a value on one line. Control characters, which a terminal would obey, are spelt out."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 1000 else f"{cell:.4f}"
    return "" if cell is None else _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(cell))


def format_table(columns: Mapping[str, Sequence[Any]]) -> str:
    """Align columns under their names: numbers to the right, text to the left."""
    aligned = []
    for name, cells in columns.items():
        texts = [name, *map(format_cell, cells)]
        width = max(map(len, texts))
        numeric = any(isinstance(cell, int | float) for cell in cells)
        aligned.append([text.rjust(width) if numeric else text.ljust(width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


class Table(ABC):
    """A result in rows. It shows as a table, in Jupyter too."""

    @abstractmethod
    def columns(self, titles: bool = False) -> dict[str, NDArray[Any]]:
        """Return the arrays by name; ``titles`` adds ``title`` where there are any."""

    def __len__(self) -> int:
        return len(next(iter(self.columns().values()), ()))

    def to_pandas(self, titles: bool = False) -> "pd.DataFrame":
        """Return a data frame."""
        import pandas as pd

        return pd.DataFrame(self.columns(titles))

    def to_records(self, titles: bool = False) -> list[dict[str, Any]]:
        """Return a dict of plain Python values for each row, ready for JSON."""
        columns = self.columns(titles)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def footnote(self) -> str:
        """Return what a person should read under the table."""
        return ""

    def to_text(self, rows: int | None = None) -> str:
        """Return all rows, or the first ones, as aligned text."""
        head, notes = self._head(rows)
        return "\n".join([format_table(head), *map(format_cell, notes)])

    def __repr__(self) -> str:
        return self.to_text(_SHOWN)

    def _head(self, rows: int | None) -> tuple[dict[str, list[Any]], list[str]]:
        head = {name: column[:rows].tolist() for name, column in self.columns(titles=True).items()}
        more = [f"... and {len(self) - rows:,} more rows"] if rows and len(self) > rows else []
        return head, more + self.footnote().splitlines()

    def _repr_html_(self) -> str:
        head, notes = self._head(_SHOWN)
        header = "".join(f"<th>{escape(name)}</th>" for name in head)
        body = "".join(
            "<tr>" + "".join(f"<td>{escape(format_cell(cell))}</td>" for cell in row) + "</tr>"
            for row in zip(*head.values(), strict=True)
        )
        # The classes keep MathJax from reading dollar signs in titles as formulas.
        plain = 'class="tex2jax_ignore mathjax_ignore"'
        below = "".join(f"<div {plain}>{escape(note)}</div>" for note in notes)
        return (
            f"<table {plain}><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>{below}"
        )


class Rows(Table):
    """A small table of plain values. A row may lack a column, which is then ``None``."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self._rows = rows

    def columns(self, titles: bool = False) -> dict[str, NDArray[Any]]:
        names = dict.fromkeys(name for row in self._rows for name in row)
        return {
            name: np.fromiter((row.get(name) for row in self._rows), object, len(self._rows))
            for name in names
        }

    def to_pandas(self, titles: bool = False) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.to_records())
