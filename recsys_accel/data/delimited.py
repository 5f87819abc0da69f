"""Cutting a text file into cells. Arrow does the parsing."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from recsys_accel.errors import DataError, SettingError

_QUOTING = (",", ";")
"""Separators whose files quote their cells. In others, a quote is text unless the rows need it."""

_NOT_DELIMITED = re.compile(r"\.(xlsx?|ods|zip|jsonl?|ndjson|parquet|pq)(\.gz)?$", re.IGNORECASE)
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
            with pa.input_stream(path) as stream:
                raw = stream.read()
            text = raw.decode(encoding)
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
        if codecs.lookup(encoding).name != "utf-8":
            raw = text.encode()
        self.data = raw.removeprefix(codecs.BOM_UTF8)
        text = text[:_HEAD_BYTES].removeprefix("\ufeff")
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
        end = self.data.find(header) + len(header)
        if self.data.find(header, end) >= 0:
            repeat = rb"(?<=[\r\n])(\xef\xbb\xbf)?" + re.escape(header) + rb"(?=[\r\n]|\Z)"
            self.data = self.data[:end] + re.sub(repeat, b"", self.data[end:])

    def cells(self, separator: str, skip: int, width: int, wanted: Sequence[int]) -> "Cells":
        """Read columns ``wanted`` of ``width``, below the first ``skip`` lines."""
        data = self.data
        if separator == " ":  # Any run of blanks.
            data = re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", data)
            data, separator = re.sub(rb"[ \t]+", b"\x1f", data), "\x1f"
        elif len(separator.encode()) > 1:
            data, separator = data.replace(separator.encode(), b"\x1f"), "\x1f"
        read = partial(Cells, self.path, data, separator, skip, width, wanted)
        if separator not in _QUOTING and b'"' in data:
            with contextlib.suppress(DataError):
                return read(quoting=False)
        return read(quoting=True)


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
        data: bytes,
        separator: str,
        skip: int,
        width: int,
        wanted: Sequence[int],
        *,
        quoting: bool,
    ) -> None:
        self._path, self._data, self._separator, self._quoting = path, data, separator, quoting
        self._skip, self._width, self._wanted = skip, width, sorted(set(wanted))
        quoted = quoting and b'"' in data
        table = self._parse(quoted=quoted)
        if not quoting:
            table = pa.Table.from_arrays(list(map(_unquote, table)), table.column_names)
        elif quoted and data.count(b"\n") > skip + len(table):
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

    def _parse(self, *, quoted: bool) -> pa.Table:
        names = [str(at) for at in self._wanted]
        blank = self._separator + " \t\x1a"
        start = re.match(rb"(?:[^\r\n]*(?:\r\n|\r|\n|\Z)){%d}" % self._skip, self._data)
        body = pa.py_buffer(self._data)[start.end() if start else 0 :]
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
                    column_types=dict.fromkeys(names, pa.large_string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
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
