"""Check every kernel and model on the GPU, then time them beside implicit and our CPU backend.

It uses generated data, stops within eight minutes, and rewrites its JSON after every step. The
exit status is 1 if a check failed or a backend is missing.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # For the tests' float64 references.

from bench.race import Row, Setup, in_fresh_process, machine, print_rows

SECONDS = 440
"""After this, nothing more starts, and what runs is stopped. Judging it takes the rest."""


def main() -> int:
    """Run the checks and the races, and return the exit status."""
    from bench import cases
    from bench.verify import verify

    from recsys_accel.machine import usable_cores

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--rehearse", action="store_true", help="run small, with JAX on the CPU")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    device, backends, data, size = (
        ("cpu", ["jax"], "small", 1000)
        if options.rehearse
        else ("gpu", ["cupy", "jax"], "large", 20_000)
    )
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(Path(folder), usable_cores(), device, deadline=time.monotonic() + SECONDS)
        about = machine(setup)

        def record(found: list[Row]) -> None:
            print_rows(found)
            rows.extend(found)
            options.json.write_text(json.dumps({"machine": about, "rows": rows}, indent=1), "utf-8")

        working = []
        for name in backends:
            try:
                record(in_fresh_process(partial(verify, name, device, size), setup.deadline))
                working.append(f"ours-{name}")
            except Exception as error:  # The other backend may still work.
                record([{"case": f"Checks: {name}", "passed": False, "error": repr(error)}])
        names = [*working, "implicit", "ours-numpy"]
        races = [
            partial(cases.als, setup, names, data, 64, 10),
            partial(cases.top_k, setup, names, data, 1_000_000),
            partial(cases.ranker, setup, names, "BPR", data),
            partial(cases.ranker, setup, [*working, "textbook"], "EASE", data),
            partial(cases.rater, setup, [*working, "ours-numpy"], "FunkSVD", f"{data}-ratings"),
            partial(cases.rater, setup, [*working, "ours-numpy"], "ExplicitALS", f"{data}-ratings"),
            partial(cases.ranker, setup, [*working, "ours-numpy"], "ItemKNN", data),
            partial(cases.ranker, setup, [*working, "ours-numpy"], "TruncatedSVD", data),
            partial(cases.ranker, setup, working, "UserKNN", data),
            partial(cases.top_k, setup, names, data, 500, singly=True),
            partial(cases.als, setup, names, data, 128, 5),
            partial(cases.als, setup, names, data, 256, 5),
            partial(cases.rater, setup, [*working, "ours-numpy"], "SVD++", f"{data}-ratings"),
            partial(cases.rater, setup, [*working, "ours-numpy"], "ItemKNN", f"{data}-ratings"),
        ]
        for run in races[: 2 if options.rehearse else None] if working else []:
            record(run())
    return int(not all(row.get("passed", True) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
