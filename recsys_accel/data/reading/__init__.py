"""From a file, or a folder of files, to ``Interactions``."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys_accel.data.columns import Column
from recsys_accel.data.interactions import Interactions
from recsys_accel.files import PathLike, guards_of


def read(
    path: PathLike | Any,
    user: Column | None = None,
    item: Column | None = None,
    value: Column | None = None,
    time: Column | None = None,
    weight: Column | None = None,
    *,
    title: Column | None = None,
    titles: PathLike | None = None,
    order: Column | None = None,
    layout: str = "events",
    missing: float | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    time_format: str | None = None,
    event: Column | None = None,
    event_weights: Mapping[Any, float] | None = None,
    seen_events: str | Collection[Any] | None = None,
    hit_events: str | Collection[Any] | None = None,
) -> Interactions:
    """Read a log from delimited text, JSON Lines, Parquet or a workbook, packed or not.

    Args:
        path: The file, pipe or folder. Anything else is left to ``Interactions.from_frame``.
        user: A column's name, or its position from 0. Usual names are recognised. Without a
            header, the columns are user, item, then value and time if there are more.
        item: Likewise.
        value: Likewise, or ``False`` for none: a rating, a count or a quantity.
        time: Likewise, or ``False``.
        weight: A column by which each value counts. It is used only where it is named.
        title: A column of item titles, or ``False``. With ``titles``, it is one of that file.
        titles: A second file of item ids and titles, in the same encoding.
        order: A column of order or event ids, or ``False``. They tell like events apart.
        layout: ``"events"`` for one event a row, ``"lists"`` for one user a row with their items,
            or ``"wide"`` for a table of users by items.
        missing: The number that marks the gaps of a wide table. Without empty cells, it is 0.
        sheet: The name or position of a sheet, in a workbook of several.
        separator: What stands between cells, where it is not recognised. ``" "`` is any blanks.
        header: Whether there is a header, where that is not recognised.
        encoding: Of text files. It is never guessed.
        decimal: ``"."`` or ``","``, where numbers such as ``1,234`` leave it open.
        time_format: ``"day-first"``, ``"month-first"`` or a ``strptime`` format, where dates such
            as ``01/02/2024`` leave it open.
        event: The column of event types, where its name is not a usual one.
        event_weights: The value of every type, in any case, as in ``{"view": 1, "purchase": 5}``.
            A column of values is then used only if it is named, and multiplies them.
        seen_events: The types that keep an item off a user's lists. By default all do.
        hit_events: The types that ``evaluate`` takes for hits. By default all can be.

    Rows without a user, an item or a value are left out, with one warning.
    """
    arguments = dict(locals())
    from recsys_accel.data.reading import assembly, catalogues, sources  # Arrow loads only now.
    from recsys_accel.data.reading.options import Options

    options = Options.of(arguments)
    if isinstance(path, str | os.PathLike):
        data = assembly.assemble(sources.read_log(Path(path).expanduser(), options), options)
        data = replace(data, source=data.source and replace(data.source, guards=guards_of(path)))
    else:
        data = Interactions.from_frame(path, **options.given)
    return data if titles is None else catalogues.with_titles(data, Path(titles), encoding, title)
