"""Reading files that list items: with titles, or alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys_accel.data.columns import count_roles, find_title_columns
from recsys_accel.data.ids import ABSENT, IdIndex
from recsys_accel.data.reading.cells import as_text, tidy
from recsys_accel.data.reading.delimited import TextFile
from recsys_accel.data.reading.json_lines import JSON
from recsys_accel.data.reading.layout import find_layout
from recsys_accel.data.reading.parquet import PARQUET
from recsys_accel.data.reading.sources import read_fields
from recsys_accel.errors import DataError

_CATALOGUE = {"item": "id", "title": "name"}


def read_titles(path: Path, items: IdIndex, encoding: str) -> NDArray[np.object_]:
    """Return a title, or ``None``, for each of ``items`` from a file of ids and titles."""
    ids, texts = (
        np.array(
            [tidy(cell if cell is None else as_text(cell)) for cell in column.to_pylist()],
            dtype=object,
        )
        for column in _catalogue(path, encoding)
    )
    positions = items.match(ids)
    if (positions == ABSENT).all():
        raise DataError(
            f"No id in {path} is an item of the log, whose ids look like {items.ids[0]}."
        )
    titles = np.full(len(items), None, dtype=object)
    titles[positions[positions != ABSENT]] = texts[positions != ABSENT]
    return titles


def _catalogue(path: Path, encoding: str) -> list[Any]:
    """Return the column of ids and that of titles."""
    if (PARQUET.search(path.name) and path.exists()) or JSON.search(path.name):
        table = read_fields(path, _title_columns, encoding).table
        return [table[role] for role in _CATALOGUE] if len(table) else [pa.nulls(0)] * 2
    file = TextFile(path, encoding)
    # A header that is not recognised is harmless here: it reads as an unknown item.
    layout = find_layout(file, _CATALOGUE, None, None, unsure=False)
    if layout.width < 2:
        raise DataError(f"{path} has one column. A file of titles has ids and titles.")
    wanted = find_title_columns(layout.names or [])
    table = file.cells(layout.separator, layout.skip, layout.width, wanted).table
    return [table[str(at)] for at in wanted]


def _title_columns(names: Sequence[str]) -> dict[str, int]:
    if len(names) < 2:
        raise DataError("It has one column. A file of titles has ids and titles.")
    return dict(zip(_CATALOGUE, find_title_columns(names), strict=True))


def read_item_list(path: Path, encoding: str) -> list[str] | None:
    """Return the item ids of a list, or ``None`` if the file is a log of users and items.

    A list has one id a line, or a header with an item column and no user column.
    """
    if path.is_dir() or PARQUET.search(path.name) or JSON.search(path.name):
        return None
    if path.is_file() and not path.read_bytes().strip():  # Nothing is out of stock today.
        return []
    file = TextFile(path, encoding)
    layout = find_layout(file, {"item": "id"}, None, None, unsure=False)
    if layout.width == 1 or layout.names is None or not count_roles(layout.names, {"item": "id"}):
        lines = [
            text for line in str(file.data, "utf-8").splitlines() if (text := tidy(f" {line}"))
        ]
        is_table = layout.separator != " " and all(layout.separator in line for line in lines[-20:])
        return None if is_table else lines  # A header among them is just an unknown item.
    if count_roles(layout.names, {"user": None}):
        return None
    column = find_title_columns(layout.names)[0]
    cells = file.cells(layout.separator, layout.skip, layout.width, [column]).table[0].to_pylist()
    return [text for cell in cells if (text := tidy(cell))]
