"""``recsys-accel evaluate``."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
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
from recsys_accel.evaluation.evaluate import RANKING_METRICS
from recsys_accel.evaluation.metrics import METRICS, parse_metric
from recsys_accel.models import Recommender
from recsys_accel.tables import format_table


@with_option_groups
def evaluate(
    file: LogFile,
    reading: Reading,
    machine: Machine,
    model: Annotated[
        list[str] | None,
        Option(help=f"{', '.join(MODELS)}. Repeat for more. [default: als, popular]"),
    ] = None,
    settings: Settings = None,
    metric: Annotated[
        list[str] | None, Option(help=f"NAME@K, from {', '.join(METRICS)}. Repeat for more.")
    ] = None,
    split: Annotated[
        str,
        Option(
            help="Hold out a share of each user (user), the latest share (time), "
            "or last events (last)."
        ),
    ] = "user",
    test_fraction: Annotated[float, Option(help="The share to hold out.")] = 0.2,
    seed: Annotated[int, Option(help="Of the split by user.")] = 0,
    include_seen: Annotated[
        bool, Option("--include-seen", help="Offer and count repeats.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train on part of a log, and measure the rankings on the rest."""
    models = build_models(model or ["als", "popular"], settings, machine)
    metrics = metric or RANKING_METRICS
    for name in metrics:
        parse_metric(name)
    splitters: dict[str, Callable[[Interactions], splits.Parts]] = {
        "user": lambda data: splits.by_user(data, test_fraction, seed),
        "time": lambda data: splits.by_time(data, test_fraction),
        "last": splits.leave_last,
    }
    check_choice("--split", split, splitters)

    data, threshold = reading.read(file)
    train, test = splitters[split](data)
    say(f"Split: {split}; training {describe(train)}, test {describe(test)}")
    results = measure(
        models, likes(train, threshold), likes(test, threshold), metrics, not include_seen
    )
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
    exclude_seen: bool = True,
) -> list[dict[str, Any]]:
    """Fit and evaluate each model, and report who was scored, which is the same for all."""
    results: list[dict[str, Any]] = []
    for name, model in models.items():
        started = time.perf_counter()
        model.fit(train)
        seconds = time.perf_counter() - started
        scores = evaluation.evaluate(model, test, metrics, exclude_seen=exclude_seen)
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
    counts = results[0]["counts"].items()
    say(
        "Test: "
        + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts if count)
    )
    return results


def leaderboard(results: list[dict[str, Any]]) -> str:
    """Tabulate ``measure``'s results, the best on the first metric first."""
    metrics = list(results[0]["metrics"])
    ranked = sorted(results, key=lambda result: -result["metrics"][metrics[0]])
    return format_table(
        {
            "model": [result["model"] for result in ranked],
            **{name: [result["metrics"][name] for result in ranked] for name in metrics},
            "fit seconds": [result["fit_seconds"] for result in ranked],
            "ran on": [f"{result['backend']} ({result['device']})" for result in ranked],
        }
    )
