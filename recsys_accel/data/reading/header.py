"""Where a text file's table starts and what separates its cells, from its first lines."""

import csv
import re
from statistics import mode
from typing import NamedTuple

from recsys_accel.data.columns import roles_in
from recsys_accel.data.guesses import NUMBER, are_positions, filled, is_numbered
from recsys_accel.data.reading.options import Options
from recsys_accel.errors import DataError

QUOTING = (",", ";")
"""Separators whose files quote their cells. In others, a quote is text unless the rows need it."""
UNIT_SEPARATOR = "\x1f"
"""No text has it, so it stands in for a separator that Arrow does not take, or for none."""

_SEPARATORS = ("::", "\t", ";", "|", ",")
_MOST_TITLE_LINES = 30


class Header(NamedTuple):
    """The shape of a file's table."""

    separator: str
    skip: int
    """Lines above the first row of data."""
    names: list[str] | None
    rows: list[list[str]]
    """The first rows of data."""

    @property
    def width(self) -> int:
        """The number of cells in a row."""
        if self.names is None:
            return mode(map(len, self.rows))
        # Some exports end each row, but not the header, with a separator; others do the reverse.
        first = self.rows[0] if self.rows else self.names
        shorter, longer = sorted((self.names, first), key=len)
        return len(self.names if any(longer[len(shorter) :]) else first)


def find_header(head: list[str], options: Options) -> Header:
    """Find the table: under the first line that names the first two roles, or else by its rows."""
    if options.header is not False and (found := _under_names(head, options)):
        return found
    separator = options.separator or _separator(head, options)
    numbers, rows = map(list, zip(*_rows(head, separator) or [(len(head), [""])], strict=True))
    while len(rows) > 1 and _is_title(rows[0], rows[len(rows) // 2 :], options.layout):
        del numbers[0], rows[0]
    if _is_header(rows, options) if options.header is None else options.header:
        return Header(separator, numbers[0] + 1, rows[0], rows[1:])
    if options.header is None and len(rows) > 1 and are_positions(rows[0], rows[1:]):
        del numbers[0], rows[0]
    return Header(separator, numbers[0], None, rows)


def _under_names(head: list[str], options: Options) -> Header | None:
    keys = dict(list(options.named.items())[:2])
    marks = [options.separator] if options.separator else _SEPARATORS
    for at, line in enumerate(head[:_MOST_TITLE_LINES]):
        for mark in (one for one in marks if one in line):
            cells = _split(line, mark)
            if len(roles_in(cells, keys)) == len(keys) <= len(cells):
                if any(_is_row(above, len(cells)) for _, above in _rows(head[:at], mark)):
                    return None  # Ids such as "customer" and "book", among rows.
                return Header(mark, at + 1, cells, [row for _, row in _rows(head[at + 1 :], mark)])
    return None


def _split(line: str, separator: str) -> list[str]:
    """Cut one line into stripped cells."""
    has_quoted = len(separator) == 1 and f'{separator}"' in line and line.count('"') % 2 == 0
    if '"' in line and (separator in QUOTING or has_quoted):
        lines = [line[: csv.field_size_limit()]]
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip().strip('"') for cell in cells]


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    return [(at, cells) for at, line in enumerate(lines) if any(cells := _split(line, separator))]


def _separator(head: list[str], options: Options) -> str:
    """Choose among the marks that most lines have: a tab, one that cuts evenly, or the first."""
    lines = [line for line in head if line.strip()]
    lines = lines[len(lines) // 2 :]  # Below any title.

    def doubt(mark: str) -> tuple[bool, bool, int]:
        is_uneven = options.layout != "lists" and len({len(_split(one, mark)) for one in lines}) > 1
        return mark != "\t", is_uneven, next(one.index(mark) for one in lines if mark in one)

    common = [mark for mark in _SEPARATORS if 2 * sum(mark in one for one in lines) > len(lines)]
    return min(common, key=doubt, default=UNIT_SEPARATOR if options.layout == "items" else " ")


def _is_row(cells: list[str], width: int) -> bool:
    """Whether a line above a possible header is data, rather than a title or a note."""
    is_note = any(re.search(r"[^\W\d][ :]|:$", cell) for cell in cells[:2])
    return len(cells) == width and all(cells) and not is_note


def _is_title(cells: list[str], later: list[list[str]], layout: str) -> bool:
    """Whether a line above the table is words, rather than a row that is broken or incomplete."""
    if layout == "lists":
        is_text = not any(map(NUMBER.fullmatch, cells[:2]))
        return is_text and all(row[0].isdecimal() for row in later)
    texts, width = [cell for cell in cells if cell], mode(map(len, later))
    has_words = any(re.search(r"[^\W\d] |^sep=", cell) for cell in texts)
    are_words = has_words and not any(map(NUMBER.fullmatch, texts))
    if len(cells) == width:
        return width > 1 and are_words and texts == cells[:1]
    return are_words or len(cells) == 1


def _is_header(rows: list[list[str]], options: Options) -> bool:
    first, second = rows[0], rows[1] if len(rows) > 1 else []
    has_user = bool(roles_in(first[:1], {"user": options.named.get("user")}))
    if options.layout == "lists":
        return has_user
    if options.layout == "wide":
        has_corner = not first[0] and len(set(first)) == len(first) and all(r[0] for r in rows[1:])
        has_words = not all(map(NUMBER.fullmatch, filled(first[1:])))
        return has_corner or has_words or has_user or bool(roles_in(first[:1], {"id": None}))
    if is_numbered(first) or (has_user and "".join(second[:1]).isdecimal()):
        return True
    has_digits = any(map(str.isdigit, "".join(first)))
    if any(map(NUMBER.fullmatch, first)) or (has_digits and len(first) < len(second) - 1):
        return False
    if options.layout != "events":  # In a catalogue, a header is at worst an unknown item.
        is_above_number = "".join(second[:1]).isdecimal()
        return len(first) > 1 and (is_above_number or bool(roles_in(first, options.named)))
    if roles_in(first, options.named) or any(map(NUMBER.fullmatch, second)):
        return True
    if has_digits:
        return False
    raise DataError(
        f"It starts with {first!r:.120}, which could be a header or a row. Name the columns with "
        "user= and item=, or say that there is no header with header=False. For one user a line, "
        "with their items, give layout='lists'."
    )
