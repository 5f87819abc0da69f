"""``recsys-accel evaluate``."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any

from typer import Option

from recsys_accel import evaluation
from recsys_accel.checks import check_choice
from recsys_accel.cli.inputs import LogFile, Reading, describe, likes
from recsys_accel.cli.models import MODELS, Settings, build_models
from recsys_accel.cli.options import Json, Machine, with_option_groups
from recsys_accel.cli.output import say
from recsys_accel.data import split as splits
from recsys_accel.data.interactions import Interactions
from recsys_accel.evaluation.evaluate import RANKING_METRICS, RATING_METRICS, cannot_rate
from recsys_accel.evaluation.metrics import METRICS, Error, Metric, parse_metric
from recsys_accel.models import Recommender
from recsys_accel.tables import format_table


@with_option_groups
def evaluate(
    file: LogFile,
    reading: Reading,
    machine: Machine,
    model: Annotated[
        list[str] | None,
        Option(
            help=f"{', '.join(MODELS)}. Repeat for more. [default: als and popular; "
            "for rmse or mae, funk-svd and baseline]"
        ),
    ] = None,
    settings: Settings = None,
    metric: Annotated[
        list[str] | None,
        Option(help=f"NAME@K, from {', '.join(METRICS)}; or rmse or mae. Repeat for more."),
    ] = None,
    split: Annotated[
        str,
        Option(
            help="Hold out a share of each user (user), of all pairs (random), "
            "the latest share (time), or last events (last)."
        ),
    ] = "user",
    test_fraction: Annotated[float, Option(help="The share to hold out.")] = 0.2,
    seed: Annotated[int, Option(help="Of the splits user and random.")] = 0,
    include_seen: Annotated[
        bool, Option("--include-seen", help="Offer and count repeats.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train on part of a log, and measure the rankings or the predicted ratings on the rest."""
    errors = [name for name in metric or [] if isinstance(parse_metric(name), Error)]
    models = build_models(
        model or (["funk-svd", "baseline"] if errors else ["als", "popular"]), settings, machine
    )
    rankers = [one for one in models.values() if one.feedback != "ratings"]
    if errors and rankers:
        raise cannot_rate(rankers[0], errors[0])
    metrics = metric or (RANKING_METRICS if rankers else RATING_METRICS)
    splitters: dict[str, Callable[[Interactions], splits.Parts]] = {
        "user": lambda data: splits.by_user(data, test_fraction, seed),
        "random": lambda data: splits.random(data, test_fraction, seed),
        "time": lambda data: splits.by_time(data, test_fraction),
        "last": splits.leave_last,
    }
    check_choice("--split", split, splitters)

    data, threshold = reading.read(
        file, needs_likes=any(isinstance(parse_metric(name), Metric) for name in metrics)
    )
    train, test = splitters[split](data)
    say(f"Split: {split}; training {describe(train)}, test {describe(test)}")
    results = measure(models, train, test, metrics, threshold, not include_seen)
    if as_json:
        columns = data.source.columns if data.source else {}
        setup = {"columns": columns, "rows": len(data), "min_value": threshold, "split": split}
        print(json.dumps({**setup, "results": results}, indent=2))
    else:
        print(leaderboard(results))


def measure(
    models: Mapping[str, Recommender],
    train: Interactions,
    test: Interactions,
    metrics: Sequence[str],
    threshold: float | None = None,
    exclude_seen: bool = True,
) -> list[dict[str, Any]]:
    """Fit and evaluate each model, and report who was scored."""
    results: list[dict[str, Any]] = []
    liked = cache(lambda: likes(train, threshold))
    for name, model in models.items():
        part = train if model.feedback == "ratings" else liked()
        started = time.perf_counter()
        model.fit(part)
        seconds = time.perf_counter() - started
        scores = evaluation.evaluate(
            model, test, metrics, exclude_seen=exclude_seen, min_value=threshold
        )
        machine = {"backend": model.backend_, "device": model.device_}
        results.append(
            {
                "model": name,
                "metrics": scores,
                "counts": scores.counts,
                "fit_seconds": seconds,
                **machine,
            }
        )
    counts = dict(results[0]["counts"])
    counts.pop("uncovered_ratings", None)  # The others are the same for all models.
    say(
        "Test: "
        + ", ".join(
            f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count
        )
    )
    for result in results:
        if uncovered := result["counts"].get("uncovered_ratings"):
            say(f"{result['model']}: no neighbour covers {uncovered:,} of the test ratings")
    return results


def leaderboard(results: list[dict[str, Any]]) -> str:
    """Tabulate ``measure``'s results, the best on the first metric first."""
    metrics = list(results[0]["metrics"])
    sign = 1 if isinstance(parse_metric(metrics[0]), Error) else -1
    ranked = sorted(results, key=lambda result: sign * result["metrics"][metrics[0]])
    return format_table(
        {
            "model": [result["model"] for result in ranked],
            **{name: [result["metrics"][name] for result in ranked] for name in metrics},
            "fit seconds": [result["fit_seconds"] for result in ranked],
            "ran on": [f"{result['backend']} ({result['device']})" for result in ranked],
        }
    )
