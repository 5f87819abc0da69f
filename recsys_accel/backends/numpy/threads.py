"""Running serial kernels side by side.

Numba's own ``parallel=True`` can abort after a fork or under concurrent callers, and hears no
Ctrl-C. Short tasks on threads that live for one call have none of these faults.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_tasks(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Return ``work(task)`` for each task, in order.

    The calling thread takes tasks too, and so notices an interrupt within one task's time.
    """
    helpers = min(threads, len(tasks)) - 1
    if helpers < 1:
        return [work(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = list(enumerate(tasks))[::-1]

    def drain() -> None:
        while True:
            try:
                number, task = waiting.pop()
            except IndexError:
                return
            results[number] = work(task)

    with ThreadPoolExecutor(helpers) as pool:
        try:
            running = [pool.submit(drain) for _ in range(helpers)]
            drain()
        finally:
            waiting.clear()
    for helper in running:
        helper.result()
    return results


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs that. The limit is the whole process's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit = contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


_libraries = cache(ThreadpoolController)
serial_blas = _SerialBlas()
