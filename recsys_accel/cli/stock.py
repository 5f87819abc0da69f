"""The files that say which items a command may offer."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.output import say
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.serving.filters import ItemFilter

_ITEM_FILE = "one item id a line, or a log of users and items"
_ESCAPED = re.compile(r"'[-=+@]")


@dataclass(frozen=True)
class Stock:
    """Which items may be offered."""

    exclude_file: Annotated[Path | None, Option(help=f"Not to offer: {_ITEM_FILE}.")] = None
    candidates_file: Annotated[Path | None, Option(help=f"All to offer: {_ITEM_FILE}.")] = None

    def filters(self, items: IdIndex, reading: Reading) -> dict[str, Any]:
        """Return the arguments of ``recommend``."""
        return {
            "candidates": _read_filter(self.candidates_file, items, reading),
            "exclude": _read_filter(self.exclude_file, items, reading),
        }


def _read_filter(path: Path | None, items: IdIndex, reading: Reading) -> ItemFilter:
    if path is None:
        return None
    from recsys_accel.data.reading.catalogues import read_items
    from recsys_accel.data.reading.options import Options
    from recsys_accel.data.reading.tables import NoRowsError

    given = reading.options()
    arguments = {name: given.get(name) for name in ("user", "item", "header", "encoding")}
    options = Options.of(arguments | dict.fromkeys(("value", "time", "title", "order"), False))
    try:
        found = read_items(path.expanduser(), items, options)
    except NoRowsError:  # Nothing is out of stock today.
        found = []
    if isinstance(found, Interactions):
        log = _without_apostrophes(found, items)
        known, total = (items.match(log.item_ids) >= 0).sum(), len(log.items)
        say(f"{path}: items for {len(log.users):,} users; the model knows {known:,} of {total:,}")
        return log
    ids = [items.respell(one) for one in _unescaped(found, items)]
    known = (items.find(ids) >= 0).sum()
    say(f"{path}: items for everyone; the model knows {known:,} of {len(ids):,}")
    return ids


def _unescaped(ids: list[Any], items: IdIndex | None) -> list[Any]:
    """Drop the apostrophe that a command's CSV puts before an id that starts like a formula.

    It stays if it is part of the id: of one of ``items``, or beside the same id without it.
    """
    present = set(ids)

    def is_own(text: str) -> bool:
        return (
            text[1:] in present if items is None else items.match(np.array([text], object))[0] >= 0
        )

    return [
        one[1:] if isinstance(one, str) and _ESCAPED.match(one) and not is_own(one) else one
        for one in ids
    ]


def _without_apostrophes(log: Interactions, items: IdIndex) -> Interactions:
    spelt = log.user_ids.tolist(), log.item_ids.tolist()
    users, own = _unescaped(spelt[0], None), _unescaped(spelt[1], items)
    if (users, own) == spelt:
        return log
    return Interactions.from_frame(
        {
            "user": np.array(users, object)[log.user_codes],
            "item": np.array(own, object)[log.item_codes],
        }
    )
