"""Time every operation of every model on data of unusual shapes, beside a peer or a floor.

Each cell is our milliseconds, and then the peer's time over ours. Where the peer lacks the call,
a floor stands in brackets: the milliseconds that one pass over the call's bytes takes.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench.operations import PAIRS, PEERS, USERS, Calls, Job, ours
from bench.race import in_fresh_process, timed

SHAPES = ("tiny", "wide", "thin", "dense")
_MOST_EASE_ITEMS = 10_000


def measure(enter: Callable[[Job], Calls], job: Job) -> dict[str, float]:
    """Return each call's median seconds, after a first call that may compile."""
    found = {}
    for name, call in enter(job).items():
        call()
        runs = [timed(call)[0]]
        runs += [timed(call)[0] for _ in range(min(200, int(0.1 / runs[0])))]
        found[name] = statistics.median(runs)
    return found


def floors(job: Job) -> dict[str, float]:
    """Estimate the bytes that each call must touch, as seconds of copying them."""
    blocks = np.ones((2, 1 << 26), np.uint8)
    rate = blocks.shape[1] / min(timed(partial(np.copyto, *blocks))[0] for _ in range(3))
    (users, items), entries = job.train.shape, job.train.nnz
    history, vector = entries / users, 4 * job.factors
    # What scoring one user reads, and what one pair does.
    usual = (800 * history, 8 * history) if "knn" in job.model else (vector * items, 2 * vector)
    special = {
        "ease": (4 * history * items, 64 * history),
        "popular": (4 * history, 64),
        "baseline": (4 * history, 128),
    }
    scan, pair = special.get(job.model, usual)
    model = 12 * entries + (4 * items**2 if job.model == "ease" else vector * (users + items))
    sizes: dict[str, Any] = dict.fromkeys(("recommend one", "fold in one", "similar one"), scan)
    sizes |= {"predict": PAIRS * pair, "explain": history * vector}
    sizes |= dict.fromkeys(("fit", "update"), model + entries * vector)
    sizes |= dict.fromkeys(("save", "load"), model)
    batch = scan * min(USERS, users) / (1 if "knn" in job.model or job.model == "ease" else 6)
    return {"other": batch / rate} | {name: size / rate for name, size in sizes.items()}


def main() -> None:
    """Run the chosen part."""
    from bench.data import matrix_files

    from recsys_accel.machine import usable_cores
    from recsys_accel.tables import format_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=PEERS, help="repeat for more")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="repeat for more")
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--factors", type=int, default=50)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for shape in options.shape or SHAPES:
            files, columns = matrix_files(shape, Path(folder)), {}
            for model in options.model or PEERS:
                job = partial(Job, model, options.factors, files, options.threads)
                if model == "ease" and job().train.shape[1] > _MOST_EASE_ITEMS:
                    continue
                own, theirs = (
                    in_fresh_process(partial(measure, enter, job())) if enter else {}
                    for enter in (
                        partial(ours, options.backend),
                        None if options.alone else PEERS[model],
                    )
                )
                least = floors(job())
                found = [
                    {"shape": shape, "model": model, "call": call, "seconds": seconds}
                    | {"peer": theirs.get(call), "floor": least.get(call, least["other"])}
                    for call, seconds in own.items()
                ]
                rows += found
                columns[model] = {str(row["call"]): _cell(row) for row in found}
            calls = list(dict.fromkeys(call for column in columns.values() for call in column))
            table = {name: [one.get(call) for call in calls] for name, one in columns.items()}
            print(f"\n{format_table({shape: calls} | table)}", flush=True)
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1), "utf-8")


def _cell(row: dict[str, Any]) -> str:
    beside = f"{row['peer'] / row['seconds']:.1f}x" if row["peer"] else f"[{_ms(row['floor'])}]"
    return f"{_ms(row['seconds'])} {beside}"


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.{0 if seconds >= 0.01 else 2}f}"


if __name__ == "__main__":
    main()
