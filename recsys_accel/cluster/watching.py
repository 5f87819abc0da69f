"""Running a member of a team in a child process, so that any end of it is a clear one.

When a member is lost, JAX's runtime aborts the others' processes, or leaves them waiting at exit.
"""

import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recsys_accel.errors import ClusterError, RecsysError

_LOST = re.compile(
    r"Gloo |NCCL|heartbeat|[Cc]oordination|distributed service|UNAVAILABLE|DEADLINE_EXCEEDED"
)


def watched(work: Callable[[], None], advice: str) -> None:
    """Run ``work``, which must pickle, and raise what it raises. ``advice`` follows a loss."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "runtime.log")).touch()
        (child := context.Process(target=_run, args=(work, sender, log))).start()
        sender.close()
        try:
            outcome = receiver.recv()
            child.join(10 if outcome is None else 1)  # The others may still need its last message.
        except EOFError:
            child.join()
            outcome = log.read_text("utf-8", "replace")
            if child.exitcode == -getattr(signal, "SIGKILL", 9):
                raise ClusterError(
                    f"This process was killed, as happens when memory runs out. {advice}"
                ) from None
        finally:
            child.kill()
            child.join()
    if isinstance(outcome, Exception):
        raise outcome
    if outcome is not None:
        causes = [line.strip() for line in outcome.splitlines() if _LOST.search(line)]
        if not causes:
            raise ClusterError(f"This process failed (status {child.exitcode}): {outcome[-2000:]}")
        raise ClusterError(
            "Another process of the job was lost, or did not join in time. "
            f"{advice} JAX reports: {causes[0][:300]}"
        )


def _run(work: Callable[[], None], sender: Any, log: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers it.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    with log.open("ab") as file:  # What the runtime itself prints.
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        work()
    except (RecsysError, OSError, MemoryError) as error:
        sender.send(error)
    except Exception:
        sender.send(traceback.format_exc())
    else:
        sender.send(None)


def _end_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
