"""What a device has: its name, its free memory and its bandwidth."""

from typing import Any

from bench.race import Row, timed
from recsys_accel.backends import get_backend
from recsys_accel.machine import free_memory


def describe(name: str, device: str) -> Row:
    """Open a backend, which raises if it does not work here."""
    backend = get_backend(name, device)
    if device == "cpu":
        free = free_memory()
    elif name == "cupy":
        free = backend.xp.cuda.runtime.memGetInfo()[0]
    else:
        array: Any = backend.zeros((1, 1), "float32")
        free = array.device.memory_stats()["bytes_limit"]
    return {"device": backend.describe(), "free_gigabytes": free / 1e9}


def bandwidth(name: str, device: str, rows: int) -> Row:
    """Time the fastest of twenty copies within the device, counting bytes read and written."""
    backend = get_backend(name, device)
    source = backend.zeros((rows, rows), "float32") + 1
    seconds = min(timed(lambda: backend.synchronize(source.copy()))[0] for _ in range(20))
    return {"gigabytes_per_second": 2 * source.nbytes / seconds / 1e9}
