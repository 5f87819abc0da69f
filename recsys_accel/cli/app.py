"""The list of commands, and how their errors reach the user."""

import io
import re
import sys
from collections.abc import Sequence
from typing import Any

import typer

from recsys_accel.cli.commands import (
    bench,
    cluster,
    course,
    demo,
    doctor,
    evaluate,
    explain,
    export,
    recommend,
    report,
    similar,
    train,
    tune,
    update,
)
from recsys_accel.cli.output import say, saying_warnings
from recsys_accel.cli.privacy import as_private_as_its_inputs
from recsys_accel.errors import RecsysError

app = typer.Typer(
    help="Train, evaluate and serve collaborative-filtering recommenders.\n\n"
    "From a log to a model: compare with evaluate --model all, then tune the best with --output. "
    "Serve that file with recommend, similar and explain, and keep it current with update.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    evaluate.evaluate,
    tune.tune,
    train.train,
    recommend.recommend,
    similar.similar,
    explain.explain,
    update.update,
    export.export,
    report.report,
    bench.bench,
    cluster.cluster,
    course.course,
    demo.demo,
    doctor.doctor,
):
    app.command()(as_private_as_its_inputs(command))

_FLAGS: dict[str, Any] = {
    r"header=False": "--no-header",
    r"time=False": "--time-column none",
    r"\b(user|item|value|time|weight|event|title|order)=(?=[ .,])": r"--\1-column",
    r"\b(encoding|decimal|sheet|missing)=(?=[ .,])": r"--\1",
    r"\blayout='(\w+)'": r"--layout \1",
    r"\btime_format=(?=[ .,])": "--time-format",
    r"\bfeedback='(\w+)'": r"--set feedback=\1",
    r"^feedback must": "--feedback, or the setting, must",
    r"\b(event_weight|seen_event|hit_event)s\b": lambda found: "--" + found[1].replace("_", "-"),
    r"\bsearch='(\w+)'": r"--search \1",
    r"filter\(min_item_count=\)": "--min-item-count",
    r"^(decimal|encoding|unknown|threads|trials|search)(?= must|=')": r"--\1",
    r"^(layout|missing|separator)(?= must|=')": r"--\1",
    r"title=False": "--title-column none",
    r"\bcheckpoint_seconds\b": "--checkpoint-seconds",
    r"\btest_fraction\b": "--test-fraction",
    r"^min_(user|item)_count": r"--min-\1-count",
    r"^k must": "-k must",
    r"^folds must": "--split must",
    r"such as ImplicitALS": "such as --model als",
    r"\bmin_value\b": "--min-value",
    r"(?<=try )backend='(\w+)'": r"--backend \1",
    r"\bexclude_seen\b": "--include-seen",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can put right is one line, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A title may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    with saying_warnings():
        try:
            app(arguments, prog_name="recsys-accel")
        except (RecsysError, OSError, UnicodeError, MemoryError) as error:
            message = str(error) or "Out of memory."
            for keyword, flag in _FLAGS.items():
                message = re.sub(keyword, flag, message)
            say(f"Error: {message}")
            sys.exit(1)
