"""The files that say which items a command may offer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.output import say
from recsys_accel.cli.saved import typed
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading import read
from recsys_accel.serving.filters import ItemFilter

_ITEM_FILE = "one item id a line, or a log of users and items"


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
    from recsys_accel.data.reading.catalogues import read_item_list
    from recsys_accel.data.reading.sources import NoRowsError

    ids = read_item_list(path.expanduser(), reading.encoding or "utf-8")
    if ids is None:
        try:
            log = _read_pairs(path, reading)
        except NoRowsError:
            return []
        known, total = (items.match(log.item_ids) >= 0).sum(), len(log.items)
        say(f"{path}: items for {len(log.users):,} users; the model knows {known:,} of {total:,}")
        return log
    ids = typed(ids, items)
    say(
        f"{path}: items for everyone; the model knows {(items.find(ids) >= 0).sum():,} of "
        f"{len(ids):,}"
    )
    return ids


def _read_pairs(path: Path, reading: Reading) -> Interactions:
    """Read only the users and items of a log."""
    given = reading.options()
    return read(
        path,
        given.get("user"),
        given.get("item"),
        value=False,
        time=False,
        title=False,
        header=reading.header,
        encoding=reading.encoding or "utf-8",
    )
