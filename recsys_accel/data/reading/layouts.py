"""From a table in any layout to one event a row."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys_accel.data.columns import likeliest, position
from recsys_accel.data.guesses import NUMBER, SUMS, check_ids, filled, find_columns
from recsys_accel.data.ids import as_integer
from recsys_accel.data.reading.cells import CellError, is_text, plain_cells, read_numbers
from recsys_accel.data.reading.options import Options
from recsys_accel.data.reading.tables import RawLog, Table, require_room, sample_of
from recsys_accel.errors import DataError


def events_in(table: Table, options: Options) -> RawLog:
    """Choose the columns, and read them."""
    if options.layout == "wide":
        return _from_wide(table, options)
    roles = find_columns(table.names, table.sample, options.named, has_header=table.has_header)
    if options.layout == "events":
        check_ids(table.names, table.sample, options.named, roles, has_header=table.has_header)
    unused = [table.label(at) for at in range(len(table.names)) if at not in roles.values()]
    raw = RawLog(table, table.load(roles), {r: table.label(at) for r, at in roles.items()}, unused)
    return raw if options.layout == "events" else _from_lists(raw)


def _from_lists(raw: RawLog) -> RawLog:
    """Give each item of a user's list its own row."""
    lists, table = plain_cells(raw.cells["item"]).combine_chunks(), raw.table
    if not pa.types.is_nested(lists.type):
        texts = pc.utf8_trim(lists.cast(pa.large_string()), " \t[]{}")
        mark = next((one for one in "\t,;|" if pc.any(pc.match_substring(texts, one)).as_py()), " ")
        texts = pc.replace_substring_regex(texts, f'((?:"[^"]*"|[^{mark}])*)[{mark}]?', "\\1\x1f")
        lists, table = pc.split_pattern(texts, "\x1f"), replace(table, from_text=True)
    items, rows = pc.list_flatten(lists), pc.list_parent_indices(lists)
    if is_text(items):
        items = pc.replace_substring_regex(pc.utf8_trim(items, ' \t"'), "^'(.*)'$", r"\1")
        is_item = pc.binary_length(items).cast(pa.bool_()).fill_null(True)
        items, rows = items.filter(is_item), rows.filter(is_item)
    users = raw.cells["user"]
    if not table.has_header and len(users) > 3:  # A line may start with its length, and no user.
        lengths = np.bincount(np.from_dlpack(rows).astype(int), minlength=len(users))
        if users.to_pylist() == [*map(str, lengths.tolist())]:
            raw.cells["user"] = pa.chunked_array([np.arange(len(users))])
    cells = {role: column.take(rows) for role, column in raw.cells.items() if role != "item"}
    cells["item"] = pa.chunked_array([items])
    return replace(raw, table=table.taking(np.from_dlpack(rows)), cells=cells)


def _from_wide(table: Table, options: Options) -> RawLog:
    """Give each filled cell of a table of users by items its own row."""
    key = _key_column(table, options)
    positions = [at for at, name in enumerate(table.names) if at != key and name not in SUMS]
    if not positions:
        raise DataError("A wide table has a column for each item, and this one has none.")
    loaded = table.load({str(at): at for at in positions} | ({} if key is None else {"user": key}))
    require_room(len(loaded[str(positions[0])]), len(positions), "a wide table")
    numbers = np.empty((len(loaded[str(positions[0])]), len(positions)))
    for column, at in enumerate(positions):
        cells = loaded.pop(str(at))
        try:
            numbers[:, column] = read_numbers(cells, "value", options.decimal, table.decimal)
        except CellError as error:
            place = f"{table.locate(error.row)}, column {table.names[at]}"
            raise DataError(f"{place}: {error}") from None
    if key is not None and {*sample_of(loaded["user"][-1:])} & SUMS:
        numbers = numbers[:-1]
    rows, columns = (is_filled := _filled(numbers, options.missing)).nonzero()
    labels: list[Any] = [table.names[at] for at in positions]
    if None not in map(as_integer, labels):
        labels = [*map(int, labels)]
    is_turned = key is not None and likeliest([table.names[key]], "item") is not None
    down, across = ("item", "user") if is_turned else ("user", "item")
    keys = pa.chunked_array([rows]) if key is None else loaded["user"].take(rows)
    cells = {down: keys, across: pa.chunked_array([labels]).take(columns)}
    names = {down: "row number" if key is None else table.label(key) or "index", across: "column"}
    if options.named["value"] is not False:
        cells["value"], names["value"] = pa.chunked_array([numbers[is_filled]]), "cell"
    return RawLog(table.taking(rows), cells, names, [])


def _key_column(table: Table, options: Options) -> int | None:
    """Return the column that says whose each row is. Without one, users are row numbers."""
    names, choice = table.names, options.named["user"]
    if choice is not None:
        return None if choice is False else position(names, "user", choice)
    if (named := likeliest(names, "user")) is not None:
        return named
    cells = filled(table.sample(0))
    is_rising = table.from_text and len(cells) > 2 and all(map(str.isdecimal, cells))
    is_rising = is_rising and bool((np.diff([*map(float, cells)]) > 0).all())
    is_text = any(not NUMBER.fullmatch(one) and one not in ("true", "false") for one in cells)
    is_called = not names[0] or likeliest(names[:1], "id") is not None
    return 0 if is_called or is_rising or is_text else None


def _filled(numbers: NDArray[np.float64], missing: float | None) -> NDArray[np.bool_]:
    """Find the events. Jester's set has 99 in its gaps, and starts each row with their count."""
    is_filled, rest = ~np.isnan(numbers), numbers[:, 1:]
    if missing is None and is_filled.all():  # Without empty cells, some number marks the gaps.
        is_rated = (abs(rest[rest != 99]) <= 10).all()
        missing = 99 if is_rated and (rest == 99).sum() > (rest == 0).sum() else 0
    is_filled &= numbers != missing
    if missing and len(numbers) > 3 and (is_filled[:, 1:].sum(axis=1) == numbers[:, 0]).all():
        is_filled[:, 0] = False
    return is_filled
