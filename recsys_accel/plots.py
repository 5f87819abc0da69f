"""Pictures of fits and results. They need Matplotlib: the ``plots`` extra.

Each function draws on ``axes``, or in a new figure, and returns the axes. Ids, titles and names
stay text: a dollar sign starts no formula.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recsys_accel.checks import check_choice, check_integer
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.benchmark import Race
from recsys_accel.evaluation.compare import Leaderboard, named_models
from recsys_accel.extras import require
from recsys_accel.models import Recommender
from recsys_accel.tables import format_cell

__all__ = ["item_map", "leaderboard", "learning_curves", "speed"]

_LONGEST_LABEL = 40


def _axes(axes: Any, height: float = 4) -> Any:
    if axes is None:
        axes = require("matplotlib.pyplot", "A plot", "plots").subplots(
            figsize=(7, height), layout="constrained"
        )[1]
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _label(text: object) -> str:
    text = format_cell(str(text))
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def learning_curves(
    models: Recommender | Iterable[Recommender] | Mapping[str, Recommender],
    column: str | None = None,
    against: str = "epoch",
    axes: Any = None,
) -> Any:
    """Draw a column of fitted models' ``history_`` against ``"epoch"`` or ``"seconds"``.

    By default the column is ``"validation"`` if every model has it, and else ``"loss"``.
    """
    check_choice("against", against, ["epoch", "seconds"])
    histories = {name: model.history_ for name, model in named_models(models).items()}
    column = column or (
        "validation" if all("validation" in one for one in histories.values()) else "loss"
    )
    for name, history in histories.items():
        if column not in history:
            raise SettingError(
                f"{name} has no {column!r} in its history, which has: "
                f"{', '.join(history) or 'nothing'}."
            )
    axes = _axes(axes)
    lines = [
        axes.plot(
            one["epoch"] if against == "epoch" else np.cumsum(one["seconds"]),
            one[column],
            marker=".",
        )[0]
        for one in histories.values()
    ]
    for text in axes.legend(lines, list(map(_label, histories)), frameon=False).get_texts():
        text.set_parse_math(False)
    axes.set(
        xlabel="Epoch" if against == "epoch" else "Seconds of training", ylabel=column.capitalize()
    )
    axes.xaxis.get_major_locator().set_params(integer=against == "epoch")
    return axes


def leaderboard(board: Leaderboard, metric: str | None = None, axes: Any = None) -> Any:
    """Draw each model's metric, by default the first, with its 95% interval."""
    check_choice("metric", metric := metric or board.metrics[0], board.metrics)
    results = list(board.evaluations.values())
    values = np.array([one[metric] for one in results])
    bounds = np.array(
        [one.interval(metric) if metric in one.per_user else (one[metric],) * 2 for one in results]
    )
    axes = _rows(_axes(axes, 1.2 + 0.35 * len(results)), board.evaluations)
    axes.errorbar(values, range(len(values)), xerr=np.abs(bounds.T - values), fmt="o", capsize=3)
    axes.set_xlabel(f"{metric}{', with its 95% interval' * (metric in results[0].per_user)}")
    axes.grid(axis="x", alpha=0.3)
    return axes


def speed(seconds: Leaderboard | Race | Mapping[str, float], axes: Any = None) -> Any:
    """Draw the training times of ``compare`` or ``benchmark``, or any times by name, in order."""
    times = seconds.fit_seconds if isinstance(seconds, Leaderboard) else seconds
    if isinstance(times, Race):
        return _race(times, axes)
    names = list(times)
    axes = _rows(_axes(axes, 1.2 + 0.35 * len(names)), names)
    bars = axes.barh(range(len(names)), [times[name] for name in names])
    axes.bar_label(bars, fmt="{:.2g} s", padding=3)
    axes.margins(x=0.15)
    axes.set_xlabel("Seconds to train" if isinstance(seconds, Leaderboard) else "Seconds")
    return axes


def _race(race: Race, axes: Any) -> Any:
    """Group bars by model and size. The scale is logarithmic, since ratios are what matters."""
    rows = [row for row in race.to_records() if row.get("fit_seconds") is not None]
    groups = list(dict.fromkeys((row["model"], row["events"]) for row in rows))
    places = list(dict.fromkeys((row["backend"], row["device"]) for row in rows))
    axes = _rows(
        _axes(axes, 1.5 + 0.3 * len(rows)),
        [f"{model}, {events:,} events" for model, events in groups],
    )
    for at, place in enumerate(places):
        own = [row for row in rows if (row["backend"], row["device"]) == place]
        heights = [
            groups.index((row["model"], row["events"])) + 0.8 * (at + 0.5) / len(places) - 0.4
            for row in own
        ]
        bars = axes.barh(
            heights,
            [row["fit_seconds"] for row in own],
            0.8 / len(places),
            log=True,
            label=f"{place[0]} ({place[1].upper()})",
        )
        axes.bar_label(bars, fmt="{:.2g} s", padding=3, fontsize=8)
    axes.margins(x=0.2)
    axes.set_xlabel("Seconds to train, without compiling")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    return axes


def _rows(axes: Any, names: Iterable[str]) -> Any:
    labels = list(map(_label, names))
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    return axes


def item_map(model: Recommender, items: int = 500, labels: int = 15, axes: Any = None) -> Any:
    """Draw a factor model's most popular items on the two main axes of their directions.

    Up to ``labels`` of them are named, the most popular first, where there is room.
    """
    check_integer("items", items, least=2)
    check_integer("labels", labels, least=0)
    if not hasattr(model, "item_factors_"):
        model.item_ids_  # noqa: B018 - Raises if the model is not fitted.
        raise SettingError(
            "A map needs a model with factors, such as ImplicitALS, "
            f"and {type(model).__name__} has none."
        )
    data, popularity = model.server_.data, model.server_.histories.popularity()
    chosen = np.argsort(-popularity, kind="stable")[:items]
    vectors = model.item_factors_[chosen].astype(np.float64)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    left, singular, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    points = np.pad(left * singular, [(0, 0), (0, 1)])[:, :2]

    axes = _axes(axes, 6)
    axes.scatter(
        *points.T, s=6 + 90 * popularity[chosen] / popularity.max(), alpha=0.35, linewidths=0
    )
    places = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-30)
    named: list[int] = []
    for at, item in enumerate(chosen):
        if (
            len(named) < labels
            and (np.abs(places[named] - places[at]) > (0.45, 0.05)).any(axis=1).all()
        ):
            named.append(at)
            title = None if data.titles is None else data.titles[item]
            side = "right" if places[at, 0] > 0.5 else "left"
            axes.annotate(
                _label(title or data.item_ids[item]),
                points[at],
                (0, 4),
                textcoords="offset points",
                fontsize=8,
                ha=side,
                parse_math=False,
            )
    axes.scatter(*points[named].T, s=10, color="black")
    axes.set(xlabel="First principal component", ylabel="Second principal component")
    axes.set_title(
        f"The {len(chosen):,} most popular items; a larger dot has more users", fontsize=10
    )
    return axes
