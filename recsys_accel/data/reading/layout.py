"""Where a text log's table starts, and what its columns mean, from its first lines."""

import csv
import re
from dataclasses import dataclass

from recsys_accel.data.columns import Column, Named, count_roles, find_columns
from recsys_accel.data.reading.cells import NUMBER
from recsys_accel.data.reading.delimited import TextFile, split_line
from recsys_accel.errors import DataError

_SEPARATORS = ("::", "\t", ";", "|", ",", " ")
_MOST_TITLE_LINES = 30
_MOMENT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d|\d{9,}([.,]\d+)?|\d+[-./]\d+[-./]\d+.*")


@dataclass(frozen=True)
class Layout:
    """The shape of a file's table."""

    separator: str
    skip: int
    """Lines above the first row of data."""
    names: list[str] | None
    """The header, if there is one."""
    first: list[str]
    """The first row of data. Without a header, later rows fill its empty cells."""

    @property
    def width(self) -> int:
        """The number of cells in a row."""
        if self.names is None:
            return len(self.first)
        # Some exports end each row, but not the header, with a separator; others do the reverse.
        shorter, longer = sorted((self.names, self.first), key=len)
        return len(self.first) if shorter and not any(longer[len(shorter) :]) else len(self.names)

    def label(self, position: int) -> Column:
        """Return a column's name or, without a header, its position."""
        return position if self.names is None else self.names[position]


def find_layout(
    file: TextFile,
    named: Named,
    separator: str | None,
    header: bool | None,
    *,
    unsure: bool | None = None,
) -> Layout:
    """Find the table: under the first line that names the first two roles, or else by its rows.

    Where the first row could be a header or not, ``unsure`` decides; ``None`` raises.
    """
    if header is not False and (layout := _under_header(file, named, separator)):
        return layout
    separator = separator or _separator(file)
    rows = _rows(file.head, separator)
    if not rows:
        raise DataError(f"{file.path} is empty.")
    width = max(len(cells) for _, cells in rows[len(rows) // 2 :][:3])
    while len(rows) > 1 and _is_title(rows[0][1], width):
        del rows[0]
    (at, first), second = rows[0], rows[1][1] if len(rows) > 1 else []
    if len(first) != width == len(second) and any(map(str.isdigit, "".join(first))) and first[-1]:
        raise DataError(
            f"{file.path}, line {at + 1}: expected {width} cells but found {len(first)}."
        )
    header = next(
        (one for one in (header, _is_header(first, second, named), unsure) if one is not None), None
    )
    if header is None:
        raise DataError(
            f"{file.path} starts with {first!r:.120}, which could be a header or a row. Name the "
            "columns with user= and item=, or say that there is no header with header=False."
        )
    if header:
        return Layout(separator, at + 1, first, second)
    alike = [cells for _, cells in rows if len(cells) == len(first)]
    return Layout(
        separator, at, None, [next(filter(None, one), "") for one in zip(*alike, strict=True)]
    )


def _under_header(file: TextFile, named: Named, separator: str | None) -> Layout | None:
    keys = dict(list(named.items())[:2])
    for at, line in enumerate(file.head[:_MOST_TITLE_LINES]):
        marks = [separator] if separator else [mark for mark in _SEPARATORS[:-1] if mark in line]
        for mark in marks or [","]:
            cells = split_line(line, mark)
            if count_roles(cells, keys) == len(keys) <= len(cells):
                if any(_is_row(above, len(cells)) for _, above in _rows(file.head[:at], mark)):
                    return None  # Ids such as "customer" and "book", among rows.
                below = _rows(file.head[at + 1 :], mark)
                return Layout(mark, at + 1, cells, below[0][1] if below else [])
    return None


def find_roles(layout: Layout, named: Named) -> dict[str, int]:
    """Return each role's position. Without a header they are user, item, then value and time."""
    if layout.names is not None:
        return find_columns(layout.names[: layout.width], named)
    width = len(layout.first) - (layout.first[-1] == "" and len(layout.first) > 4)
    if any(isinstance(choice, str) for choice in named.values()):
        raise DataError(
            f"There is no header, so give columns by position, from 0. A row is {layout.first}."
        )
    if width > 4 and (named["user"] is None or named["item"] is None):
        raise DataError(
            f"There are {width} columns and no header. Give positions, from 0, "
            "with user= and item=."
        )
    usual = {"user": 0, "item": 1}
    if width <= 4:
        for at in range(2, width):
            is_time = _MOMENT.fullmatch(layout.first[at]) or "value" in usual
            if layout.first[at]:
                usual.setdefault("time" if is_time else "value", at)
    taken = {choice for choice in named.values() if choice is not False}
    chosen = {
        **named,
        **{role: at for role, at in usual.items() if named[role] is None and at not in taken},
    }
    return find_columns([str(at) for at in range(layout.width)], chosen)


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    return [
        (at, cells) for at, line in enumerate(lines) if any(cells := split_line(line, separator))
    ]


def _separator(file: TextFile) -> str:
    lines = [line for line in file.head if line.strip()]
    sample = lines[len(lines) // 2 :]  # Below any title.
    # Ids rarely hold a separator, so after tabs the one that comes first is the likeliest.
    present = [mark for mark in _SEPARATORS[:-1] if mark in sample[0]]
    present.sort(key=lambda mark: (mark != "\t", sample[0].index(mark)))
    if present[:1] == ["::"]:
        return "::"
    sniffer = csv.Sniffer()
    sniffer.preferred = present
    try:
        return sniffer.sniff(
            "\n".join(sample).replace('"', "").replace("'", ""), "".join(_SEPARATORS[1:-1])
        ).delimiter
    except csv.Error:
        # Spaces, or rows so uneven that the reader will name one.
        return present[0] if present else " " if " " in sample[0].strip() else ","


def _is_row(cells: list[str], width: int) -> bool:
    """Whether a line above a possible header is data, rather than a title or a note."""
    return (
        len(cells) == width
        and all(cells)
        and not any(re.search(r"[^\W\d][ :]|:$", cell) for cell in cells[:2])
    )


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a line above the table is words, rather than a row that is broken or incomplete."""
    filled = [cell for cell in cells if cell]
    words = not any(map(NUMBER.fullmatch, filled)) and any(
        re.search(r"[^\W\d] ", cell) for cell in filled
    )
    if len(cells) == width:
        return width > 1 and words and filled == cells[:1]
    return words or len(cells) == 1


def _is_header(first: list[str], second: list[str], named: Named) -> bool | None:
    if any(map(NUMBER.fullmatch, first)):
        return False
    if count_roles(first, named) or any(map(NUMBER.fullmatch, second)):
        return True
    return False if any(map(str.isdigit, "".join(first))) else None
