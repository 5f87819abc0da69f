"""``recsys-accel demo``."""

import numpy as np

from recsys_accel.cli.commands.evaluate import report
from recsys_accel.cli.inputs import describe
from recsys_accel.cli.models import build_models
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import say
from recsys_accel.data import datasets, split
from recsys_accel.evaluation import compare
from recsys_accel.tables import format_table

_LIKE = 4
_SHOWN = 12  # Likes of the viewer whose recommendations are shown.


@with_option_groups
def demo(machine: Machine) -> None:
    """Train, evaluate and recommend on the built-in, generated cinema."""
    data = datasets.load("cinema")
    say(f"Generated ratings: {describe(data)}. A like is {_LIKE} stars and up.")
    say("Training on four fifths of each viewer's ratings. The first run also compiles.")
    train, test = split.by_user(data.binarize(_LIKE))
    models = build_models(["als", "ease", "item-knn", "popular"], None, machine)
    board = compare(models, train, test)
    report(board)
    print(board.to_text())

    viewer = int(np.abs(train.to_sparse().sum(axis=1) - _SHOWN).argmin())
    liked = train.take((train.user_codes == viewer) & (train.values == 1))
    print(f"\nViewer {liked.user_ids[0]} liked:")
    for title in [] if liked.titles is None else liked.titles:
        print(f"  {title}")
    found = board.models["als"].recommend(liked.user_ids).columns(titles=True)
    print("\nALS recommends:")
    print(format_table({name: found[name].tolist() for name in ("rank", "title", "score")}))
