"""``recsys-accel recommend``."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recsys_accel.checks import check_choice
from recsys_accel.cli.inputs import Encoding
from recsys_accel.cli.options import Json, Machine, with_option_groups
from recsys_accel.cli.output import FORMATS, check_output, say, write_recommendations
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.reading import read
from recsys_accel.models import load
from recsys_accel.models.filters import ItemFilter
from recsys_accel.tables import format_table

_ITEM_FILE = "one item id a line, or a log of users and items"


@with_option_groups
def recommend(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A file that train wrote.")],
    machine: Machine,
    user: Annotated[
        list[str] | None, Option(help="A user's id. Repeat for more. [default: all]")
    ] = None,
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10,
    output: Annotated[
        Path | None, Option("--output", "-o", help=f"A file: {', '.join(FORMATS)}.")
    ] = None,
    exclude_file: Annotated[Path | None, Option(help=f"Not to offer: {_ITEM_FILE}.")] = None,
    candidates_file: Annotated[Path | None, Option(help=f"All to offer: {_ITEM_FILE}.")] = None,
    encoding: Encoding = "utf-8",
    include_seen: Annotated[bool, Option("--include-seen", help="Offer seen items too.")] = False,
    unknown: Annotated[
        str, Option(help="For an unknown user: error, or fallback to popular or best-rated items.")
    ] = "error",
    as_json: Json = False,
) -> None:
    """Recommend items from a saved model."""
    if output is not None:
        check_choice("The ending of --output", output.suffix.lower(), FORMATS)
        check_output(output, model_file, exclude_file, candidates_file)
    model = load(model_file, **asdict(machine))
    data = model.server_.data
    say(f"Model: {type(model).__name__} on {model.backend_} ({model.device_})")
    found = model.recommend(
        _typed(user, data.users) if user else None,
        k,
        exclude_seen=not include_seen,
        candidates=_read_filter(candidates_file, data.items, encoding),
        exclude=_read_filter(exclude_file, data.items, encoding),
        unknown=unknown,
    )
    if output is not None:
        write_recommendations(found, output)
        say(f"Wrote {len(found):,} rows to {output}")
    elif as_json:
        print(json.dumps(found.to_records(titles=True)))
    else:
        print(
            format_table({name: one.tolist() for name, one in found.columns(titles=True).items()})
        )


def _typed(texts: list[str], index: IdIndex) -> list[Any]:
    """Give ids from the command line, or from a file, the model's type."""
    return [index.respell(text) for text in texts]


def _read_filter(path: Path | None, items: IdIndex, encoding: str) -> ItemFilter:
    if path is None:
        return None
    from recsys_accel.data.catalogues import read_item_list
    from recsys_accel.data.sources import NoRowsError

    ids = read_item_list(path.expanduser(), encoding)
    if ids is None:
        try:
            log = read(path, value=False, time=False, title=False, encoding=encoding)
        except NoRowsError:
            return []
        known, total = (items.match(log.item_ids) >= 0).sum(), len(log.items)
        say(f"{path}: items for {len(log.users):,} users; the model knows {known:,} of {total:,}")
        return log
    ids = _typed(ids, items)
    say(
        f"{path}: items for everyone; the model knows {(items.find(ids) >= 0).sum():,} of "
        f"{len(ids):,}"
    )
    return ids
