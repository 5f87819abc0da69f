"""TLS for Dask, in which a connection that breaks leaves the others alone.

With OpenSSL 3.6, Python 3.15.1 leaves a broken pipe in its thread's queue of OpenSSL errors. Every
other connection of that thread then raises it too, so one peer that left would stop a cluster.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from distributed import Security


def _forgetting_errors(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Python empties the queue when it raises this kind.
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _forgetting_errors(ssl.SSLSocket.do_handshake)
    read = _forgetting_errors(ssl.SSLSocket.read)
    send = _forgetting_errors(ssl.SSLSocket.send)


class ClusterSecurity(Security):
    """Dask's settings, with such sockets."""

    def get_connection_args(self, role: str) -> Any:
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> Any:
        return _with_our_sockets(super().get_listen_args(role))


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments
