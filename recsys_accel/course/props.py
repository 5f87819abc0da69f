"""Chores of the lessons, which teach nothing themselves."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys_accel.checks import check_integer
from recsys_accel.data import datasets
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.errors import DataError
from recsys_accel.evaluation import Leaderboard
from recsys_accel.models import Recommender

if TYPE_CHECKING:
    import pandas as pd

_REQUESTS = 30


def generate(size: int) -> Interactions:
    """Generate this many ratings of the cinema. The catalogue grows more slowly than the users."""
    check_integer("size", size, least=2000)
    items = max(140, min(size // 83 + 100, round(4.2 * size**0.5)))
    return datasets.generate(users=size // 66, items=items, interactions=size)


def ratings(data: Interactions) -> Interactions:
    """Return each pair's latest rating, or say that the lesson needs ratings."""
    if data.source is None or not data.source.has_ratings:
        raise DataError(
            "This lesson needs ratings, in a column with a name such as 'rating'. "
            "Lessons 0, 6, 7, 8, 10 and 11 take any log."
        )
    return data.take(np.arange(len(data))[data.latest()])


def threshold(data: Interactions) -> float:
    """Return the least rating that is a like."""
    found = liking_threshold(data)
    return float(data.column("values").max()) if found is None else found


def likes(data: Interactions) -> Interactions:
    """Turn ratings into likes. Other values stay as they are."""
    found = liking_threshold(data)
    return data if found is None else data.binarize(found)


def log_of(table: "pd.DataFrame") -> Interactions:
    """Turn a table of users by items, with NaN in its holes, into a log."""
    users, items = np.nonzero(table.notna().to_numpy())
    values = table.to_numpy(float)[users, items]
    return Interactions.from_frame(
        {"user": table.index[users], "item": table.columns[items], "value": values}
    )


def corner(data: Interactions, users: int, items: int) -> "pd.DataFrame":
    """Return the busiest users and items as a dense table, with NaN in its holes."""
    frame = data.to_pandas().groupby(["user", "item"], as_index=False).last()
    frame["value"] = frame.get("value", 1.0)
    for role, count in (("item", items), ("user", users)):
        frame = frame[frame[role].isin(frame[role].value_counts().index[:count])]
    return frame.pivot(index="user", columns="item", values="value").astype(float)


def names(data: Interactions, items: Iterable[Any]) -> list[str]:
    """Return items' titles or, where they have none, their ids."""
    codes = data.items.find(items, required=True)
    return [
        str((data.titles is not None and data.titles[code]) or data.item_ids[code])
        for code in codes
    ]


def scores(board: Leaderboard) -> dict[str, float]:
    """Return each model's first metric. A lesson must not pass over a model that failed."""
    for error in board.failures.values():
        raise error
    return {name: one[board.metrics[0]] for name, one in board.evaluations.items()}


def costs(model: Recommender, data: Interactions) -> dict[str, float]:
    """Time a fit, after one that may compile, and measure what it costs to serve."""
    model = replace(model).fit(data)
    started = time.perf_counter()
    model.fit(data)
    return {"fit seconds": time.perf_counter() - started, **serving_costs(model)}


def serving_costs(model: Recommender) -> dict[str, float]:
    """Return the median time of one user's top 10, and the size of the learned arrays."""
    times = []
    for user in np.random.default_rng(0).choice(model.user_ids_, _REQUESTS).tolist():
        started = time.perf_counter()
        model.recommend(user)
        times.append(time.perf_counter() - started)
    size = sum(array.nbytes for array in model.parameters_.values())
    return {"ms a request": 1e3 * statistics.median(times), "MB of parameters": size / 1e6}
