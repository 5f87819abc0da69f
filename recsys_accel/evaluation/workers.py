"""Where trials run: on threads here, or wherever joblib sends them, such as a Dask cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from recsys_accel.backends.threads import on_this_thread
from recsys_accel.errors import ClusterError
from recsys_accel.evaluation.cluster_key import security
from recsys_accel.extras import require
from recsys_accel.machine import usable_cores
from recsys_accel.models import Recommender

_PATIENCE = 30  # Seconds, for a scheduler to answer and for a worker to come.


@dataclass(frozen=True)
class Workers:
    """Runs calls side by side, with the results that they would have in turn."""

    jobs: int
    are_remote: bool = False

    def fixed[Model: Recommender](self, model: Model) -> Model:
        """Return a model to send. Where threads decide the result, it has this machine's."""
        if not self.are_remote:
            return model
        threads = (model.threads or usable_cores()) if model._depends_on_threads else model.threads
        return replace(model, threads=threads, progress=False)

    def map(self, work: Callable[..., Any], tasks: Iterable[Sequence[Any]]) -> Iterator[Any]:
        """Yield ``work(*task)`` for each task, in order."""
        from joblib import Parallel, delayed

        turn = _Turn(self.jobs > 1)
        parallel = Parallel(self.jobs, batch_size=1, return_as="generator")
        try:
            yield from parallel(delayed(turn.take)(work, *task) for task in tasks)
        finally:
            turn.stop.set()


class _Turn:
    """Keeps a call on its own thread while its peers use the other cores."""

    def __init__(self, has_peers: bool) -> None:
        self._has_peers, self.stop = has_peers, Event()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Turn, (self._has_peers,)

    def take(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with self._alone():
            return work(*arguments)

    def _alone(self) -> AbstractContextManager[None]:
        has_peers = self._has_peers
        if (dask := sys.modules.get("distributed")) and hasattr(dask.worker.thread_state, "key"):
            has_peers = dask.get_worker().state.nthreads > 1
        return on_this_thread(self.stop) if has_peers else nullcontext()


@contextmanager
def workers_at(cluster: Any, jobs: int, shared: Sequence[Any]) -> Iterator[Workers]:
    """Connect to any ``cluster``, and send its workers what the calls share, once."""
    from joblib import effective_n_jobs, parallel_config
    from joblib.parallel import get_active_backend

    if cluster is None:
        backend, _ = get_active_backend(prefer="threads")
        if backend.supports_return_generator and not getattr(backend, "supports_sharedmem", False):
            yield Workers(effective_n_jobs(None), are_remote=True)
        else:
            with parallel_config("threading"):
                yield Workers(jobs)
        return
    dask = require("distributed", "A cluster", "cluster")
    from recsys_accel.evaluation.dask_backend import WatchfulBackend

    with ExitStack() as stack:
        try:
            if not isinstance(cluster, dask.Client):
                # Dask's own configuration of TLS, if there is one, is for another kind of cluster.
                is_ours = str(cluster).startswith("tls://") and not dask.Security().tls_ca_file
                client = dask.Client(
                    cluster, timeout=_PATIENCE, security=security() if is_ours else None
                )
                cluster = stack.enter_context(client)
            cluster.wait_for_workers(1, _PATIENCE)
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"Cannot use the Dask cluster {cluster!r}: {error}. "
                "Start one with `recsys-accel cluster`, and use its printed address and its key."
            ) from None
        stack.enter_context(parallel_config(WatchfulBackend(cluster, shared, _PATIENCE)))
        yield Workers(-1, are_remote=True)
