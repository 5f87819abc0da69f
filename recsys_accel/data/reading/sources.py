"""Getting the cells of a log out of a file or a folder: all its rows, or one share of them."""

import hashlib
import os
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zipfile import BadZipFile

import pyarrow as pa
from pyarrow.parquet import read_metadata

from recsys_accel.data.columns import Preferred, roles_in
from recsys_accel.data.ids import as_integer
from recsys_accel.data.reading import contents
from recsys_accel.data.reading.cells import as_texts, is_text
from recsys_accel.data.reading.delimited import open_text
from recsys_accel.data.reading.json_lines import open_json
from recsys_accel.data.reading.layouts import events_in
from recsys_accel.data.reading.options import Options
from recsys_accel.data.reading.parquet import open_parquet
from recsys_accel.data.reading.tables import Cells, NoRowsError, RawLog, Table, require_room
from recsys_accel.errors import DataError

_PARQUET = re.compile(r"\.(parquet|pq)(\.gz)?$", re.IGNORECASE)
_JSON = re.compile(r"\.(jsonl?|ndjson)$", re.IGNORECASE)
_WORKBOOK = re.compile(r"\.(xls[xmb]?|ods)$", re.IGNORECASE)


def open_table(path: Path, options: Options) -> Table:
    """Open a file in the format that its name shows. A pipe shows it by its start."""
    with naming(path):
        if _PARQUET.search(path.name):
            return open_parquet(path, _parquet_source(path))
        name, data = contents.unpack(path)
        if _PARQUET.search(name) or data[:4] == b"PAR1":
            return open_parquet(path, pa.py_buffer(data))
        if _WORKBOOK.search(name):
            text = contents.sheet_as_csv(data, path, options.sheet)
            return open_text(path, text, replace(options, separator=","))
        data = contents.as_utf8(data, path, options.encoding)
        is_json = _JSON.search(name) or data[:2] == b'{"'
        return open_json(path, data) if is_json else open_text(path, data, options)


def _parquet_source(path: Path) -> Any:
    with path.open("rb") as file:  # Some call a file .gz for its columns' codec.
        return path if file.read(4) == b"PAR1" else pa.py_buffer(contents.unpack(path)[1])


def _count_rows(path: Path) -> int:
    with naming(path):
        return int(read_metadata(_parquet_source(path)).num_rows)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name before the errors that lack it, and before those of libraries."""
    try:
        yield
    except (FileNotFoundError, MemoryError):
        raise
    except (DataError, pa.ArrowException, OSError, BadZipFile, zlib.error, RuntimeError) as error:
        is_named = isinstance(error, DataError) and str(path) in str(error)
        raise error if is_named else DataError(f"{path}: {error}") from None


def read_log(path: Path, options: Options) -> RawLog:
    """Read a file, or all the files under a folder, in the order of their names."""
    files = files_at(path)
    if len(files) > 1 and all(file.suffix == ".parquet" for file in files):
        require_room(sum(map(_count_rows, files)), 2, path)
    return _read_parts(path, ((file, open_table(file, options)) for file in files), options)


def read_share(path: Path, options: Options, number: int, shares: int) -> tuple[RawLog, str]:
    """Read one of equal shares of the rows. Also sum up the files, for a check that all agree."""
    files = files_at(path)
    if others := [file for file in files if not _PARQUET.search(file.name)]:
        raise DataError(f"Several hosts read only Parquet, and {others[0]} is not. Convert it.")
    if options.layout == "wide":
        raise DataError("Several hosts cannot share a wide table. Give one event a row.")
    edges = [0, *accumulate(map(_count_rows, files))]
    if edges[-1] < shares:
        raise DataError(f"{path} has {edges[-1]} rows, which is too few for {shares} processes.")
    start, stop = (edges[-1] * at // shares for at in (number, number + 1))
    parts = (
        (file, open_parquet(file, _parquet_source(file), rows))
        for file, (first, last) in zip(files, pairwise(edges), strict=True)
        if (rows := range(max(start, first) - first, min(stop, last) - first))
    )
    listing = repr([(file.relative_to(path).as_posix(), file.stat().st_size) for file in files])
    return _read_parts(path, parts, options), hashlib.sha256(listing.encode()).hexdigest()


def files_at(path: Path) -> list[Path]:
    """List a folder's files of data, each once, also through links."""
    if not path.exists():
        raise FileNotFoundError(f"No such file or folder: {path}")
    if not path.is_dir():
        return [path]
    found: dict[Path, Path] = {path.resolve(): path}
    for folder, inner, files in os.walk(path, followlinks=True):
        for one in (Path(folder, name) for name in sorted(inner + files)):
            if contents.is_data(one.relative_to(path)):
                found.setdefault(one.resolve(), one)
        inner[:] = [n for n in inner if found.get(Path(folder, n).resolve()) == Path(folder, n)]
    return sorted(file for file in found.values() if file.is_file() and file.stat().st_size)


def _read_parts(folder: Path, parts: Iterable[tuple[Path, Table]], options: Options) -> RawLog:
    """Read and join tables. What was guessed of the first one's columns holds for the others."""
    logs = []
    for file, table in parts:
        with naming(file):
            log = events_in(_with_keys(table, file.relative_to(folder), options), options)
        if len(log.cells["user"]):
            logs.append(log)
            names = {role: one for role, one in log.columns.items() if isinstance(one, str)}
            guessed = {r: Preferred(one) for r, one in names.items() if options.named[r] is None}
            if options.layout == "events":
                options = replace(options, named={**options.named, **guessed})
    if not logs:
        raise NoRowsError(f"{folder} is empty: it has no rows of data.")
    with naming(folder):
        return logs[0] if len(logs) == 1 else _join(logs)


def _with_keys(table: Table, file: Path, options: Options) -> Table:
    """Add a column for each folder such as ``rating=5`` that has a role which the table lacks."""
    keys: dict[str, Any] = {}
    for name, _, text in (unquote(part).partition("=") for part in file.parent.parts):
        if text and roles_in([name], options.named) - roles_in(table.names, options.named):
            cell = text if as_integer(text) is None else int(text)
            keys[name] = None if text == "__HIVE_DEFAULT_PARTITION__" else cell
    width, constants = len(table.names), list(keys.values())

    def load(roles: Mapping[str, int]) -> Cells:
        cells = table.load({role: at for role, at in roles.items() if at < width} or {"any": 0})
        rows = len(next(iter(cells.values())))
        for role in roles.keys() - cells.keys():
            cells[role] = pa.chunked_array([pa.repeat(constants[roles[role] - width], rows)])
        return {role: cells[role] for role in roles}

    def sample(at: int) -> list[str]:
        return table.sample(at) if at < width else [str(constants[at - width])]

    return replace(table, names=[*table.names, *keys], sample=sample, load=load) if keys else table


def _join(logs: list[RawLog]) -> RawLog:
    first, tables = logs[0], [log.table for log in logs]
    for log in logs:
        if log.columns.keys() != first.columns.keys():
            both = (f"{one.table.locate(0)} has {', '.join(one.columns)}" for one in (first, log))
            raise DataError(f"The files differ in their columns: {', but '.join(both)}.")
    starts, cells = [0, *accumulate(len(log.cells["user"]) for log in logs)], {}
    for role in first.columns:
        parts = [log.cells.pop(role) for log in logs]
        if len({one.type for one in parts}) > 1 and any(map(is_text, parts)):
            parts = [*map(as_texts, parts)]  # One day's ids can all be numbers, and the next's not.
        each = [pa.table({role: one}) for one in parts]
        cells[role] = pa.concat_tables(each, promote_options="permissive")[role]

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return tables[at].locate(row - starts[at])

    decimal = "." if all(table.decimal for table in tables) else None
    from_text = any(table.from_text for table in tables)
    whole = replace(first.table, locate=locate, from_text=from_text, decimal=decimal)
    return replace(first, table=whole, cells=cells)
