"""Check every kernel and model on the GPU, time them beside their rivals, and run the tests.

It uses generated data, and saves each result as it comes. Without ``--whole`` it stops within eight
minutes. The exit status is 1 if anything failed or a backend is missing, and 3 if nothing failed
but time ran out.
"""

import argparse
import math
import os
import re
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

# The package need not be installed, and the checks use the tests' float64 references.
sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

from bench import card
from bench.plan import Plan
from bench.pool import Job, run_jobs
from bench.race import Setup, machine
from bench.results import Results
from bench.schedule import run_plan
from bench.suite import ROOT

from recsys_accel.machine import usable_cores

SECONDS = 465
"""This leaves the rest of eight minutes for starting Python and stopping the workers."""


def main() -> int:
    """Run the plan, and return the exit status."""
    options = _options()
    seconds = options.seconds or (math.inf if options.whole else SECONDS)
    deadline = time.monotonic() + seconds
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Stop the workers.
    device, names = ("cpu", ["jax"]) if options.rehearse else ("gpu", ["cupy", "jax"])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _set_environment(Path(folder), options.rehearse)
        setup = Setup(Path(folder), usable_cores(), device)
        results = Results(options.json, machine(setup))
        try:
            if free := _open_backends(names, device, results, deadline):
                plan = Plan(setup, list(free), options.whole, options.only)
                run_plan(plan, results, 0.9 * max(free.values()), deadline)
        finally:
            results.summarize()
    return results.exit_status()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--rehearse", action="store_true", help="run small, with JAX on the CPU")
    parser.add_argument(
        "--whole", action="store_true", help="take the time for all, and add the extreme sizes"
    )
    parser.add_argument("--seconds", type=float, help="stop after this long")
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help="choose jobs by 'case: name'; to choose tests, it must have the word Tests",
    )
    options = parser.parse_args()
    try:
        re.compile(options.only)
    except re.error as error:
        parser.error(f"--only needs a regular expression: {error}")
    return options


def _set_environment(folder: Path, rehearsing: bool) -> None:
    """Set what every worker inherits. CuPy, Triton and Numba keep caches on disk by default."""
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    os.environ["TMPDIR"] = str(folder)  # A worker that is killed cannot tidy up.
    os.environ["TRITON_INTERPRET"] = str(int(rehearsing))  # A worker imports Triton at once.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _open_backends(
    names: list[str], device: str, results: Results, deadline: float
) -> dict[str, float]:
    """Return the backends that work, each with the gigabytes that it found free."""
    jobs = [Job("Backends", name, partial(card.describe, name, device)) for name in names]
    results.expect(jobs)
    run_jobs(jobs, results.record, len(jobs), deadline=deadline)
    rows = {job.name: results.of(job) or {} for job in jobs}
    return {name: row["free_gigabytes"] for name, row in rows.items() if "free_gigabytes" in row}


if __name__ == "__main__":
    sys.exit(main())
