"""The key of a Dask cluster. Without one, whoever could reach it could run code on it."""

import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from recsys_accel.errors import ClusterError
from recsys_accel.extras import require

_RENEW = "Delete it, start the cluster again, and copy the new one to the other hosts."


def key_file() -> Path:
    """Return where this user's key and its certificate are kept."""
    return Path(
        os.environ.get("RECSYS_ACCEL_CLUSTER_KEY", "~/.recsys-accel/cluster.pem")
    ).expanduser()


def make_key() -> None:
    """Write a new key that only this user may read, unless there is one."""
    if (path := key_file()).exists():
        return
    require("cryptography", "A cluster", "cluster")
    made = require("distributed", "A cluster", "cluster").Security.temporary()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="ascii", dir=path.parent) as draft:
        draft.write(made.tls_client_key + made.tls_client_cert)
        draft.flush()
        with suppress(FileExistsError):  # Another cluster was quicker, and may be using its own.
            os.link(draft.name, path)


def security() -> Any:
    """Return Dask's settings for TLS, under which both ends must prove that they have the key."""
    require("distributed", "A cluster", "cluster")
    x509 = require("cryptography.x509", "A cluster", "cluster")
    from recsys_accel.evaluation.cluster_tls import ClusterSecurity

    if not (path := key_file()).is_file():
        raise ClusterError(
            f"There is no key at {path}. Copy that file from the host that started the cluster, "
            "or name it in RECSYS_ACCEL_CLUSTER_KEY."
        )
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise ClusterError(f"Other users can open the cluster's key. Run: chmod 600 {path}")
    try:
        expiry = x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc
    except ValueError:
        raise ClusterError(f"{path} is not a cluster's key. {_RENEW}") from None
    if expiry < datetime.now(UTC):
        raise ClusterError(f"The cluster's key, {path}, expired on {expiry:%Y-%m-%d}. {_RENEW}")
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{part}": str(path) for role in roles for part in ("key", "cert")}
    return ClusterSecurity(require_encryption=True, tls_ca_file=str(path), **files)  # type: ignore[no-untyped-call]
