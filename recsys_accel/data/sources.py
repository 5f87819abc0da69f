"""Getting the cells of a log, or of a list of titles, out of files."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys_accel.data.assembly import RawLog
from recsys_accel.data.cells import tidy
from recsys_accel.data.columns import Named, find_columns, find_title_columns
from recsys_accel.data.delimited import TextFile
from recsys_accel.data.ids import ABSENT, IdIndex
from recsys_accel.data.layout import find_layout, find_roles
from recsys_accel.errors import DataError, SettingError

_PARQUET = {".parquet", ".pq"}
_UNREAD = {".xlsx", ".xls", ".ods", ".zip", ".json", ".jsonl", ".ndjson"}


@dataclass(frozen=True)
class TextOptions:
    """What the caller says of a text file."""

    separator: str | None
    header: bool | None
    encoding: str


def read_log(path: Path, named: Named, options: TextOptions) -> RawLog:
    """Read a file, or all the files under a folder but hidden ones, in the order of their names."""
    if options.separator is not None and (
        not options.separator or set(options.separator) & set('\r\n"')
    ):
        raise SettingError(f"separator={options.separator!r} cannot stand between cells.")
    files = [path]
    if path.is_dir():
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file() and not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]
    logs = [log for file in files if len((log := _read_file(file, named, options)).table)]
    if not logs:
        raise DataError(f"{path} is empty: it has no rows of data.")
    return logs[0] if len(logs) == 1 else _join(logs)


def _check_file(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"No such file or folder: {path}")
    if unread := _UNREAD & {
        suffix.lower() for suffix in Path(path.name.removesuffix(".gz")).suffixes[-1:]
    }:
        raise DataError(
            f"Cannot read {path}: {unread.pop()} is not supported. Save it as CSV or Parquet."
        )


def _read_file(path: Path, named: Named, options: TextOptions) -> RawLog:
    _check_file(path)
    if path.suffix.lower() in _PARQUET:
        return _read_parquet(path, named)
    file = TextFile(path, options.encoding)
    layout = find_layout(file, named, options.separator, options.header)
    try:
        roles = find_roles(layout, named)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    cells = file.cells(layout.separator, layout.skip, layout.width, list(roles.values()))
    return RawLog(
        pa.Table.from_arrays([cells.table[str(at)] for at in roles.values()], list(roles)),
        {role: layout.label(at) for role, at in roles.items()},
        cells.locate,
        from_text=True,
        decimal=None if layout.separator == ";" else ".",
    )


def _read_parquet(path: Path, named: Named) -> RawLog:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            columns = {role: names[at] for role, at in find_columns(names, named).items()}
            table = file.read(list(set(columns.values())))
    except (pa.ArrowException, OSError, DataError) as error:
        raise DataError(f"{path}: {error}") from None
    table = pa.Table.from_arrays([table[name] for name in columns.values()], list(columns))
    return RawLog(table, columns, lambda row: f"{path}, row {row + 1}", from_text=False)


def _join(logs: list[RawLog]) -> RawLog:
    first = logs[0]
    for log in logs:
        if log.columns.keys() != first.columns.keys():
            raise DataError(
                f"The files differ in their columns: {first.locate(0)} has {', '.join(first.columns)}, "
                f"but {log.locate(0)} has {', '.join(log.columns)}."
            )
    try:
        table = pa.concat_tables([log.table for log in logs], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(f"The files differ in the types of their columns: {error}") from None
    starts = [0, *accumulate(len(log.table) for log in logs)]

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return logs[at].locate(row - starts[at])

    decimal = first.decimal if all(log.decimal for log in logs) else None
    return RawLog(table, first.columns, locate, first.from_text, decimal)


def read_titles(path: Path, items: IdIndex, encoding: str) -> NDArray[np.object_]:
    """Return a title, or ``None``, for each of ``items`` from a text file of ids and titles."""
    _check_file(path)
    file = TextFile(path, encoding)
    layout = find_layout(file, {"item": "id", "title": "name"}, None, None)
    if layout.width < 2:
        raise DataError(f"{path} has one column. A file of titles has ids and titles.")
    wanted = find_title_columns(layout.names or [])
    table = file.cells(layout.separator, layout.skip, layout.width, wanted).table
    ids, texts = (
        np.array([tidy(cell) for cell in table[str(at)].to_pylist()], dtype=object) for at in wanted
    )
    positions = items.match(ids)
    if (positions == ABSENT).all():
        raise DataError(
            f"No id in {path} is an item of the log, whose ids look like {items.ids[0]}."
        )
    titles = np.full(len(items), None, dtype=object)
    titles[positions[positions != ABSENT]] = texts[positions != ABSENT]
    return titles
