"""Measure the way from Parquet to every user's top 10 at two sizes, or a fit on several processes.

It needs Linux. The generated files are in the order of time, as a shop's would be.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench.race import in_fresh_process, peak_mb, timed

_FILE_ROWS = 5_000_000


def write(folder: Path, users: int, items: int, events: int, text: bool) -> None:
    """Generate a folder of users, items, values and times."""
    import pyarrow as pa
    from pyarrow import parquet

    import recsys_accel as ra

    data = ra.datasets.generate(users, items, events)
    order = np.argsort(data.column("times"))
    ids = [
        pa.array([f"{letter}-{one:08x}" for one in range(count)] if text else np.arange(count))
        for letter, count in (("c", users), ("p", items))
    ]
    folder.mkdir()
    for first in range(0, events, _FILE_ROWS):
        rows = order[first : first + _FILE_ROWS]
        columns = {
            "user": ids[0].take(data.user_codes[rows]),
            "item": ids[1].take(data.item_codes[rows]),
            "count": data.column("values")[rows].astype(np.int64),
            "time": data.column("times")[rows],
        }
        parquet.write_table(pa.table(columns), folder / f"{first:012}.parquet")


def pipeline(folder: Path, epochs: int) -> dict[str, Any]:
    """Time each step in one process, after a small rehearsal."""
    import recsys_accel as ra

    model = ra.ImplicitALS(epochs=epochs, progress=False)
    model.fit(ra.datasets.generate(20_000, 2000, 1_100_000).to_pandas()[::-1]).recommend()
    found = {}
    found["read"], data = timed(partial(ra.read, folder))
    found["fit"], _ = timed(partial(model.fit, data))
    found["save"], _ = timed(partial(model.save, folder.with_suffix(".model")))
    found["top 10"], _ = timed(model.recommend)
    each = {f"{step}, ns an event": 1e9 * one / len(data) for step, one in found.items()}
    return {"events": len(data), **found, **each, "peak MB": peak_mb()}


def _sent() -> int:
    import psutil

    return int(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)


def team(folder: Path, size: int, epochs: int) -> tuple[list[float], float]:
    """Return each process's peak MB, without mapped files, and the MB that a process sends."""
    import psutil

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [
        sys.executable,
        "-m",
        "recsys_accel",
        "train",
        str(folder),
        "--set",
        f"epochs={epochs}",
    ]
    command += ["-o", f"{folder}.model", "--processes", str(size), "--coordinator", coordinator]
    before, peaks = _sent(), [0.0] * size
    running = [
        psutil.Popen([*command, "--process-id", str(at)], stderr=subprocess.DEVNULL)
        for at in range(size)
    ]
    while any(one.poll() is None for one in running):
        for at, process in enumerate(running):
            with suppress(psutil.Error):
                memory = [one.memory_info() for one in process.children()]
                peaks[at] = max([peaks[at], *((one.rss - one.shared) / 2**20 for one in memory)])
        time.sleep(0.05)
    if any(one.returncode for one in running):
        raise RuntimeError(f"A process failed: {' '.join(command)}")
    return peaks, (_sent() - before) / size / 2**20


def main() -> None:
    """Run the chosen measurement."""
    from recsys_accel.tables import Rows

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--items", type=int, default=200_000)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--text", action="store_true", help="write the ids as text")
    parser.add_argument("--processes", type=int, nargs="+", help="measure teams of these sizes")
    options, rows = parser.parse_args(), []
    for events in options.events:
        with tempfile.TemporaryDirectory() as scratch:
            folder, shape = Path(scratch, "log"), (events // 100, options.items)
            in_fresh_process(partial(write, folder, *shape, events, options.text))
            for size in options.processes or []:
                (_, short), (peaks, long) = team(folder, size, 1), team(folder, size, 3)
                row = {"events": events, "processes": size, "peak MB": max(peaks)}
                epoch = (long - short) / 2
                rows.append(row | {"MB sent an epoch": epoch, "MB sent once": short - epoch})
            if not options.processes:
                rows.append(in_fresh_process(partial(pipeline, folder, options.epochs)))
    print(Rows(rows).to_text())


if __name__ == "__main__":
    main()
