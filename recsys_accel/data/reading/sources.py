"""Getting the cells of a log out of files."""

import hashlib
import math
import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from recsys_accel.data.columns import Chooser, Named, count_roles, find_columns
from recsys_accel.data.reading.assembly import RawLog, require_room
from recsys_accel.data.reading.cells import NUMBER, as_text, distinct, without_point_zero
from recsys_accel.data.reading.delimited import TextFile
from recsys_accel.data.reading.json_lines import JSON, read_json
from recsys_accel.data.reading.layout import Layout, find_layout, find_roles
from recsys_accel.data.reading.parquet import PARQUET, count_rows, read_parquet, read_share
from recsys_accel.errors import DataError, SettingError

_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]{5,15})?")


class NoRowsError(DataError):
    """A log has its columns, but no rows."""


@dataclass(frozen=True)
class TextOptions:
    """What the caller says of a text file."""

    separator: str | None
    header: bool | None
    encoding: str
    plain: frozenset[str] = frozenset()
    """The roles whose cells no option concerns, so that Arrow may convert them as it parses."""


def read_log(path: Path, named: Named, options: TextOptions) -> RawLog:
    """Read a file, or all the files under a folder but hidden ones, in the order of their names."""
    if options.separator is not None and (
        not options.separator or set(options.separator) & set('\r\n"')
    ):
        raise SettingError(f"separator={options.separator!r} cannot stand between cells.")
    files = _files_at(path)
    if len(files) > 1 and all(PARQUET.search(file.name) for file in files):
        require_room(sum(map(count_rows, files)), 2, path)
    options = options if len(files) == 1 else replace(options, plain=frozenset())
    logs = [log for file in files if len((log := _read_file(file, named, options)).table)]
    if not logs:
        raise NoRowsError(f"{path} is empty: it has no rows of data.")
    return logs[0] if len(logs) == 1 else _join(logs)


def read_parquet_share(path: Path, named: Named, number: int, shares: int) -> tuple[RawLog, str]:
    """Read one of equal shares of the rows. Also sum up the files, for a check that all agree."""
    if not path.exists():
        raise FileNotFoundError(f"No such file or folder: {path}")
    files = _files_at(path)
    if not files:
        raise NoRowsError(f"{path} is empty: it has no rows of data.")
    if others := [file for file in files if not PARQUET.search(file.name)]:
        raise DataError(f"Several hosts read only Parquet, and {others[0]} is not. Convert it.")
    logs = read_share(files, lambda names: find_columns(names, named), number, shares)
    listing = repr([(file.relative_to(path).as_posix(), file.stat().st_size) for file in files])
    return _join(logs), hashlib.sha256(listing.encode()).hexdigest()


def _files_at(path: Path) -> list[Path]:
    """List a folder's files, but for hidden and empty ones and its README."""
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and file.stat().st_size
        and file.stem.lower() != "readme"
        and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]


def _read_file(path: Path, named: Named, options: TextOptions) -> RawLog:
    if (PARQUET.search(path.name) and path.exists()) or JSON.search(path.name):
        return read_fields(path, lambda names: find_columns(names, named), options.encoding)
    file = TextFile(path, options.encoding)
    layout = find_layout(file, named, options.separator, options.header)
    try:
        roles = find_roles(layout, named)
    except DataError as error:
        maybe_row = layout.names is not None and not count_roles(layout.names, named)
        hint = " If that line is a row of data, say so with header=False." * maybe_row
        raise DataError(f"{path}: {error}{hint}") from None
    if layout.names is not None:
        file.blank_repeats(layout.skip - 1)
    kinds = {
        at: kind
        for role, at in roles.items()
        if role in options.plain
        and list(roles.values()).count(at) == 1
        and (kind := _kind(role, at, layout))
    }
    cells = file.cells(layout.separator, layout.skip, layout.width, list(roles.values()), kinds)
    columns = {role: cells.table[str(at)] for role, at in roles.items()}
    del cells.table  # `locate` outlives it.
    columns |= {role: without_point_zero(columns[role]) for role in ("user", "item")}
    return RawLog(
        pa.Table.from_arrays(list(columns.values()), list(columns)),
        {role: layout.label(at) for role, at in roles.items()},
        cells.locate,
        from_text=True,
        decimal=None if layout.separator == ";" else ".",
        names=layout.names or (),
    )


def _kind(role: str, at: int, layout: Layout) -> Any:
    """Return the type that a column has if all its cells are as plain as its first, or ``None``."""
    first = layout.first[at] if at < len(layout.first) else ""
    if role in ("user", "item"):
        return pa.dictionary(pa.int32(), pa.string())
    if role == "time":
        return (
            pa.int64()
            if first.isdecimal()
            else pa.timestamp("us")
            if _ISO.fullmatch(first)
            else None
        )
    return pa.float64() if layout.separator != ";" and NUMBER.fullmatch(first) else None


def read_fields(path: Path, choose: Chooser, encoding: str) -> RawLog:
    """Read the chosen columns of JSON or Parquet, which name them."""
    return (
        read_json(path, choose, encoding) if JSON.search(path.name) else read_parquet(path, choose)
    )


def _as_texts(column: Any) -> Any:
    if not pa.types.is_floating(column.type):
        return column.cast(pa.large_string())
    cells, codes = distinct(column.combine_chunks())  # Arrow would write 1e+10.
    return pa.array(
        [None if one is None or math.isnan(one) else as_text(one) for one in cells],
        pa.large_string(),
    ).take(codes)


def _join(logs: list[RawLog]) -> RawLog:
    first = logs[0]
    for log in logs:
        if log.columns.keys() != first.columns.keys():
            raise DataError(
                "The files differ in their columns: "
                f"{first.locate(0)} has {', '.join(first.columns)}, "
                f"but {log.locate(0)} has {', '.join(log.columns)}."
            )
    tables = [log.table for log in logs]
    for role in first.columns:  # One day's ids can all be numbers, and the next day's not.
        kinds = {table[role].type for table in tables}
        if len(kinds) > 1 and kinds & {pa.string(), pa.large_string()}:
            at = first.table.column_names.index(role)
            tables = [one.set_column(at, role, _as_texts(one[role])) for one in tables]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(f"The files differ in the types of their columns: {error}") from None
    starts = [0, *accumulate(len(log.table) for log in logs)]

    locators = [log.locate for log in logs]  # The logs themselves would hold their memory.

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return locators[at](row - starts[at])

    decimal = first.decimal if all(log.decimal for log in logs) else None
    return RawLog(
        table, first.columns, locate, any(log.from_text for log in logs), decimal, first.names
    )
