"""``recsys-accel doctor``."""

import json
import platform
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel import __version__
from recsys_accel.backends import BACKENDS, Backend
from recsys_accel.cli.options import Json
from recsys_accel.errors import KernelWarning
from recsys_accel.kernels.fused import fused_kernels
from recsys_accel.models import ImplicitALS
from recsys_accel.tables import format_table


def doctor(as_json: Json = False) -> None:
    """Say which backends work here, on which device, and how to install the rest."""
    checks = [_check(name, device) for name, devices in BACKENDS.items() for device in devices]
    if as_json:
        print(json.dumps(checks, indent=2))
        return
    print(
        f"recsys-accel {__version__}, Python {platform.python_version()}, {platform.platform()}\n"
    )
    print(
        format_table(
            {
                "backend": [check["backend"] for check in checks],
                "device": [check["device"] for check in checks],
                "status": [
                    f"works: {check['detail']}" if check["works"] else "missing" for check in checks
                ],
            }
        )
    )
    for check in checks:
        if not check["works"]:
            print(f"\n{check['detail']}")
        if kernels := check.get("fused_kernels"):
            print(
                "\n"
                + format_table({"fused kernel": list(kernels), "status": list(kernels.values())})
            )


def _check(backend: str, device: str) -> dict[str, Any]:
    """Fit and serve a tiny model: a library can import, and still fail at its first kernel."""
    check: dict[str, Any] = {"backend": backend, "device": device}
    try:
        with warnings.catch_warnings(action="ignore", category=KernelWarning):  # They are listed.
            model = ImplicitALS(epochs=1, backend=backend, device=device, progress=False)
            model.fit(sparse.csr_array(np.tri(4, 5))).recommend(k=1)
            opened = model.server_.backend
            return check | {"works": True, "detail": opened.describe()} | _fused_kernels(opened)
    except Exception as error:  # Drivers fail in ways of their own, and each is a finding here.
        return check | {"works": False, "detail": str(error)}


def _fused_kernels(backend: Backend) -> dict[str, Any]:
    if "triton" not in backend.versions:
        return {}
    statuses = {one.title: one.fault(backend, one.usual) or "works" for one in fused_kernels()}
    return {"fused_kernels": statuses}
