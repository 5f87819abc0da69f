"""Lets joblib run calls on a Dask cluster, and end with an error when the cluster fails.

joblib's own Dask backend waits for ever on a call whose workers die, and keeps all calls at home
when the cluster has one thread.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event, Thread
from typing import Any

from joblib import ParallelBackendBase

from recsys_accel.errors import ClusterError


class WatchfulBackend(ParallelBackendBase):  # type: ignore[misc]
    """Each worker gets the ``shared`` arguments once, however many calls take them."""

    supports_retrieve_callback = True

    def __init__(self, client: Any, shared: Sequence[Any], patience: float) -> None:
        super().__init__()
        self._patience, self._ended, self._is_deserted = patience, Event(), False
        self._client, self._running = client, set[Any]()
        # As results of tasks, which unlike scattered data outlive the workers that hold them.
        self._shared = {id(one): client.submit(_same, one, pure=False) for one in shared}

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(2, sum(self._client.nthreads().values()))

    def start_call(self) -> None:
        self._ended = Event()
        Thread(target=self._watch, args=(self._ended,), daemon=True).start()

    def stop_call(self) -> None:
        self._ended.set()

    def _watch(self, ended: Event) -> None:
        """Cancel the calls if no worker is left for too long. Dask would keep them for ever."""
        staffed = time.monotonic()
        with suppress(Exception):  # Without a scheduler, the calls fail by themselves.
            while not ended.wait(1):
                if self._client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > self._patience:
                    self._is_deserted = True
                    self._client.cancel(list(self._running))

    def submit(self, func: Any, callback: Callable[[Any], object] | None = None) -> Any:
        ((work, arguments, _),) = func.items
        sent = (self._shared.get(id(one)) or _Sealed(one) for one in arguments)
        future = self._client.submit(_call, work, *sent, pure=False)
        self._running.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> list[Any]:
        self._running.discard(out)
        try:
            return [out.result()]
        except Exception as error:  # The calls return their own errors, so this is the cluster's.
            if self._is_deserted:
                raise ClusterError(
                    f"The Dask cluster has had no worker for {self._patience:g} seconds."
                ) from None
            raise ClusterError(
                f"The Dask cluster failed a trial ({type(error).__name__}: {error}). Its scheduler "
                "may have stopped, or its workers run out of memory or lack this release."
            ) from None

    def abort_everything(self, ensure_ready: bool = True) -> None:
        while self._running:
            self._running.pop().release()


class _Sealed:
    """Keeps Dask from looking into an argument for tasks of its own."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _same(shared: Any) -> Any:
    return shared


def _call(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*(one.content if isinstance(one, _Sealed) else one for one in arguments))
