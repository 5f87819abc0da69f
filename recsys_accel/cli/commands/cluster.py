"""``recsys-accel cluster``."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress
from typing import Annotated, Any

from typer import Option

from recsys_accel.checks import check_integer
from recsys_accel.cli.output import say
from recsys_accel.errors import ClusterError, SettingError
from recsys_accel.evaluation.cluster_key import make_key, security
from recsys_accel.extras import require
from recsys_accel.machine import usable_cores


def cluster(
    join: Annotated[
        str | None, Option(metavar="ADDRESS", help="Add this host to the cluster there.")
    ] = None,
    address: Annotated[
        str, Option(help="This host's own, the only one on which it listens.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="Of the scheduler; 0 takes a free one.")] = 8786,
    jobs: Annotated[
        int | None, Option(help="Trials at a time on this host. [default: one for each core]")
    ] = None,
) -> None:
    """Run a Dask cluster for evaluate and tune, until Ctrl-C. It prints the address for --cluster.

    Only those who have its key, ~/.recsys-accel/cluster.pem, can use or join it. The first start
    makes the key; copy it to the other hosts.
    """
    check_integer("--port", port, 0, 2**16 - 1)
    check_integer("--jobs", jobs := usable_cores() if jobs is None else jobs, most=4096)
    if join is None:
        make_key()
    elif not join.startswith("tls://"):
        raise SettingError(
            f"--join takes the address that the cluster printed: tls://HOST:PORT, not {join}."
        )
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_serve(join, address, port, jobs))


async def _serve(scheduler: str | None, address: str, port: int, jobs: int) -> None:
    dask, config = (
        require(name, "A cluster", "cluster") for name in ("distributed", "dask.config")
    )
    logging.getLogger("distributed").setLevel("WARNING")
    no_pages = {f"distributed.{role}.http.routes": () for role in ("scheduler", "worker")}
    quiet: dict[str, Any] = {
        "host": address,
        "dashboard": False,
        "dashboard_address": f"{address}:0",
    }
    quiet |= {"protocol": "tls", "security": security()}
    async with AsyncExitStack() as stack:
        stack.enter_context(config.set(no_pages))
        try:
            if scheduler is None:
                started = await stack.enter_async_context(dask.Scheduler(port=port, **quiet))
                scheduler = started.address
            # A nanny starts the worker again if a trial kills it.
            nanny = dask.Nanny(
                scheduler, nthreads=jobs, memory_limit=0, death_timeout=60, silence_logs=30, **quiet
            )
            await stack.enter_async_context(nanny)
        except (OSError, RuntimeError, ValueError) as error:
            raise ClusterError(f"Cannot start on {address}: {error.__cause__ or error}") from None
        say(f"Running {jobs} at a time for the cluster at this address. Ctrl-C stops it.")
        print(scheduler, flush=True)
        stop: Any = asyncio.current_task()
        with suppress(NotImplementedError):  # Windows has no such signal.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.cancel)
        await nanny.finished()
