"""A team of processes on JAX's distributed runtime."""

import os
import socket
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from recsys_accel.backends.jax.shapes import pad, round_up
from recsys_accel.backends.spans import spans
from recsys_accel.backends.team import Team
from recsys_accel.errors import SettingError

_PIECE = 1 << 22  # Entries in one message.
_EACH = PartitionSpec("members")


def join(coordinator: str, address: str, size: int, number: int, timeout: int) -> None:
    """Meet the other processes. This one listens only at ``address``, and 0 at ``coordinator``."""
    meeting, _, port = coordinator.rpartition(":")
    host, meeting = _claim(address, 0, "--address"), meeting.strip("[]")
    if number == 0:
        _claim(meeting, int(port), "--coordinator")
    os.environ["NCCL_SOCKET_IFNAME"] = f"={_interface_of(host)}"
    os.environ["NCCL_RAS_ENABLE"] = "0"  # Another listener, for diagnostics.
    os.environ["no_grpc_proxy"] = meeting  # noqa: SIM112
    jax.config.update("jax_check_proxy_envs", False)  # It would warn of that very variable.
    jax.distributed.initialize(
        coordinator,
        size,
        number,
        cluster_detection_method="deactivate",  # It would ask cloud services who we are.
        initialization_timeout=timeout,
        heartbeat_timeout_seconds=timeout,
        shutdown_timeout_seconds=timeout,
        coordinator_bind_address=coordinator,
    )
    # Gloo listens wherever the machine's name leads, and JAX has no public setting for that.
    from jax._src import distributed, xla_bridge
    from jaxlib import _jax

    collectives = _jax.make_gloo_tcp_collectives(distributed.global_state.client, host)
    xla_bridge.register_backend_factory(
        "cpu", partial(xla_bridge.make_cpu_client, collectives), fail_quietly=False
    )


def _claim(name: str, port: int, option: str) -> str:
    """Return the address of a name, if this process could listen there."""
    try:
        family, *_, place = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(place, family=family).close()
    except (OSError, UnicodeError) as error:
        raise SettingError(
            f"Cannot listen on {name!r}{f', port {port}' * bool(port)} ({error}). {option} takes "
            f"an address of this machine, {'with a free port' if port else 'without a port'}."
        ) from None
    return str(place[0])


def _interface_of(host: str) -> str:
    import psutil

    for name, addresses in psutil.net_if_addrs().items():
        if any(one.address == host for one in addresses):
            return str(name)
    raise SettingError(f"{host} is not an address of this machine. Give its own with --address.")


class Hosts(Team):
    """Talks through the first device of each process."""

    def __init__(self, devices: Sequence[Any]) -> None:
        firsts = {device.process_index: device for device in reversed(devices)}
        self._mesh = Mesh(np.array([firsts[at] for at in sorted(firsts)]), ("members",))
        self.size, self.number = len(firsts), jax.process_index()

    def total(self, own: Any) -> Any:
        flat = np.ravel(own)
        result = np.empty_like(flat)
        for some in spans(len(flat), _PIECE):
            count = some.stop - some.start
            result[some] = self._send(None, flat[some], round_up(count, 2))[:count]
        return result.reshape(np.shape(own))[()]

    def pass_on(
        self, routes: Sequence[tuple[int, int]], own: NDArray[Any]
    ) -> Iterator[NDArray[Any]]:
        lengths = self.total(len(own) * (np.arange(self.size) == self.number))
        senders = {to: sender for sender, to in routes}
        longest = max(lengths[sender] for sender in senders.values())
        arriving = lengths[senders[self.number]] if self.number in senders else 0
        leaving = own if self.number in senders.values() else own[:0]
        piece = min(round_up(longest, 2), _PIECE // 16)
        for first in range(0, longest, piece):
            raw = np.ascontiguousarray(leaving[first : first + piece]).view(np.uint8)
            arrived = self._send(tuple(routes), raw, piece * own.itemsize)
            yield arrived.view(own.dtype)[: max(0, arriving - first)]

    def _send(self, routes: Any, own: NDArray[Any], length: int) -> NDArray[Any]:
        with jax.enable_x64(True):
            joined = jax.make_array_from_process_local_data(
                NamedSharding(self._mesh, _EACH), pad(own, length)
            )
            return np.array(_collective(self._mesh, routes)(joined).addressable_data(0))


@cache
def _collective(mesh: Mesh, routes: Any) -> Any:
    """Return the program that sends along routes or, without any, adds up."""
    move: Any = jax.lax.psum if routes is None else partial(jax.lax.ppermute, perm=routes)
    return jax.jit(
        jax.shard_map(lambda own: move(own, "members"), mesh=mesh, in_specs=_EACH, out_specs=_EACH)
    )
