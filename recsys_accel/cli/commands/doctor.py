"""``recsys-accel doctor``."""

import json
import platform
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel import __version__
from recsys_accel.backends import BACKENDS
from recsys_accel.cli.options import Json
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


def _check(backend: str, device: str) -> dict[str, Any]:
    """Fit and serve a tiny model: a library can import, and still fail at its first kernel."""
    try:
        model = ImplicitALS(epochs=1, backend=backend, device=device, progress=False)
        model.fit(sparse.csr_array(np.tri(4, 5))).recommend(k=1)
        works, detail = True, model.server_.backend.describe()
    except Exception as error:  # Drivers fail in ways of their own, and each is a finding here.
        works, detail = False, str(error)
    return {"backend": backend, "device": device, "works": works, "detail": detail}
