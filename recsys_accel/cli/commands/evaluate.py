"""``recsys-accel evaluate``."""

from typing import Annotated, Any

from typer import Exit, Option

from recsys_accel import plots
from recsys_accel.cli.holding_out import METRIC_NAMES, HoldingOut
from recsys_accel.cli.inputs import Counts, LogFile, Reading
from recsys_accel.cli.logs import for_splitting
from recsys_accel.cli.models import Settings, build_models
from recsys_accel.cli.options import Cluster, Machine, with_option_groups
from recsys_accel.cli.output import Plot, Results, say
from recsys_accel.evaluation import Leaderboard, compare
from recsys_accel.evaluation.compare import metrics_for_all
from recsys_accel.evaluation.folds import describe_failure
from recsys_accel.metrics.definitions import is_of_ratings
from recsys_accel.models.names import MODELS

_COUNTS = {
    "users_without_test_items": "users of the training or the test part with nothing to find"
}


@with_option_groups
def evaluate(
    file: LogFile,
    holding_out: HoldingOut,
    results: Results,
    plot: Plot,
    reading: Reading,
    counts: Counts,
    machine: Machine,
    model: Annotated[
        list[str] | None,
        Option(
            help=f"{', '.join(MODELS)}; or all that suit the metrics. Repeat for more. "
            "[default: als and popular; for rmse or mae, funk-svd and baseline]"
        ),
    ] = None,
    settings: Settings = None,
    metric: Annotated[
        list[str] | None, Option(help=f"{METRIC_NAMES}. Repeat for more; the first ranks.")
    ] = None,
    cluster: Cluster = None,
) -> None:
    """Train models on part of a log, and compare them on the rest. --plot draws the leaderboard."""
    rating = any(map(is_of_ratings, metric or []))
    names = model or (["funk-svd", "baseline"] if rating else ["als", "popular"])
    models = build_models(names, settings, machine, "ratings" if rating else "implicit")
    metrics = metrics_for_all(models.values(), metric or None)
    holding_out.check(folds=False)
    results.check(file, reading.titles)
    plot.check(file)

    data, threshold = reading.read(file, needs_likes=not all(map(is_of_ratings, metrics)))
    holding_out = holding_out.on(data)
    ((train, *history, test),) = holding_out.parts(for_splitting(data, reading), counts)
    if holding_out.include_seen and not any(map(is_of_ratings, metrics)):
        models |= {
            "buy-again": models.get("buy-again")
            or build_models(["buy-again"], None, machine)["buy-again"]
        }
    board = compare(
        models,
        train,
        test,
        metrics,
        likes=threshold,
        cluster=cluster,
        history=next(iter(history), None),
        exclude_seen=not holding_out.include_seen,
    )
    report(board)
    columns = data.source.columns if data.source else {}
    setup = {
        "columns": columns,
        "rows": len(data),
        "min_value": threshold,
        "split": holding_out.split,
    }
    failures = {name: describe_failure(error) for name, error in board.failures.items()}
    described = [_describe(board, name) for name in models if name in board.models]
    results.deliver(board, lambda: {**setup, "results": described, "failures": failures})
    plot.draw(
        lambda axes: plots.leaderboard(board, axes=axes), lambda axes: plots.speed(board, axes)
    )
    if any(name.lower() in failures for name in names):
        raise Exit(1)


def report(board: Leaderboard) -> None:
    """Say who was scored, where the models ran, and which failed."""
    counts = board.evaluations[board.best].counts.items()
    say(
        "Test: "
        + ", ".join(
            f"{count:,} {_COUNTS.get(name, name.replace('_', ' '))}"
            for name, count in counts
            if count and name != "uncovered_ratings"
        )
    )
    if board.evaluations[board.best].counts.get("repeated_pairs"):
        say(
            "Repeated pairs are not scored; --include-seen counts them, "
            "beside the baseline buy-again"
        )
    say(
        "Ran on "
        + ", ".join(
            dict.fromkeys(f"{one.backend_} ({one.device_})" for one in board.models.values())
        )
    )
    for name, scores in board.evaluations.items():
        if uncovered := scores.counts.get("uncovered_ratings"):
            say(f"{name}: no neighbour covers {uncovered:,} of the test ratings")
    for name, error in board.failures.items():
        say(f"{name} failed: {describe_failure(error)}")


def _describe(board: Leaderboard, name: str) -> dict[str, Any]:
    scores, model = board.evaluations[name], board.models[name]
    row = next(row for row in board.to_records() if row["model"] == name)
    return {
        "model": name,
        "metrics": scores,
        "intervals": scores.intervals(),
        **{key: row[key] for key in row if key.startswith("vs_best")},
        "counts": scores.counts,
        "fit_seconds": board.fit_seconds[name],
        "backend": model.backend_,
        "device": model.device_,
    }
