"""From a file, or a folder of files, to ``Interactions``."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys_accel.data.columns import Column
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import SettingError
from recsys_accel.files import PathLike, is_private


def read(
    path: PathLike,
    user: Column | None = None,
    item: Column | None = None,
    value: Column | None = None,
    time: Column | None = None,
    weight: Column | None = None,
    *,
    title: Column | None = None,
    titles: PathLike | None = None,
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
    """Read a log from delimited text, JSON Lines or Parquet, plain or gzipped, or a folder.

    Args:
        path: The file or folder.
        user: A column's name, or its position from 0. Usual names are recognised. Without a
            header, the columns are user, item, then value and time if there are more.
        item: Likewise.
        value: Likewise, or ``False`` for none: a rating, a count or a quantity.
        time: Likewise, or ``False``.
        weight: A column by which each value counts. It is used only where it is named.
        title: A column of item titles, or ``False``.
        titles: A second file of item ids and titles, in the same encoding.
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
    options = dict(locals())
    from recsys_accel.data.reading import (
        catalogues,
        sources,  # Arrow loads only for a file.
    )
    from recsys_accel.data.reading.assembly import Conversion, assemble

    if not isinstance(path, str | os.PathLike):
        raise SettingError(
            f"read takes the path of one file or folder, not a {type(path).__name__}."
        )
    how = Conversion.of(options)
    plain = (
        {"user", "item"}
        | ({"time"} if time_format is None else set())
        | (set() if decimal == "," else {"value", "weight"})
    )
    raw = sources.read_log(
        Path(path).expanduser(),
        how.named,
        sources.TextOptions(separator, header, encoding, frozenset(plain)),
    )
    data = assemble(raw, how)
    data = replace(data, source=data.source and replace(data.source, is_private=is_private(path)))
    if titles is None:
        return data
    return replace(
        data, titles=catalogues.read_titles(Path(titles).expanduser(), data.items, encoding)
    )
