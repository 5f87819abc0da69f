"""The GPU check, with checks that go wrong in every way. Its workers import this file too."""

import ctypes
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1] / "scripts"))

import check_gpu
from bench.check import Check
from bench.contestants import ALS
from bench.verify import CHECKS

poisoned = False


def fine(backend, rows):
    return float(poisoned)


def poison(backend, rows):
    global poisoned
    poisoned = True
    raise RuntimeError("an illegal memory access")


def start_child():
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    with Path("pids").open("a") as file:
        print(os.getpid(), child.pid, file=file)


def crash(backend, rows):
    start_child()
    ctypes.string_at(0)


def hang(backend, rows):
    start_child()
    time.sleep(600)


def reads_the_file(backend, rows):
    statuses = {
        row["name"]: row["status"] for row in json.loads(Path("out.json").read_bytes())["rows"]
    }
    assert statuses["planted in doubt"] == "passed"
    assert statuses["planted reader"] == "not run"
    return 0.0


CHECKS |= {
    "planted poison": poison,
    "planted fine": fine,
    "planted crash": crash,
    "planted exit": lambda backend, rows: os._exit(0),
    "planted hang": Check(hang, seconds=2),
    "planted nan": lambda backend, rows: math.nan,
    "planted reader": reads_the_file,
    "planted elsewhere": Check(poison, only="cupy"),
    "planted in doubt": Check(fine, in_doubt=True),
    "endless": Check(hang, in_doubt=True, seconds=600),
}
ALS["ours-jax"] = lambda matrix, job: os._exit(7)

if __name__ == "__main__":
    sys.exit(check_gpu.main())
