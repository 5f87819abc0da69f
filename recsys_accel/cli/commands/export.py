"""``recsys-accel export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel import plots
from recsys_accel.checks import check_choice
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import Plot, check_output, say
from recsys_accel.cli.saved import ModelFile, open_model
from recsys_accel.errors import SettingError


@with_option_groups
def export(
    model_file: ModelFile,
    plot: Plot,
    machine: Machine,
    items: Annotated[Path | None, Option(help="A .parquet file for the items' vectors.")] = None,
    users: Annotated[Path | None, Option(help="A .parquet file for the users' vectors.")] = None,
) -> None:
    """Write a factor model's vectors for an index of inner products, or plot a map of its items."""
    if not (items or users or plot.plot):
        raise SettingError("Give --items, --users or --plot.")
    plot.check(model_file)
    for path, other in ((items, users), (users, None)):
        if path is not None:
            check_choice("The ending of a file of vectors", path.suffix.lower(), [".parquet"])
            check_output(path, model_file, other)
    model = open_model(model_file, machine)
    for path, export_side in ((items, model.item_vectors), (users, model.user_vectors)):
        if path is not None:
            (found := export_side()).save(path)
            say(f"Wrote {len(found.ids):,} vectors of {found.vectors.shape[1]} numbers to {path}")
    plot.draw(lambda axes: plots.item_map(model, axes=axes), height=6)
