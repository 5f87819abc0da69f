"""``recsys-accel report``."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from recsys_accel.checks import check_choice
from recsys_accel.cli.holding_out import METRIC_NAMES, HoldingOut
from recsys_accel.cli.inputs import Counts, LogFile, Reading, check_inputs, note_unused_events
from recsys_accel.cli.models import Settings, parse_settings
from recsys_accel.cli.options import Machine, with_option_groups
from recsys_accel.cli.output import check_output, say
from recsys_accel.course import notebooks, pages
from recsys_accel.course.report import models_of
from recsys_accel.errors import SettingError
from recsys_accel.extras import require
from recsys_accel.files import write_text
from recsys_accel.metrics.definitions import is_of_ratings
from recsys_accel.metrics.measure import metrics_for
from recsys_accel.models.names import MODELS


@with_option_groups
def report(
    file: LogFile,
    holding_out: HoldingOut,
    reading: Reading,
    counts: Counts,
    machine: Machine,
    output: Annotated[
        Path, Option("--output", "-o", help="The page. Its figures go beside it, as .figures.json.")
    ] = Path("report.html"),
    feedback: Annotated[
        str, Option(help="implicit judges lists; ratings judges predicted ratings.")
    ] = "implicit",
    model: Annotated[
        list[str] | None, Option(help=f"{', '.join(MODELS)}. Repeat for more. [default: all]")
    ] = None,
    settings: Settings = None,
    metric: Annotated[
        list[str] | None, Option(help=f"{METRIC_NAMES}. Repeat for more; the first ranks.")
    ] = None,
    timeout: Annotated[int, Option(help="The most seconds for one cell, such as all fits.")] = 6
    * 3600,
    user_ids: Annotated[
        bool, Option("--user-ids", help="Name the sampled users, and those like them, by id.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the figures too.")] = False,
) -> None:
    """Write one HTML page on a log: a profile, a leaderboard, samples and costs.

    The page shows a few users' recommendations and the items behind them, so share it with care.
    """
    names, chosen = model or ["all"], parse_settings(settings)
    models_of(names, chosen, asdict(machine), feedback)
    if feedback != "ratings" and (errors := list(filter(is_of_ratings, metric or []))):
        raise SettingError(f"{errors[0]} measures predicted ratings. Add --feedback ratings.")
    reading.check(needs_likes=not all(map(is_of_ratings, metrics_for(feedback, metric or None))))
    holding_out.check(folds=False)
    check_choice("The ending of --output", output.suffix.lower(), [".html", ".htm"])
    beside, kept = output.with_suffix(".figures.json"), output.with_suffix(".failed.ipynb")
    for path in (output, beside, kept):
        check_output(path, file, reading.titles)
    check_inputs(file, reading.titles)
    for module in ("nbconvert", "latex2mathml", "matplotlib"):
        require(module, "A report", "notebooks")

    parameters = {
        "file": str(file.expanduser()),
        "reading": reading.options(),
        "feedback": feedback,
        "min_value": reading.least_like(),
        "models": names,
        "settings": chosen,
        "metrics": metric or None,
        "user_ids": user_ids,
    }
    parameters |= asdict(counts) | asdict(holding_out) | asdict(machine)
    notebook, figures = notebooks.execute(notebooks.REPORT, parameters, kept, timeout)
    data, best = figures["data"], figures["results"][0]["model"]
    say(f"Columns: {data['columns']}\n  {data['example_values']}")
    if "columns_not_used" in data:
        say(f"  not used: {data['columns_not_used']}")
    say(
        f"Rows: {data['events']:,} ({data['users']:,} users, {data['items']:,} items), "
        f"{data['rows_left_out']:,} left out"
    )
    if unused := data.get("unused_column_of_event_types"):
        note_unused_events(unused)
    if figures["min_value"] is not None:
        say(f"Likes: values of {figures['min_value']:g} and up (--min-value)")
    say(f"Split: {figures['split']}. Best: {best}, on {figures['costs'][best]['ran on']}")
    for name, reason in figures["skipped"].items():
        say(f"Skipped {name}: {reason}")
    write_text(output, pages.page_of(notebook, figures, code=False))
    write_text(beside, text := json.dumps(figures, indent=2))
    say(f"Wrote {output} and {beside}")
    if as_json:
        print(text)
    if any(name.lower() in figures["skipped"] for name in names):
        raise Exit(1)
