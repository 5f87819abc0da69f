"""``recsys-accel tune``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recsys_accel import evaluation
from recsys_accel.cli.holding_out import METRIC_NAMES, HoldingOut
from recsys_accel.cli.inputs import Counts, LogFile, Reading
from recsys_accel.cli.logs import for_splitting, for_training, notes_of, with_file
from recsys_accel.cli.models import OneModel, Settings, build_models, parse_value, split_setting
from recsys_accel.cli.options import Cluster, Json, Machine, with_option_groups
from recsys_accel.cli.output import FORMATS, Results, check_output, say
from recsys_accel.evaluation.spaces import Range, spaces_of
from recsys_accel.metrics.definitions import is_of_ratings
from recsys_accel.metrics.measure import one_metric


@with_option_groups
def tune(
    file: LogFile,
    holding_out: HoldingOut,
    reading: Reading,
    counts: Counts,
    machine: Machine,
    model: OneModel = "als",
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="Such as factors=32,64. With --search, also a range: alpha=1..40, "
            "or alpha=log:1..40. "
            "Repeat for more. [default: the model's usual grid]",
        ),
    ] = None,
    settings: Settings = None,
    metric: Annotated[
        str | None, Option(help=f"{METRIC_NAMES}. [default: ndcg@10, or rmse]")
    ] = None,
    search: Annotated[str, Option(help="grid, random or optuna.")] = "grid",
    trials: Annotated[int | None, Option(help="For random and optuna. [default: 20]")] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Train the best on all of FILE, and save it here."),
    ] = None,
    table: Annotated[
        Path | None, Option(help=f"Write the trials here: {', '.join(FORMATS)}.")
    ] = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Try a model's settings on held-out parts of a log, and save the best."""
    (recommender,) = build_models([model], settings, machine).values()
    metric = one_metric(recommender.feedback, metric)
    spaces = spaces_of(recommender, dict(map(_parse_choices, grid)) if grid else None)
    holding_out.check(folds=True)
    (results := Results(table, as_json)).check(file, reading.titles, output)
    if output is not None:
        check_output(output, file, reading.titles)

    data, threshold = reading.read(file, needs_likes=not is_of_ratings(metric))
    tuning = evaluation.tune(
        recommender,
        spaces,
        data,
        metric,
        holding_out.on(data).parts(for_splitting(data, reading), counts),
        search=search,
        trials=trials,
        seed=holding_out.seed,
        refit=False,
        likes=threshold,
        cluster=cluster,
        exclude_seen=not holding_out.include_seen,
    )
    if failed := sum(trial.error is not None for trial in tuning.trials):
        say(f"{failed:,} of {len(tuning):,} trials failed")
    chosen = " ".join(f"--set {name}={one}" for name, one in tuning.best_params.items())
    say(f"Best: {metric} {tuning.best_score:.4f} with {chosen or 'the settings given'}")
    found = {"metric": metric, "best_params": tuning.best_params, "best_score": tuning.best_score}
    results.deliver(tuning, lambda: found | {"trials": tuning.to_records()})
    if output is not None:
        best = recommender.set_params(**tuning.best_params)
        best.fit(for_training(counts.apply(data), reading, best))
        best.save(output, with_file(notes_of(reading), data))
        say(f"Trained on all rows, on {best.backend_} ({best.device_}), and saved {output}")


def _parse_choices(text: str) -> tuple[str, Any]:
    name, values = split_setting(text, "--grid", "factors=32,64")
    low, dots, high = values.removeprefix("log:").partition("..")
    if dots:
        return name, Range(parse_value(low), parse_value(high), log=values.startswith("log:"))
    return name, [parse_value(one.strip()) for one in values.split(",")]
