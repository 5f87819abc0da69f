"""From columns with known roles to ``Interactions``: the one road for files and frames."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys_accel.backends.threads import map_blocks
from recsys_accel.data.columns import Preferred, likeliest
from recsys_accel.data.guesses import holds_ratings
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading.cells import CellError, as_texts, distinct, read_numbers, tidy
from recsys_accel.data.reading.events import read_events
from recsys_accel.data.reading.id_cells import drop_markers, hash_ids, index_ids, read_ids
from recsys_accel.data.reading.options import Options
from recsys_accel.data.reading.tables import RawLog
from recsys_accel.data.reading.times import read_times
from recsys_accel.data.source import Source
from recsys_accel.errors import DataError, warn_of_data

_IDS = ("user", "item")


def assemble(raw: RawLog, options: Options, *, is_share: bool = False) -> Interactions:
    """Convert the cells, and leave out rows without a user, an item or a value.

    A share of a log may end up empty. Markers such as ``NULL``, and the warning, are left to the
    caller, who knows the whole.
    """
    settled: dict[str, Any] = {"options": options.given}
    roles, convert = list(raw.cells), partial(_convert, raw, options, settled)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow works without the GIL.
        read = dict(zip(roles, pool.map(convert, roles), strict=True))
    flags = _settle_values(read, raw, settled)

    rows, empty = _complete_rows(read, raw, is_share)
    for role in () if is_share else _IDS:
        cells, codes = read[role]
        if drop_markers(cells, role, partial(np.bincount, codes[rows], minlength=len(cells))):
            rows, empty = _complete_rows(read, raw, is_share)
    (users, user_codes), (items, item_codes) = (
        index_ids(read[role][0], read[role][1][rows], role, from_text=raw.table.from_text)
        for role in _IDS
    )
    left_out = len(read["user"][1]) - len(user_codes)
    if left_out and not is_share:
        warn_left_out(left_out, left_out + len(user_codes), empty)
    titles = None
    if "title" in read:
        cells, codes = read["title"]
        titles, are_constant = _titles(cells, codes[rows], item_codes, len(items))
        if not are_constant and isinstance(options.named["title"], Preferred | None):
            titles, raw.unused = None, [*raw.unused, raw.columns.pop("title")]
    if "event" in read:
        read["value"] = read.pop("event") * read.get("value", 1)
    fields = {f"{role}s": read[role] for role in read.keys() & {"value", "weight", "time", "order"}}
    fields = {name: column[rows] for name, column in (fields | flags).items()}
    source = Source(raw.columns, left_out, unused=raw.unused, **settled)
    return Interactions(
        users, items, user_codes, item_codes, titles=titles, source=source, **fields
    )


def _convert(raw: RawLog, options: Options, settled: dict[str, Any], role: str) -> Any:
    """Take one column out of ``raw``, and convert it. ``settled`` gets fields of ``Source``."""
    readers: dict[str, Any] = {
        **dict.fromkeys(_IDS, partial(read_ids, role=role, from_text=raw.table.from_text)),
        "time": partial(read_times, time_format=options.time_format, settled=settled),
        "event": partial(read_events, options=options.given),
        "title": lambda column: distinct(as_texts(column)),
        "order": hash_ids,
    }
    if pa.types.is_nested(kind := raw.cells[role].type):
        raise DataError(f"The {role} column holds {kind}. Give one event a row, or layout='lists'.")
    try:
        if role in readers:
            return readers[role](raw.cells.pop(role))
        return read_numbers(raw.cells.pop(role), role, options.decimal, raw.table.decimal)
    except CellError as error:
        raise DataError(f"{raw.table.locate(error.row)}: {error}") from None
    finally:
        pa.default_memory_pool().release_unused()


def _settle_values(read: dict[str, Any], raw: RawLog, settled: dict[str, Any]) -> dict[str, Any]:
    """Say what the values are, and fill the gaps of amounts. Return any ``seen`` and ``hits``."""
    flags: dict[str, Any] = read.get("event", {})
    kinds = likeliest([*map(str, raw.unused)], "event")
    if flags:
        read["event"] = flags.pop("values")
    elif kinds is not None and str(raw.unused[kinds]).lower() != "type":
        settled["ignored_events"] = raw.unused[kinds]
    if "value" in read:
        is_rated = holds_ratings(raw.columns["value"], read["value"])
        settled["has_ratings"] = is_rated and "event" not in read
        is_empty = np.isnan(read["value"])
        # A view has no quantity. It is an event all the same, while an empty rating is none.
        is_usual = "event" in read or kinds is not None or is_empty.sum() > len(is_empty) / 2
        if is_usual and not is_rated:
            read["value"][is_empty] = 1
    return flags


def _complete_rows(
    read: Mapping[str, Any], raw: RawLog, may_be_empty: bool
) -> tuple[NDArray[np.bool_] | slice, list[str]]:
    """Return the rows to keep, and name the columns that are empty in the others."""
    is_id = {role: np.array([one is not None for one in read[role][0]]) for role in _IDS}
    present = {role: map_blocks(is_id[role].take, read[role][1], bool) for role in _IDS}
    present |= {r: ~np.isnan(read[r]) for r in ("value", "weight", "event") if r in read}
    complete: NDArray[np.bool_] = np.logical_and.reduce(list(present.values()))
    if len(complete) and not complete.any() and not may_be_empty:
        role = min(present, key=lambda role: present[role].sum())
        raise DataError(f"No row is complete: the {role} column, {raw.columns[role]!r}, is empty.")
    empty = [f"{role} ({raw.columns[role]})" for role, one in present.items() if not one.all()]
    return complete if empty else slice(None), empty


def _titles(
    cells: list[Any], codes: NDArray[np.int32], item_codes: NDArray[np.int32], items: int
) -> tuple[NDArray[np.object_], bool]:
    """Give each item its first title. Also say if most items keep theirs, as no review's does."""
    texts = np.array([tidy(cell) for cell in cells], dtype=object)
    titled = np.flatnonzero(texts.astype(bool)[codes])
    first = np.full(items, len(codes))
    np.minimum.at(first, item_codes[titled], titled)
    chosen = np.append(codes, -1)[first]  # The last text is None.
    some = titled[:1_000_000]
    changed = np.unique(item_codes[some][texts[codes[some]] != texts[chosen[item_codes[some]]]])
    repeated = np.count_nonzero(np.bincount(item_codes[some]) > 1)
    return texts[chosen], bool(len(changed) <= max(1, repeated / 2))


def warn_left_out(count: int, rows: int, empty: Sequence[str]) -> None:
    """Say how many rows lack one of these columns."""
    warn_of_data(f"Left out {count:,} of {rows:,} rows that have no {' or '.join(empty)}.")
