"""From columns with known roles to ``Interactions``: the one road for files and frames."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys_accel.checks import check_choice
from recsys_accel.data.columns import Column, Named, event_column, holds_ratings
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading.cells import (
    CellError,
    as_text,
    distinct,
    drop_markers,
    index_ids,
    is_text,
    read_ids,
    read_numbers,
    tidy,
)
from recsys_accel.data.reading.events import EventTypes
from recsys_accel.data.reading.times import read_times
from recsys_accel.data.source import Source
from recsys_accel.errors import DataError, warn_of_data
from recsys_accel.machine import require_memory

_CELL_BYTES = 14  # In Arrow, and then converted.


@dataclass
class RawLog:
    """Cells as they came, in a table whose columns are named by role."""

    table: pa.Table
    columns: Mapping[str, Column]
    """What each role's column was called."""
    locate: Callable[[int], str]
    """Names a row for an error message."""
    from_text: bool
    """Whether the cells' types were lost in a text file."""
    decimal: str | None = "."
    """The decimal mark that the format implies, if any."""
    names: Sequence[str] = ()
    """Of all columns, used or not."""

    is_borrowed: bool = False
    """Whether the memory is the caller's, who may change it."""

    def drain(self) -> dict[str, pa.ChunkedArray]:
        """Hand the columns over, so that each one's memory is free once it is converted."""
        columns = dict(zip(self.table.column_names, self.table.columns, strict=True))
        self.table = self.table.select([])
        return columns


def require_room(rows: int, columns: int, path: Path) -> None:
    """Refuse a log that cannot be converted in the memory that is free."""
    require_memory(
        _CELL_BYTES * rows * columns,
        f"Reading {rows:,} rows of {path}",
        "Leave columns out with time=False or title=False, read fewer files, or train on several "
        "hosts.",
    )


def _plain(column: pa.ChunkedArray, role: str) -> Any:
    """Return cells of a plain type. Ids stay in their chunks, and the others become one array."""
    is_id = role in ("user", "item")
    if isinstance(column.type, pa.BaseExtensionType):  # UUIDs and pandas's periods.
        if not is_id:
            raise DataError(f"The {role} column holds {column.type}. Convert it to a plain type.")
        return pa.array([None if one is None else as_text(one) for one in column.to_pylist()])
    if pa.types.is_dictionary(column.type):
        of_text = is_text(pa.nulls(0, column.type.value_type))
        if is_id and of_text and column.type.index_type == pa.int32():
            return column.unify_dictionaries().combine_chunks()
        column = column.cast(column.type.value_type)
    if column.type in (pa.string_view(), pa.null()) or (column.type == pa.string() and not is_id):
        column = column.cast(pa.large_string())
    if pa.types.is_nested(column.type):
        raise DataError(f"The {role} column holds {column.type}. Give one event a row.")
    return column if is_id else column.combine_chunks()


@dataclass(frozen=True)
class Conversion:
    """What the caller says of the columns and their cells."""

    named: Named
    time_format: str | None
    decimal: str | None
    types: EventTypes
    given: Mapping[str, Any]
    """For ``Source.options``."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Take what concerns any format from the arguments of ``read``."""
        get = options.get
        check_choice("decimal", get("decimal"), [None, ".", ","])
        types = EventTypes(get("event_weights"), get("seen_events"), get("hit_events"))
        named = {role: get(role) for role in ("user", "item", "value", "time", "weight", "title")}
        given = {name: get(name) for name in (*named, "event", "time_format", "decimal")}
        given = {name: one for name, one in given.items() if one is not None} | types.as_options()
        roles = types.with_roles(named, get("event"))
        return cls(roles, get("time_format"), get("decimal"), types, given)


def assemble(raw: RawLog, how: Conversion, *, is_share: bool = False) -> Interactions:
    """Convert the cells, and leave out rows without a user, an item or a value.

    A share of a log may end up empty. Markers such as ``NULL``, and the warning, are left to the
    caller, who knows the whole.
    """
    try:
        return _convert(raw, _read_columns(raw, how), how, is_share)
    except CellError as error:
        raise DataError(f"{raw.locate(error.row)}: {error}") from None
    finally:
        pa.default_memory_pool().release_unused()


def _read_columns(raw: RawLog, how: Conversion) -> dict[str, Any]:
    """Convert each column by itself. ``settled`` has fields of ``Source``."""
    settled: dict[str, str] = {}
    readers: dict[str, Callable[[pa.Array], Any]] = {
        "user": partial(read_ids, role="user", from_text=raw.from_text),
        "item": partial(read_ids, role="item", from_text=raw.from_text),
        "value": partial(read_numbers, role="value", decimal=how.decimal, usual=raw.decimal),
        "weight": partial(read_numbers, role="weight", decimal=how.decimal, usual=raw.decimal),
        "time": partial(read_times, time_format=how.time_format, settled=settled),
        "event": how.types.read,
        "title": lambda column: distinct(column.cast(pa.large_string())),
    }
    columns = raw.drain()
    roles = list(columns)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow works without the GIL.
        found = pool.map(lambda role: readers[role](_plain(columns.pop(role), role)), roles)
        read = dict(zip(roles, found, strict=True))
    pa.default_memory_pool().release_unused()
    return read | {"settled": settled}


def _convert(raw: RawLog, read: dict[str, Any], how: Conversion, is_share: bool) -> Interactions:
    ids = {role: read[role] for role in ("user", "item")}
    numbers: dict[str, Any] = {role: read[role] for role in ("value", "weight") if role in read}
    typed = read.get("event", {})
    if typed:
        numbers["event"] = typed["values"]
    rows, empty = _complete_rows(ids, numbers, raw, is_share)
    marked = {
        role: (cells if is_share else drop_markers(cells, codes[rows]), codes)
        for role, (cells, codes) in ids.items()
    }
    if any(marked[role][0] is not ids[role][0] for role in ids):
        ids, (rows, empty) = marked, _complete_rows(marked, numbers, raw, is_share)
    if "weight" in numbers and (negative := numbers["weight"] < 0).any():
        raise CellError(int(negative.argmax()), "a weight cannot be negative.")

    with ThreadPoolExecutor(2) as pool:
        (users, user_codes), (items, item_codes) = pool.map(
            lambda role: index_ids(ids[role][0], ids[role][1][rows], role, from_text=raw.from_text),
            ids,
        )
    left_out = len(ids["user"][1]) - len(user_codes)
    if left_out and not is_share:
        warn_left_out(left_out, left_out + len(user_codes), empty)
    values = numbers.get("value")
    has_ratings = (
        values is not None and not typed and holds_ratings(raw.columns["value"], values[rows])
    )
    ignored = (
        None
        if typed
        else event_column([name for name in raw.names if name not in raw.columns.values()])
    )
    if typed:
        values = typed.pop("values") * (1 if values is None else values)

    def kept(column: Any) -> Any:
        """Return the complete rows, in memory of their own."""
        if column is None:
            return None
        return column.copy() if isinstance(rows, slice) and raw.is_borrowed else column[rows]

    return Interactions(
        users,
        items,
        user_codes,
        item_codes,
        values=kept(values),
        weights=kept(numbers.get("weight")),
        times=kept(read.get("time")),
        titles=_titles(read["title"][0], read["title"][1], rows, item_codes, len(items))
        if "title" in read
        else None,
        source=Source(
            raw.columns, left_out, has_ratings, ignored, options=how.given, **read["settled"]
        ),
        **{name: flags[rows] for name, flags in typed.items()},
    )


def _complete_rows(
    ids: Mapping[str, tuple[list[Any], NDArray[np.int32]]],
    numbers: Mapping[str, NDArray[np.float64]],
    raw: RawLog,
    may_be_empty: bool,
) -> tuple[NDArray[np.bool_] | slice, list[str]]:
    """Return the rows to keep, and name the columns that are empty in the others."""
    present = {  # The last cell stands for the empty ones, and is seldom used.
        role: np.array([cell is not None for cell in cells])[codes]
        if None in cells[:-1]
        else codes < len(cells) - 1
        for role, (cells, codes) in ids.items()
    }
    present |= {role: ~np.isnan(column) for role, column in numbers.items()}
    complete: NDArray[np.bool_] = np.logical_and.reduce(list(present.values()))
    if not may_be_empty and not complete.any():
        role = min(present, key=lambda role: present[role].sum())
        raise DataError(f"No row is complete: the {role} column, {raw.columns[role]!r}, is empty.")
    if complete.all():
        return slice(None), []
    return complete, [
        f"{role} ({raw.columns[role]})" for role, filled in present.items() if not filled.all()
    ]


def _titles(
    cells: list[Any],
    codes: NDArray[np.int32],
    rows: slice | NDArray[np.bool_],
    item_codes: NDArray[np.int32],
    items: int,
) -> NDArray[np.object_]:
    """Give each item the first title that stands beside it."""
    texts = np.array([tidy(cell) for cell in cells], dtype=object)
    codes = codes[rows]
    titled = np.flatnonzero(texts.astype(bool)[codes])
    first = np.full(items, len(codes))
    np.minimum.at(first, item_codes[titled], titled)
    titles: NDArray[np.object_] = texts[np.append(codes, -1)[first]]  # The last text is None.
    return titles


def warn_left_out(count: int, rows: int, empty: Sequence[str]) -> None:
    """Say how many rows lack one of these columns."""
    warn_of_data(f"Left out {count:,} of {rows:,} rows that have no {' or '.join(empty)}.")
