"""Count the launches, transfers and waits of the ``cupy`` backend's large jobs, without a GPU.

The jobs go through the public calls. The exit status is 1 if a count is over its limit. The host's
seconds are printed, and not judged. It needs Triton, and about 6 GB.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # For the stand-in.

from bench.meter import Meter

import recsys_accel as ra
from recsys_accel.models.core.progress import EpochLog
from recsys_accel.tables import format_table

Counts = dict[str, float]

_SAMPLED = 8  # Programs of each launch whose bytes are counted.
_COLUMNS = {
    "launches": ("launches", 1),
    "uploads": ("uploads", 1),
    "uploaded_mb": ("uploaded", 1e6),
    "downloads": ("downloads", 1),
    "downloaded_mb": ("downloaded", 1e6),
    "waits": ("waits", 1),
    "largest_mb": ("largest", 1e6),
}


@dataclass(frozen=True)
class Job:
    """Work to count, and the limits of its columns."""

    name: str
    count: Callable[[], Counts]
    limits: dict[str, float]


def main() -> int:
    """Print a row for each job, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="choose jobs by their names")
    parser.add_argument("--rounds", type=int, default=3, help="of a fit, for the host's seconds")
    parser.add_argument("--json", type=Path)
    options, meter, rows = parser.parse_args(), Meter(), []
    with meter.installed():
        for job in _jobs(meter, options.rounds):
            if re.search(options.only, job.name):
                rows.append(_row(job))
                print(f"Counted: {job.name}", file=sys.stderr)
    print(format_table({name: [row[name] for row in rows] for name in rows[0]}))
    if options.json:
        options.json.write_text(json.dumps({"rows": rows}, indent=1), "utf-8")
    return int(any(row["over_its_limit"] for row in rows))


def _row(job: Job) -> dict[str, Any]:
    counts = job.count()
    row: dict[str, Any] = {"job": job.name}
    for column, (name, unit) in _COLUMNS.items():
        row[column] = round(counts.get(name, 0) / unit, None if unit == 1 else 1)
    row["bytes_over_least"] = (
        round(counts["bytes"] / counts["least"], 2) if "least" in counts else None
    )
    row["host_seconds"] = round(counts["host_seconds"], 3)
    over = [column for column, limit in job.limits.items() if row[column] > limit]
    return row | {"over_its_limit": ", ".join(over)}


def _jobs(meter: Meter, rounds: int) -> Iterator[Job]:
    log = cache(lambda: ra.datasets.generate(137_000, 20_000, 10_000_000))
    ratings = cache(lambda: log().to_sparse().astype("f4"))
    likes = cache(lambda: ratings().sign())
    gpu: dict[str, Any] = {"backend": "cupy", "progress": False}

    def whole(work: Callable[[], object]) -> Counts:
        meter.reset()
        work()
        return meter.read()

    def fit(model: ra.Recommender, data: Callable[[], Any]) -> Counts:
        """Take the quickest, since the first also imports."""
        runs = [whole(partial(model.fit, data())) for _ in range(rounds)]
        return min(runs, key=lambda counts: counts["host_seconds"])

    def epoch(model: Any, data: Callable[[], Any], sampled: int = 0, **options: Any) -> Counts:
        """Count from the end of the first epoch's steps to the end of the second's."""
        readings, add = [], EpochLog.add

        def add_and_read(log: EpochLog, **figures: float) -> None:
            add(log, **figures)
            readings.append(meter.read())
            meter.reset(sampled * (len(readings) == 1))

        with mock.patch.object(EpochLog, "add", add_and_read):
            model.set_params(epochs=2).fit(data(), **options)
        return readings[1]

    def als_epoch(model: Any, data: Callable[[], Any]) -> Counts:
        # Each side reads a vector for each entry: for the residual, and again in each step.
        least = 2 * (1 + 2) * data().nnz * 4 * model.factors
        return epoch(model, data, _SAMPLED) | {"least": least}

    def validated_epoch() -> Counts:
        train, test = ra.split.by_user(likes())
        return epoch(ra.ImplicitALS(**gpu), lambda: train, validation=test)

    def top_10(model: ra.Recommender) -> Counts:
        return whole(model.fit(likes()).recommend)

    for factors in (64, 128, 256):
        count = partial(als_epoch, ra.ImplicitALS(factors, **gpu), likes)
        yield Job(f"ALS epoch, {factors} factors", count, {"launches": 40, "bytes_over_least": 2})
    count = partial(als_epoch, ra.ExplicitALS(**gpu), ratings)
    yield Job("Explicit ALS epoch", count, {"launches": 40, "bytes_over_least": 2})
    yield Job("BPR epoch", partial(epoch, ra.BPR(**gpu), likes), {"launches": 20})
    yield Job("FunkSVD epoch", partial(epoch, ra.FunkSVD(**gpu), ratings), {"launches": 20})
    everything = ra.FunkSVD(implicit=True, temporal=True, penalty="l1", **gpu)
    yield Job("FunkSVD epoch, all techniques", partial(epoch, everything, log), {})
    yield Job(
        "EASE fit", partial(fit, ra.EASE(**gpu), likes), {"launches": 500, "downloaded_mb": 1}
    )
    limits: Counts = {"launches": 100, "largest_mb": 137_000 * 20_000 * 4 / 1e6 / 32}
    yield Job("Top 10 for all, ALS", partial(top_10, ra.ImplicitALS(64, 1, **gpu)), limits)
    yield Job("Top 10 for all, EASE", partial(top_10, ra.EASE(**gpu)), limits)
    yield Job("ALS epoch with validation", validated_epoch, {"downloaded_mb": 12})
    yield Job("ALS fit", partial(fit, ra.ImplicitALS(**gpu), likes), {})
    yield Job("Explicit ALS fit", partial(fit, ra.ExplicitALS(**gpu), ratings), {})
    yield Job("BPR fit", partial(fit, ra.BPR(**gpu), likes), {})
    yield Job("FunkSVD fit", partial(fit, ra.FunkSVD(**gpu), ratings), {})


if __name__ == "__main__":
    sys.exit(main())
