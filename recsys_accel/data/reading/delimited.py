"""Cutting a text file into cells. Arrow does the parsing."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from recsys_accel.data.reading.assembly import require_room
from recsys_accel.errors import DataError, SettingError

_QUOTING = (",", ";")
"""Separators whose files quote their cells. In others, a quote is text unless the rows need it."""

_NOT_DELIMITED = re.compile(r"\.(xlsx?|ods|zip|jsonl?|ndjson|parquet|pq)(\.gz)?$", re.IGNORECASE)
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 200


def split_line(line: str, separator: str) -> list[str]:
    """Cut one line into stripped cells."""
    if separator in _QUOTING or (
        len(separator) == 1 and f'{separator}"' in line and line.count('"') % 2 == 0
    ):
        cells = next(
            csv.reader(
                [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
            ),
            [],
        )
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip().strip('"') for cell in cells]


def _is_utf8(raw: pa.Buffer) -> bool:
    """Check without decoding, which takes a large file longer than parsing it."""
    ends = pa.py_buffer(np.array([0, raw.size], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, ends, raw]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _find(data: memoryview, wanted: bytes, start: int = 0) -> int:
    """Do what ``bytes.find`` does, without a copy of the whole."""
    for first in range(start, len(data), _HEAD_BYTES):
        if (at := bytes(data[first : first + _HEAD_BYTES + len(wanted)]).find(wanted)) >= 0:
            return first + at
    return -1


def _count_lines(data: memoryview) -> int:
    return sum(
        bytes(data[at : at + _HEAD_BYTES]).count(b"\n") for at in range(0, len(data), _HEAD_BYTES)
    )


class TextFile:
    """A text file, plain or compressed, held as UTF-8."""

    def __init__(self, path: Path, encoding: str, *, delimited: bool = True) -> None:
        self.path = path
        if not path.exists():
            raise FileNotFoundError(f"No such file or folder: {path}")
        if delimited and (other := _NOT_DELIMITED.search(path.name)):
            raise DataError(
                f"Cannot read {path}: {other[0]} is not supported here. Save it as CSV."
            )
        try:
            # Mapping a plain file spares a copy of it.
            with (
                pa.memory_map(str(path)) as file,
                pa.input_stream(file, _CODECS.get(path.suffix.lower())) as stream,
            ):
                raw = stream.read_buffer()
            if codecs.lookup(encoding).name != "utf-8" or not _is_utf8(raw):
                raw = pa.py_buffer(str(raw, encoding).encode())
        except UnicodeError as error:
            raise DataError(
                f"{path} is not {encoding} text ({error}). Give its encoding with encoding=, "
                "such as "
                "'cp1252' for a Western Windows export, 'latin-1' or 'utf-16'."
            ) from None
        except LookupError:
            raise SettingError(
                f"encoding={encoding!r} is not an encoding that Python knows."
            ) from None
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error}") from None
        self.data = memoryview(raw)[3 * (raw[:3].to_pybytes() == codecs.BOM_UTF8) :]
        text = str(self.data[:_HEAD_BYTES], "utf-8", "ignore")  # The cut may split a character.
        self.head = [line.rstrip("\n") for line in islice(io.StringIO(text, None), _HEAD_LINES)]
        """The first lines."""
        if not any(line.strip() for line in self.head):
            raise DataError(f"{path} is empty.")
        if "\0" in self.head[0]:
            raise DataError(
                f"{path} is not {encoding} text. If it is UTF-16, give that with encoding=."
            )

    def blank_repeats(self, line: int) -> None:
        """Empty the later copies of a header line, which joining files leaves."""
        header = self.head[line].encode()
        end = _find(self.data, header) + len(header)
        # One byte is found much faster than several, and most headers have one that rows lack.
        rare = bytes(set(header) - set(self.data[end : end + 10_000]))[:1] or header
        if (at := _find(self.data, rare, end)) >= 0 and _find(
            self.data, header, max(end, at - len(header))
        ) >= 0:
            repeat = rb"(?<=[\r\n])(\xef\xbb\xbf)?" + re.escape(header) + rb"(?=[\r\n]|\Z)"
            self.data = memoryview(bytes(self.data[:end]) + re.sub(repeat, b"", self.data[end:]))

    def cells(
        self,
        separator: str,
        skip: int,
        width: int,
        wanted: Sequence[int],
        kinds: Mapping[int, Any] | None = None,
    ) -> "Cells":
        """Read columns ``wanted`` of ``width``, below the first ``skip`` lines.

        They are text, or of the Arrow types in ``kinds`` if every cell is plainly of its type.
        """
        data = self.data
        if separator == " ":  # Any run of blanks.
            trimmed = re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", data)
            data, separator = memoryview(re.sub(rb"[ \t]+", b"\x1f", trimmed)), "\x1f"
        elif len(separator.encode()) > 1:
            data, separator = memoryview(bytes(data).replace(separator.encode(), b"\x1f")), "\x1f"
        read, has_quotes = (
            partial(Cells, self.path, data, separator, skip, width, wanted),
            _find(data, b'"') >= 0,
        )
        if has_quotes and separator not in _QUOTING:
            with contextlib.suppress(DataError):
                return read({}, quoted=False, unquote=True)
        return read(kinds or {}, quoted=has_quotes, unquote=False)


def _unquote(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode the cells that are quoted properly, and leave those with stray quotes."""
    proper = r'^\s*"([^"]*(""[^"]*)*)"\s*$'
    inside = pc.replace_substring(pc.replace_substring_regex(column, proper, r"\1"), '""', '"')
    return pc.if_else(pc.match_substring_regex(column, proper), inside, column)


class Cells:
    """A table of text whose columns are named by position, and the way back to a row's line."""

    def __init__(
        self,
        path: Path,
        data: memoryview,
        separator: str,
        skip: int,
        width: int,
        wanted: Sequence[int],
        kinds: Mapping[int, Any],
        *,
        quoted: bool,
        unquote: bool,
    ) -> None:
        self._path, self._data, self._separator, self._quoting = path, data, separator, quoted
        self._skip, self._width, self._wanted = skip, width, sorted(set(wanted))
        table = self._parse(kinds)
        if unquote:
            table = pa.Table.from_arrays(list(map(_unquote, table)), table.column_names)
        elif quoted and _count_lines(data) > skip + len(table):
            self._check_rows()  # An unclosed quote would have swallowed rows without a word.
        if all(column.null_count for column in table):
            filled = table[0].is_valid()
            for column in table.columns[1:]:
                filled = pc.or_(filled, column.is_valid())
            table = table.filter(filled)
        self.table = table

    def locate(self, row: int) -> str:
        """Name the line on which a row of ``table`` starts."""
        lines = (
            line
            for line, cells in self._rows()
            if len(cells) == self._width and any(cells[at] for at in self._wanted)
        )
        return f"{self._path}, line {next(islice(lines, row, None))}"

    def _parse(self, kinds: Mapping[int, Any]) -> pa.Table:
        names, quoted = [str(at) for at in self._wanted], self._quoting
        blank = self._separator + " \t\x1a"
        start = re.match(rb"(?:[^\r\n]*(?:\r\n|\r|\n|\Z)){%d}" % self._skip, self._data)
        body = pa.py_buffer(self._data)[start.end() if start else 0 :]
        if len(head := bytes(self._data[:_HEAD_BYTES])) == _HEAD_BYTES:
            require_room(head.count(b"\n") * body.size // len(head), len(names), self._path)
        if not body.size:
            return pa.schema([(name, pa.string()) for name in names]).empty_table()
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(self._width))), block_size=1 << 22
                ),
                arrow_csv.ParseOptions(
                    delimiter=self._separator,
                    quote_char='"' if quoted else False,
                    newlines_in_values=quoted,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
                ),
                arrow_csv.ConvertOptions(
                    include_columns=names,
                    column_types={str(at): kinds.get(at, pa.large_string()) for at in self._wanted},
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if kinds:
                return self._parse({})
            self._check_rows()
            raise DataError(f"Cannot read {self._path}: {error}") from None

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Walk the rows slowly, with line numbers, which Arrow does not keep."""
        lines = islice(
            io.TextIOWrapper(io.BytesIO(self._data), "utf-8", newline=""), self._skip, None
        )
        quoting: Any = csv.QUOTE_MINIMAL if self._quoting else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self._separator, quoting=quoting, strict=True)
        line = self._skip + 1
        try:
            for cells in reader:
                yield line, cells
                line = self._skip + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self._path}, line {line}: a quote is not closed properly ({error})."
            ) from None

    def _check_rows(self) -> None:
        for line, cells in self._rows():
            if len(cells) != self._width and "".join(cells).strip():
                raise DataError(
                    f"{self._path}, line {line}: expected {self._width} cells but found "
                    f"{len(cells)}: "
                    f"{cells!r:.120}. Correct or delete that line."
                ) from None
