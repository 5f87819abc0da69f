"""What the cells of the report compute."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_accel.checks import check_choice
from recsys_accel.course.props import names
from recsys_accel.data.columns import listed
from recsys_accel.data.examples import examples
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import at_threshold, liking_threshold
from recsys_accel.errors import SettingError
from recsys_accel.evaluation import Leaderboard
from recsys_accel.evaluation.folds import SPLITS
from recsys_accel.metrics.definitions import is_of_ratings
from recsys_accel.metrics.measure import Names, metrics_for
from recsys_accel.models import Recommender
from recsys_accel.models.names import build_models
from recsys_accel.tables import Rows

BASELINES = {"implicit": "popular", "ratings": "baseline"}


def models_of(
    chosen: str | Sequence[str],
    settings: Mapping[str, Any],
    machine: Mapping[str, Any],
    feedback: str,
) -> tuple[dict[str, Recommender], str]:
    """Return the models by name, and the name of the baseline among them."""
    check_choice("feedback", feedback, BASELINES)
    asked = [name.strip() for name in chosen.split(",")] if isinstance(chosen, str) else chosen
    models = build_models([*asked, BASELINES[feedback]], settings, machine, feedback, adapt=True)
    if feedback == "ratings" and (
        rankers := [name for name, one in models.items() if one.feedback != feedback]
    ):
        raise SettingError(f"{rankers[0]} only ranks, so it has no place in a report on ratings.")
    return models, BASELINES[feedback]


def threshold_of(data: Interactions, min_value: Any, feedback: str, metrics: Names) -> Any:
    """Return the least value that is a like, if a metric needs one."""
    if all(map(is_of_ratings, metrics_for(feedback, metrics))):
        return None
    return liking_threshold(data) if min_value == "auto" else min_value


def divide(
    data: Interactions, split: str, fraction: float, seed: int, likes: float | None
) -> tuple[Interactions, Interactions | None, Interactions]:
    """Return the training part, any histories of held-out users, and the test part."""
    check_choice("split", split, SPLITS)
    data = at_threshold(data, None) if likes is None else data
    train, *history, test = SPLITS[split](data, fraction, seed)
    return train, next(iter(history), None), test


def profile(data: Interactions, likes: float | None, *, user_ids: bool = False) -> dict[str, Any]:
    """Describe a log, and what was left out of it."""
    sums, source = data.matrix(), data.source
    shown = {role: one for role, one in examples(data).items() if user_ids or role != "user"}
    found: dict[str, Any] = {
        "columns": ", ".join(f"{role}={column}" for role, column in source.columns.items())
        if source
        else None,
        "example_values": "; ".join(f"{role}: {', '.join(one)}" for role, one in shown.items()),
        "columns_not_used": listed(source.unused) if source and source.unused else None,
        "unused_column_of_event_types": source.ignored_events if source else None,
        "events": len(data),
        "rows_left_out": source.left_out if source else 0,
        "users": len(data.users),
        "items": len(data.items),
        "distinct_pairs": int(sums.nnz),
        "percent_of_all_pairs": round(100 * sums.nnz / len(data.users) / len(data.items), 4),
        "median_items_of_a_user": float(np.median(np.diff(sums.indptr))),
        "median_users_of_an_item": float(np.median(np.bincount(sums.indices))),
    }
    if data.values is not None:
        found["values"] = f"{data.values.min():g} to {data.values.max():g}"
    if likes is not None:
        found |= {
            "least_value_of_a_like": likes,
            "likes": int(data.binarize(likes).column("values").sum()),
        }
    elif not (source and source.has_ratings):
        found["pairs_that_sum_to_0_or_less"] = int((sums.data <= 0).sum())
    if data.times is not None and len(dated := data.times[~np.isnat(data.times)]):
        found["dates"] = " to ".join(
            str(one.astype("datetime64[D]")) for one in (dated.min(), dated.max())
        )
        found["events_without_a_time"] = len(data) - len(dated)
    return {name: one for name, one in found.items() if one is not None}


def facts(found: Mapping[str, Any]) -> Rows:
    """Lay facts out as a table of two columns."""

    def spelt(value: Any) -> str:
        return f"{value:,}".removesuffix(".0") if isinstance(value, int | float) else str(value)

    return Rows(
        [
            {"fact": name.replace("_", " ").capitalize(), "value": spelt(one)}
            for name, one in found.items()
        ]
    )


def results(board: Leaderboard, baseline: str) -> list[dict[str, Any]]:
    """Return each model's metrics, their intervals, and its paired difference from the baseline."""
    found = []
    for name, scores in board.evaluations.items():
        intervals = scores.intervals()
        paired = board.metrics[0] in intervals and baseline in board.models
        difference = board.difference(name, baseline) if paired else None
        found.append(
            {
                "model": name,
                "metrics": dict(scores),
                "intervals": intervals,
                "vs_baseline": difference,
            }
        )
    return found


def standings(board: Leaderboard, baseline: str) -> Rows:
    """Lay the first metric of ``results`` out for people."""
    rows, first = [], board.metrics[0]
    for result in results(board, baseline):
        row = {"model": result["model"], first: result["metrics"][first]}
        if first in result["intervals"]:
            row["interval"] = "{:.4f} to {:.4f}".format(*result["intervals"][first])
        if result["vs_baseline"] and result["model"] != baseline:
            row[f"minus {baseline}"] = "{:+.4f} ({:+.4f} to {:+.4f})".format(*result["vs_baseline"])
        elif result["vs_baseline"]:
            row[f"minus {baseline}"] = None
        rows.append(row)
    return Rows(rows)


def samples(model: Recommender, *, exclude_seen: bool, user_ids: bool) -> list[dict[str, Any]]:
    """Return the explained lists of a light, a typical and a heavy user: by id, or as A to C."""
    data, histories = model.server_.data, model.server_.histories
    counts, personal = np.bincount(data.user_codes), np.flatnonzero(histories.informative)
    order = personal[np.argsort(counts[personal], kind="stable")]
    found: list[dict[str, Any]] = []
    for row in dict.fromkeys(order[(np.array([0.2, 0.5, 0.9]) * len(order)).astype(int)].tolist()):
        (user,) = data.user_ids[[row]].tolist()
        lines = [
            {
                "rank": one["rank"],
                "item": names(data, [one["item"]])[0],
                "score": one["score"],
                "because of": _because(model, user, one["item"], user_ids),
            }
            for one in model.recommend(user, 5, exclude_seen).to_records()
        ]
        label = user if user_ids else "ABC"[len(found)]
        found.append({"user": label, "events": int(counts[row]), "list": lines})
    return found


def _because(model: Recommender, user: Any, item: Any, user_ids: bool) -> str:
    why = model.explain(user, item)
    count = min(2, int((why.contribution > 0).sum()))
    if not count:
        return ", ".join(name for name in why.terms if name not in ("mean", "user bias"))
    if why.user is not None:
        return "users " + " and ".join(map(str, why.user[:count])) if user_ids else "similar users"
    return "; ".join(names(model.server_.data, [] if why.item is None else why.item[:count]))


@dataclass
class Peak:
    """The most resident memory that was seen."""

    megabytes: float = 0.0


@contextmanager
def peak_memory() -> Iterator[Peak]:
    """Look at the process's memory a hundred times a second."""
    import psutil

    peak, done, process = Peak(), threading.Event(), psutil.Process()

    def watch() -> None:
        while True:
            peak.megabytes = max(peak.megabytes, process.memory_info().rss / 1e6)
            if done.wait(0.01):
                return

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
