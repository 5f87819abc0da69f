"""The first and the last cell of a notebook."""

import ast
import json
from itertools import pairwise
from typing import Any

import numpy as np

from recsys_accel.checks import check_choice
from recsys_accel.course.props import generate
from recsys_accel.data import datasets
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading import read
from recsys_accel.extras import require
from recsys_accel.files import PathLike, replacing

_STYLE = {
    "figure.figsize": (8, 3.6),
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "date.converter": "concise",
    "axes.formatter.min_exponent": 7,
}


def start(
    dataset: str, file: PathLike | None, titles: PathLike | None, encoding: str, size: int
) -> Interactions:
    """Check a lesson's parameters, and return the data that they name."""
    check_parameters()
    if file is not None:
        return read(file, titles=titles, encoding=encoding)
    return generate(size) if dataset == "cinema" else datasets.load(dataset)


def check_parameters() -> None:
    """Refuse an unknown parameter, of which Papermill only warns. Also style the plots."""
    require("matplotlib.pyplot", "A notebook", "notebooks").rcParams.update(_STYLE)
    shell = require("IPython", "A notebook", "notebooks").get_ipython()
    for declared, given in pairwise([] if shell is None else shell.user_ns["In"]):
        if given.startswith("# Parameters\n"):  # The cell that Papermill adds after the notebook's.
            for name in _assigned(given):
                check_choice("A parameter", name, _assigned(declared))


def _assigned(source: str) -> list[str]:
    nodes = ast.walk(ast.parse(source))
    return [
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def finish(figures: dict[str, Any], path: PathLike | None) -> None:
    """Write a run's figures as JSON, if it was asked to."""
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(json.dumps(figures, indent=1, default=np.generic.item), "utf-8")
