"""Reading files that list items: with titles, or alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.data.columns import Column, called, likeliest, roles_in
from recsys_accel.data.guesses import filled, find_title
from recsys_accel.data.ids import ABSENT, IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading.assembly import assemble
from recsys_accel.data.reading.cells import as_texts, tidy
from recsys_accel.data.reading.layouts import events_in
from recsys_accel.data.reading.options import Options
from recsys_accel.data.reading.sources import naming, open_table, read_log
from recsys_accel.data.reading.tables import Table
from recsys_accel.errors import DataError


def with_titles(log: Interactions, path: Path, encoding: str, title: Column | None) -> Interactions:
    """Give a log's items their titles from a file of ids and titles."""
    path, items, title = path.expanduser(), log.items, None if title is False else title
    options = Options({"id": None, "name": title}, layout="titles", encoding=encoding, sheet=0)
    table = open_table(path, options)
    key = likeliest(table.names, "id") or 0
    with naming(path):
        at = find_title(table.names, table.sample, key, title, has_header=table.has_header)
    ids, texts = _texts(table, item=key, title=at)
    positions = items.match(ids)
    if (positions == ABSENT).all():
        raise DataError(f"No id in {path} is an item of the log, which has such as {items.ids[0]}.")
    titles = np.full(len(items), None, dtype=object)
    titles[positions[positions != ABSENT]] = texts[positions != ABSENT]
    return replace(log, titles=titles)


def read_items(path: Path, items: IdIndex, options: Options) -> list[str] | Interactions:
    """Return the ids in a list of items or, if the file has users too, its log.

    Without a header, the items are in the first column if it has more of ``items`` than the second.
    """
    if path.is_dir():
        return assemble(read_log(path, options), options)
    table = open_table(path, replace(options, named={"id": options.named["item"]}, layout="items"))
    key, is_log = likeliest(table.names, "id") or 0, len(table.names) > 1
    if table.has_header:
        is_log = bool(roles_in(table.names, {"user": options.named["user"]}))
        if isinstance(chosen := options.named["item"], str) and not is_log:
            key = next(iter(called(table.names, chosen)), key)
    elif is_log:
        first, second = (items.match(np.array(filled(table.sample(at)), object)) for at in (0, 1))
        is_log = (first != ABSENT).sum() <= (second != ABSENT).sum()
    with naming(path):
        raw = events_in(table, options) if is_log else None
    if raw is None:
        return [one for one in _texts(table, item=key)[0] if one]
    return assemble(raw, options) if len(raw.cells["user"]) else []


def _texts(table: Table, **roles: int) -> list[NDArray[Any]]:
    columns = table.load(roles).values()
    return [np.array([*map(tidy, as_texts(one).to_pylist())], object) for one in columns]
