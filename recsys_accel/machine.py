"""The cores and the memory that this process may use, within any container's limits."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from recsys_accel.errors import TooLargeError

PROCESS = Path("/proc/self")
_SMALL = 1 << 26  # Bytes that are not worth the time that asking takes.
_MEMORY_FILES = (  # In versions 2 and 1: the limit, what is used, and the stats of file caches.
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


def usable_cores() -> int:
    """Count the cores that this process may run on, and has the time to keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_core_quotas(PROCESS)])


def free_memory() -> int:
    """Return how many more bytes this process can get. Cached files make way for it."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _control_groups(PROCESS):
        for limit, used, caches in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # Another version's file, or the word "max".
                words = _words(group / "memory.stat")
                cached = sum(int(words[words.index(name) + 1]) for name in caches)
                free.append(int(*_words(group / limit)) - int(*_words(group / used)) + cached)
    return max(0, int(min(free)))


def require_memory(
    needed: float, job: str, advice: str, free: int | None = None, where: str = "this process"
) -> None:
    """Refuse a job that needs more bytes than are ``free``: by default, of the host's memory."""
    if free is None and needed < _SMALL:
        return
    if needed > (free := free_memory() if free is None else free):
        raise TooLargeError(
            f"{job} needs {_size(needed)} of memory, and {where} has {_size(free)} free. {advice}"
        )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _words(path: Path) -> list[str]:
    return path.read_text("ascii").split()


@cache
def _core_quotas(process: Path) -> list[int]:
    quotas = []
    for group in _control_groups(process):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in _words(group / name))
                quotas += [math.ceil(quota / period)] * (quota > 0)
    return quotas


def _control_groups(process: Path) -> list[Path]:
    """List the folders of Linux's groups that limit a process: its own, and those above them."""
    try:
        memberships, mounts = (
            os.fsdecode((process / name).read_bytes()).splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return []
    groups = []
    for fields in map(str.split, mounts):
        root, mounted, kind, options = *fields[3:5], fields[-3], fields[-1].split(",")
        for _, controllers, path in (line.split(":", 2) for line in memberships):
            names = set(controllers.split(",")) & {"cpu", "memory"} & set(options)
            if (kind == "cgroup" and names) or (kind == "cgroup2" and not controllers):
                # A container often sees only its own group, at the top of the mount.
                inner = Path(path).relative_to(root) if Path(path).is_relative_to(root) else Path()
                groups += [mounted / one for one in (inner, *inner.parents)]
    return groups
