"""Running serial kernels side by side.

Numba's own ``parallel=True`` can abort after a fork or under concurrent callers, and hears no
Ctrl-C. Short tasks on ordinary threads have none of these faults.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recsys_accel.backends.spans import spans
from recsys_accel.machine import usable_cores

_MOST_THREADS = 256
_BLOCK = 1 << 17
_PASS_THREADS = 8  # These take all that memory can give.
_PART = 1 << 18  # Entries of a plain pass. With fewer, threads would mostly wait for the GIL.
_alone: ContextVar[Event | None] = ContextVar("alone", default=None)
_most: ContextVar[int] = ContextVar("most", default=_MOST_THREADS + 1)


@contextmanager
def at_most(threads: int | None) -> Iterator[None]:
    """Hold work that has no setting of its own, such as sorting a log, to a model's threads."""
    token = _most.set(threads or _most.get())
    try:
        yield
    finally:
        _most.reset(token)


@contextmanager
def on_this_thread(stop: Event) -> Iterator[None]:
    """Run tasks in turn, with the same results, because the caller's peers use the other cores.

    Ctrl-C reaches only the main thread. Here, ``stop`` does its work.
    """
    token = _alone.set(stop)
    try:
        yield
    finally:
        _alone.reset(token)


def run_tasks[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> list[Result]:
    """Return ``work(task)`` for each task, in order.

    The calling thread takes tasks too, and so notices an interrupt within one task's time.
    """
    helpers = min(threads, len(tasks), _most.get()) - 1
    if (stop := _alone.get()) is not None and stop.is_set():
        raise CancelledError
    if helpers < 1 or stop is not None:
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

    running = []
    try:
        pool = _pool(os.getpid())
        running += [pool.submit(drain) for _ in range(helpers)]
        drain()
    finally:
        waiting.clear()
        wait(started := [helper for helper in running if not helper.cancel()])
    for helper in started:
        helper.result()
    return results


def map_blocks(work: Callable[[Any], Any], array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return ``work(array)`` for work on each entry alone, without a temporary of its length."""
    if len(array) <= _BLOCK:
        return np.asarray(work(array), dtype)
    result = np.empty(len(array), dtype)

    def fill(some: slice) -> None:
        result[some] = work(array[some])

    run_tasks(fill, spans(len(array), _BLOCK), usable_cores())
    return result


def in_parts[Result](
    work: Callable[[slice], Result], count: int, width: int = 1, threads: int = _PASS_THREADS
) -> list[Result]:
    """Return ``work(some)`` for each part of a pass over ``count`` rows of ``width`` entries."""
    if count * width <= _PART:
        return [work(slice(0, count))]
    return run_tasks(
        work, spans(count, _PART // width + 1), min(usable_cores(), threads, _PASS_THREADS)
    )


def copied(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return a copy of a vector. Most of its time goes to new pages, which threads get faster."""
    result = np.empty(len(array), dtype)
    in_parts(lambda some: np.copyto(result[some], array[some], "unsafe"), len(array))
    return result


def extent(array: NDArray[Any]) -> tuple[Any, Any]:
    """Return a vector's least and greatest entry: NaN if it has one, and zeros if it is empty."""
    if not len(array):
        return array.dtype.type(0), array.dtype.type(0)
    ends = np.array(in_parts(lambda some: (array[some].min(), array[some].max()), len(array)))
    return ends.min(), ends.max()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads, which start as they are needed. A fork inherits none."""
    return ThreadPoolExecutor(_MOST_THREADS, "recsys-accel")
