"""The list of commands, and how their errors reach the user."""

import re
import sys
import warnings
from collections.abc import Sequence

import typer

from recsys_accel.cli import demo, doctor, evaluate, recommend, train
from recsys_accel.cli.output import say
from recsys_accel.errors import DataWarning, RecsysError

app = typer.Typer(
    help="Train, evaluate and serve collaborative-filtering recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (train.train, recommend.recommend, evaluate.evaluate, demo.demo, doctor.doctor):
    app.command()(command)

_FLAGS = {
    r"header=False": "--no-header",
    r"time=False": "--time-column none",
    r"\b(user|item|value|time|weight)=(?=[ .,])": r"--\1-column",
    r"\b(encoding|decimal)=(?=[ .,])": r"--\1",
    r"\btime_format=(?=[ .,])": "--time-format",
    r"\bfeedback='(\w+)'": r"--set feedback=\1",
    r"\bmin_value\b": "--min-value",
    r"\bexclude_seen\b": "--include-seen",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can put right is one line, with exit status 1."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            app(arguments, prog_name="recsys-accel")
        except (RecsysError, OSError, UnicodeError, MemoryError) as error:
            message = str(error) or "Out of memory."
            for keyword, flag in _FLAGS.items():
                message = re.sub(keyword, flag, message)
            say(f"Error: {message}")
            sys.exit(1)
