"""Running contestants in turn, each in a fresh process, and reporting on them."""

import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

Row = dict[str, Any]

THREAD_VARIABLES = ("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Setup:
    """What all contestants share."""

    folder: Path
    threads: int
    device: str = "cpu"
    rounds: int = 1
    only: frozenset[str] = frozenset()
    """The contestants to run; all if empty."""
    isolated: bool = True
    """If false, contestants run in this process, and what they raise is not caught."""


@dataclass
class Lap:
    """One contestant's one run."""

    seconds: float
    output: Any = None
    """What the judge needs."""
    extras: dict[str, float] = field(default_factory=dict)
    peak_mb: float | None = None


def timed[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    """Return the seconds that ``work`` takes, and its result."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def peak_mb() -> float | None:
    """Return this process's peak resident memory, on Linux. ``getrusage`` inherits the parent's."""
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    return int(status.read_text(encoding="utf-8").partition("VmHWM:")[2].split()[0]) / 1024


def in_fresh_process[Result](work: Callable[[], Result]) -> Result:
    """Keep one library's threads, memory and GPU pool from touching another's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()


def race(
    case: str,
    contestants: Mapping[str, Callable[[], Lap]],
    judge: Callable[[Any], Mapping[str, float]],
    setup: Setup,
) -> list[Row]:
    """Return a row for each contestant, with its median time and that time over the first's."""
    for name in THREAD_VARIABLES:
        os.environ[name] = str(setup.threads)
    laps: dict[str, list[Lap]] = {
        name: [] for name in contestants if not setup.only or name in setup.only
    }
    failed = []
    for _ in range(setup.rounds):
        for name in list(laps):
            if not setup.isolated:
                laps[name].append(contestants[name]())
                continue
            try:
                laps[name].append(in_fresh_process(contestants[name]))
            except Exception as error:  # A missing or crashing contestant must not lose the rest.
                failed.append({"case": case, "contestant": name, "error": repr(error)})
                del laps[name]
    rows: list[Row] = []
    for name, runs in laps.items():
        seconds = statistics.median(run.seconds for run in runs)
        ratio = seconds / rows[0]["seconds"] if rows else 1.0
        row = {"case": case, "contestant": name, "seconds": seconds, "ratio": ratio}
        rows.append(
            {**row, **judge(runs[-1].output), "peak_mb": runs[-1].peak_mb, **runs[0].extras}
        )
    return rows + failed


def print_rows(rows: list[Row]) -> None:
    """Print one case."""
    from recsys_accel.tables import format_table

    names = list(dict.fromkeys(name for row in rows for name in row if name != "case"))
    columns = {name: [row.get(name) for row in rows] for name in names}
    for name, digits in (("seconds", ".4g"), ("ratio", ".2f"), ("peak_mb", ".0f")):
        if name in columns:
            columns[name] = [None if one is None else format(one, digits) for one in columns[name]]
    if rows:
        print(f"\n{rows[0]['case']}\n{format_table(columns)}", flush=True)


def machine(setup: Setup) -> Row:
    """Describe what the figures were measured on."""
    from importlib.metadata import distributions

    from threadpoolctl import threadpool_info

    wanted = (
        "numpy",
        "scipy",
        "numba",
        "jax",
        "cupy",
        "triton",
        "implicit",
        "irspack",
        "cmfrec",
        "rusket",
        "cornac",
        "scikit",
    )
    return {
        "platform": platform.platform(),
        "python": sys.version.split()[0],
        "threads": setup.threads,
        "blas": sorted(
            {
                f"{pool['internal_api']} {pool.get('architecture')}"
                for pool in threadpool_info()
                if pool["user_api"] == "blas"
            }
        ),
        "versions": {
            one.name: one.version
            for one in distributions()
            if re.split("[-_]", one.name)[0] in wanted
        },
    }
