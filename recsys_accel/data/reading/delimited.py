"""Opening delimited text. Arrow does the parsing."""

import io
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recsys_accel.data.columns import listed, roles_in
from recsys_accel.data.guesses import NUMBER
from recsys_accel.data.reading.cells import to_numpy, without_point_zero
from recsys_accel.data.reading.contents import Bytes, line_at, stream_of
from recsys_accel.data.reading.header import QUOTING, UNIT_SEPARATOR, Header, find_header
from recsys_accel.data.reading.options import Options
from recsys_accel.data.reading.tables import SAMPLE_ROWS, Cells, NoRowsError, Table, require_room
from recsys_accel.errors import DataError

_HEAD_BYTES = 1 << 20
_BLOCK = 1 << 22
_SPARE_BLANKS = (
    rb"[ \t](?:(?<![^\r\n].)[ \t]*|(?![^ \t\r\n]))"  # First in a line, or before no cell.
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]{5,15})?")


def open_text(path: Path, data: Bytes, options: Options) -> Table:
    """Find the table in UTF-8 text. Lists of items make two columns: a user, and all the rest."""
    text = str(data[:_HEAD_BYTES], "utf-8", "ignore")  # The cut may split a character.
    head = [line.rstrip("\n") for line in islice(io.StringIO(text, None), SAMPLE_ROWS)]
    if not text.strip():
        raise NoRowsError(f"{path} is empty.")
    header = find_header(head, options)
    if header.names is not None:
        data = _without_repeats(data, head[header.skip - 1].encode())
    has_item = roles_in(header.names or [], {"item": options.named.get("item")})
    if options.layout == "lists" and not has_item:
        mark = rb"[ \t]" if header.separator == " " else re.escape(header.separator.encode())
        user_and_rest = rb"[ \t]*([^\r\n]+?)(?::?%b|(?![^\r\n]))([^\r\n]*)" % mark
        data = re.sub(user_and_rest, b"\\1\x1f\\2", data)
        rows = [[row[0], header.separator.join(row[1:])] for row in header.rows]
        header = Header(UNIT_SEPARATOR, header.skip, None, rows or [["", ""]])
    width, parser = header.width, _Parser(path, data, header, options)
    rows = [row for row in header.rows if len(row) == width]
    return Table(
        (header.names or [*map(str, range(width))])[:width],
        lambda at: [row[at] for row in rows],
        parser.load,
        parser.locate,
        has_header=header.names is not None,
        from_text=True,
        decimal=None if header.separator == ";" else ".",
    )


def _without_repeats(data: Bytes, header: bytes) -> Bytes:
    """Empty the later copies of a header line, which joining files leaves."""
    end = data.find(header) + len(header)
    if data.find(header, end) < 0:
        return data
    repeat = rb"(?<=[\r\n])(\xef\xbb\xbf)?" + re.escape(header) + rb"(?![^\r\n])"
    return data[:end] + re.sub(repeat, b"", memoryview(data)[end:])


class _Parser:
    """Reads some columns of a text, and finds the way back from a row to its line."""

    def __init__(self, path: Path, data: Bytes, header: Header, options: Options) -> None:
        separator = header.separator
        if separator == " ":  # Any run of blanks.
            data = re.sub(_SPARE_BLANKS, b"", data).translate(bytes.maketrans(b" \t", b"\x1f\x1f"))
            separator = UNIT_SEPARATOR
        elif len(separator.encode()) > 1:
            data, separator = data[:].replace(separator.encode(), b"\x1f"), UNIT_SEPARATOR
        above = re.match(rb"(?:[^\r\n]*(?:\r\n|\r|\n|\Z)){%d}" % header.skip, data)
        self.path, self.data, self.separator, self.header = path, data, separator, header
        self.options, self.start = options, above.end() if above else 0
        self.is_quoted = data.find(b'"', self.start) >= 0
        if self.is_quoted and separator not in QUOTING:
            self.is_quoted = self._stray_quote(on_one_line=True) is None
        self.quoted_lines = line_at(data, len(data) - 1) - header.skip if self.is_quoted else 0
        self.wanted: list[int] = []
        self.uneven: list[Any] = []

    def load(self, roles: Mapping[str, int]) -> Cells:
        """Read the roles' columns, without the rows in which all of them are empty."""
        self.wanted = sorted(set(roles.values()))
        if len(head := self.data[:_HEAD_BYTES]) == _HEAD_BYTES:
            require_room(head.count(b"\n") * len(self.data) // len(head), len(roles), self.path)
        is_typed = len(self.wanted) == len(roles)
        table = self._parse({at: self._type(role, at) for role, at in roles.items() if is_typed})
        if all(column.null_count for column in table):
            table = table.filter(_has_cell(table.columns))
        cells = {role: table[str(at)] for role, at in roles.items()}
        ids = cells.keys() & {"user", "item", "order"}
        return cells | {role: without_point_zero(cells[role]) for role in ids}

    def locate(self, row: int) -> str:
        """Name the line on which a loaded row starts."""
        table, blank = self._read(range(self.header.width), {}, numbered=True)
        breaks = reduce(np.add, (to_numpy(pc.count_substring(one, "\n"), 0) for one in table))
        numbers = np.delete(np.arange(len(table) + len(blank)), np.array(blank, int) - 1)
        at = pc.indices_nonzero(_has_cell(table.select(self.wanted).columns))[row].as_py()
        return f"{self.path}, line {self.header.skip + 1 + numbers[at] + np.sum(breaks[:at])}"

    def _type(self, role: str, at: int) -> Any:
        """Return the type that a column has if all its cells are as plain as its first."""
        first = "".join(cell for row in self.header.rows[:1] for cell in row[at : at + 1])
        if role in ("user", "item"):  # A dictionary is slower, but smaller for long ids.
            return pa.string() if first.isdecimal() else pa.dictionary(pa.int32(), pa.string())
        if role == "time" and self.options.time_format is None:
            return pa.int64() if first.isdecimal() else _ISO.fullmatch(first) and pa.timestamp("us")
        has_point = self.separator != ";" and self.options.decimal != ","
        is_number = role in ("value", "weight") and has_point and NUMBER.fullmatch(first)
        return pa.float64() if is_number else None

    def _parse(self, types: Mapping[int, Any]) -> pa.Table:
        """Read the wanted columns as text, or as their ``types`` if every cell is of its type."""
        try:
            table, _ = self._read(self.wanted, types)
        except pa.ArrowInvalid:
            if types and not self.uneven:
                return self._parse({})
            self._check_quotes()
            if self.uneven:
                raise self._refuse(self.uneven[0]) from None
            raise
        if self.quoted_lines > len(table):
            self._check_quotes()
        return table

    def _read(
        self, wanted: Iterable[int], types: Mapping[int, Any], *, numbered: bool = False
    ) -> tuple[pa.Table, list[int]]:
        """Call Arrow. Also return the numbers of blank rows, which it knows only on one thread."""
        blank: list[int] = []

        def note(row: Any) -> str:
            if row.text.strip(self.separator + ' \t\x1a"'):
                self.uneven.append(row)
                return "error"
            blank.append(row.number)
            return "skip"

        columns = {str(at): types.get(at) or pa.large_string() for at in wanted}
        if self.start == len(self.data):
            return pa.schema(columns).empty_table(), blank
        names = [*map(str, range(self.header.width))]
        reading = csv.ReadOptions(column_names=names, use_threads=not numbered, block_size=_BLOCK)
        parsing = csv.ParseOptions(
            delimiter=self.separator,
            quote_char='"' if self.is_quoted else False,
            newlines_in_values=self.is_quoted,
            ignore_empty_lines=not numbered,
            invalid_row_handler=note,
        )
        cells = csv.ConvertOptions(column_types=columns, include_columns=[*columns])
        cells.null_values, cells.strings_can_be_null, cells.check_utf8 = [""], True, False
        rows = stream_of(self.data, self.path)
        rows.seek(self.start)
        return csv.read_csv(rows, reading, parsing, cells), blank

    def _stray_quote(self, *, on_one_line: bool) -> int | None:
        """Find the first quote that starts a cell, and whose partner does not end it."""
        ends = re.escape(self.separator.encode()) + rb"\r\n"
        sound = [rb'[^"]++', rb'(?<=[^%b])"' % ends, rb'"(?:[^"]++|"")*+" *+(?![^%b])' % ends]
        if not on_one_line:
            sound.append(rb'"(?:[^"\r\n]++|"")*+"')
        found = re.compile(rb"(?:%b)*+" % b"|".join(sound)).match(self.data, self.start)
        return found.end() if found and found.end() < len(self.data) else None

    def _check_quotes(self) -> None:
        """Refuse a stray quote that runs over lines: Arrow lets it swallow rows."""
        if self.is_quoted and (at := self._stray_quote(on_one_line=False)) is not None:
            place = f"{self.path}, line {line_at(self.data, at)}"
            raise DataError(f"{place}: a quote is not closed properly.") from None

    def _refuse(self, row: Any) -> DataError:
        """Describe a row with too few or too many cells."""
        found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()), self.data)
        advice = "Correct or delete that line."
        if self.header.names is None and len({len(one) for one in self.header.rows}) > 1:
            advice += " For one user a line, with their items, give layout='lists'."
        return DataError(
            f"{self.path}, line {line_at(self.data, found.start() if found else self.start)}: "
            f"expected {row.expected_columns} cells but found {row.actual_columns}: "
            f"{listed(row.text.split(self.separator), 8)}. {advice}"
        )


def _has_cell(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return reduce(pc.or_, (column.is_valid() for column in columns))
