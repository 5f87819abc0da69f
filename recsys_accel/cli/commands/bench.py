"""``recsys-accel bench``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from recsys_accel import plots
from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.logs import for_splitting
from recsys_accel.cli.models import Settings, parse_settings
from recsys_accel.cli.options import with_option_groups
from recsys_accel.cli.output import Plot, Results, say
from recsys_accel.course import generate
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.benchmark import benchmark
from recsys_accel.models.names import MODELS, build_models


@with_option_groups
def bench(
    results: Results,
    plot: Plot,
    reading: Reading,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="A log, instead of generated data.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            help=f"{', '.join(MODELS)}; or all ranking models. Repeat for more. [default: als, "
            "bpr, ease, funk-svd]"
        ),
    ] = None,
    settings: Settings = None,
    size: Annotated[
        list[int] | None,
        Option(help="Ratings to generate. Repeat for more. [default: 100000, 1000000]"),
    ] = None,
    backend: Annotated[
        list[str] | None, Option(help="Repeat for more. [default: all that work here]")
    ] = None,
    threads: Annotated[int | None, Option(help="Of the numpy backend. [default: all]")] = None,
) -> None:
    """Time each model on each backend and device that works here, with its quality.

    fit_seconds is a second fit, and transfer_seconds the part of it that moves arrays to and from
    the device. compile_seconds is how much longer the first fit took.
    """
    if file and size:
        raise SettingError("Give either FILE or --size.")
    if not file and (
        given := [name for name, one in asdict(reading).items() if one not in (None, [])]
    ):
        raise SettingError(f"--{given[0].replace('_', '-')} goes with a FILE.")
    names = model or ["als", "bpr", "ease", *([] if file else ["funk-svd"])]
    models = build_models(names, parse_settings(settings), {"threads": threads}, "implicit")
    results.check(file, reading.titles)
    plot.check(file)
    likes: Any = "auto"
    if file is None:
        sets = [generate(count) for count in size or [100_000, 1_000_000]]
    else:
        data, likes = reading.read(
            file, needs_likes=any(one.feedback != "ratings" for one in models.values())
        )
        sets = [for_splitting(data, reading)]
    race = benchmark(
        models, sets, backend or None, likes=likes, advance=lambda what: say(f"Timing {what}")
    )
    missing = [{"backend": name, "device": device} for name, device in race.missing]
    results.deliver(race, lambda: {"results": race.to_records(), "missing": missing})
    plot.draw(lambda axes: plots.speed(race, axes), height=1.5 + 0.3 * len(race))
    timed = {row["model"] for row in race.to_records() if not row.get("error")}
    if not timed or any(name.lower() in models.keys() - timed for name in model or []):
        raise Exit(1)
