"""Worker processes in which a job that raises, crashes or hangs loses only itself.

The standard library's pools cannot stop one job, and a crash there breaks or stalls the rest.
"""

import faulthandler
import math
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from unittest.mock import patch

from bench.race import Row


@dataclass(frozen=True)
class Job:
    """One result's work. Its ``case`` and ``name`` identify it."""

    case: str
    name: str
    work: Callable[[], Row]
    """It fails by raising."""
    seconds: float = 120
    """The time limit, which includes starting a process."""
    gigabytes: float = 4
    """Of the device's memory. A job that asks for more than there is runs alone."""
    group: str | None = None
    """Jobs of one group and environment may use a process in turn. Without one, it is fresh."""
    environment: Mapping[str, str] = field(default_factory=dict)


def run_jobs(
    jobs: Sequence[Job],
    report: Callable[[Job, Row], None],
    workers: int = 1,
    gigabytes: float = math.inf,
    deadline: float = math.inf,
) -> None:
    """Start jobs in order as they fit, and ``report`` each as it ends.

    At the ``deadline``, on the clock of ``time.monotonic``, the rest are dropped unreported.
    """
    waiting = list(jobs)
    pool: list[_Worker] = []
    try:
        while (waiting or pool) and time.monotonic() < deadline:
            busy = [worker.job for worker in pool if worker.busy]
            starting = _fitting(waiting, busy, workers, gigabytes)
            for job in starting:
                waiting.remove(job)
            _hand_out(starting, pool)
            if pool:
                until = min(deadline, *(worker.expires for worker in pool))
                wait([worker.connection for worker in pool], max(0, until - time.monotonic()))
            for worker in list(pool):
                if (row := worker.result()) is not None:
                    report(worker.job, row)
                    if row["status"] == "failed":  # A CUDA error can outlive the call that made it.
                        pool.remove(worker)
                        worker.stop()
    finally:
        for worker in pool:
            worker.kill()
        for worker in pool:
            worker.stop()


def _fitting(waiting: list[Job], busy: list[Job], workers: int, gigabytes: float) -> list[Job]:
    chosen = list(busy)
    for job in waiting:
        if len(chosen) == workers:
            break
        if not chosen or job.gigabytes + sum(one.gigabytes for one in chosen) <= gigabytes:
            chosen.append(job)
    return chosen[len(busy) :]


def _hand_out(jobs: list[Job], pool: list["_Worker"]) -> None:
    """Use idle workers where they suit. Stop the others first, because they hold GPU memory."""
    unplaced = []
    for job in jobs:
        if suitable := [worker for worker in pool if worker.can_take(job)]:
            suitable[0].take(job)
        else:
            unplaced.append(job)
    for worker in [worker for worker in pool if not worker.busy]:
        pool.remove(worker)
        worker.stop()
    for job in unplaced:
        pool.append(_Worker(job))


class _Worker:
    """A process that takes one job at a time."""

    def __init__(self, job: Job) -> None:
        context = get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        with patch.dict(os.environ, job.environment):  # Libraries read it as they are imported.
            self._process.start()
        theirs.close()
        self.take(job)

    def can_take(self, job: Job) -> bool:
        alike = (job.group, job.environment) == (self.job.group, self.job.environment)
        return alike and job.group is not None and not self.busy

    def take(self, job: Job) -> None:
        self.job, self.busy, self._started = job, True, time.monotonic()
        self.expires = self._started + job.seconds
        with suppress(ConnectionError):  # It has died, which `result` reports.
            self.connection.send(job)

    def result(self) -> Row | None:
        """Return the job's row if it has ended, in whichever way."""
        row: Row
        if self.connection.poll():
            try:
                row = {"status": "done"} | self.connection.recv()
            except (EOFError, OSError):
                self._process.join(5)
                row = _failure(f"The process {_ending(self._process.exitcode)}.")
        elif time.monotonic() >= self.expires:
            row = _failure(f"It was stopped at its limit of {self.job.seconds:g} s.")
        else:
            return None
        self.busy = False
        return row | {"wall_seconds": round(time.monotonic() - self._started, 2)}

    def kill(self) -> None:
        """Kill the process and all that it has started."""
        if os.name == "posix" and self._process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    def stop(self) -> None:
        """Kill it, and wait until it has let go of the device."""
        self.kill()
        self._process.join(10)
        self.connection.close()


def _failure(error: str) -> Row:
    return {"status": "failed", "error": error}


def _ending(code: int | None) -> str:
    if code is not None and code < 0:
        return f"crashed: {signal.strsignal(-code)}"
    return f"exited with status {code}"


def _serve(connection: Connection) -> None:
    if os.name == "posix":
        os.setsid()  # What a job starts is then in this process's group.
        threading.Thread(target=_die_with_parent, daemon=True).start()
    errors = os.dup(2)  # pytest redirects the original.
    faulthandler.enable(errors)
    with suppress(EOFError):
        while True:
            job = connection.recv()
            try:
                row = job.work()
            except Exception as error:
                row = _failure(f"{type(error).__name__}: {error}")
                row["traceback"] = traceback.format_exc()
            connection.send(row)


def _die_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)
