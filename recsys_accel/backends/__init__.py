"""The array layer: NumPy, JAX and CuPy behind one small interface."""

from importlib import import_module

from recsys_accel.backends.device import PLAIN, Backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.checks import check_choice, check_integer
from recsys_accel.errors import BackendError, TooLargeError
from recsys_accel.extras import require

__all__ = ["BACKENDS", "PLAIN", "Backend", "get_backend", "get_mesh", "join_hosts"]

BACKENDS = {"numpy": ("cpu",), "jax": ("cpu", "gpu"), "cupy": ("gpu",)}
"""Each backend's devices."""

_INSTALL = {
    "cpu": 'In a clone of recsys-accel, run: pip install ".[jax]"',
    "gpu": "It needs an NVIDIA GPU and its driver. In a clone of recsys-accel, run: "
    'pip install ".[cuda13]" (or ".[cuda12]" for a driver older than 580)',
}


def get_backend(
    name: str = "auto",
    device: str | None = None,
    threads: int | None = None,
    *,
    differentiating: bool = False,
) -> Backend:
    """Open a backend, importing its library only now.

    ``"auto"`` is ``numpy``, the fastest on a CPU, unless ``device="gpu"``: then it is the first
    of ``cupy`` and ``jax`` that works. Without a ``device``, a backend uses its library's default.
    Only ``jax`` can be ``differentiating`` a function of the user's.
    """
    check_choice("backend", name, ["auto", *BACKENDS])
    check_choice("device", device, [None, "cpu", "gpu"])
    if threads is not None:
        check_integer("threads", threads, most=4096)
    if differentiating:
        check_choice("With a loss of your own, backend", name, ["auto", "jax"])
        name = "jax"
    if name == "auto":
        return _any_gpu(threads) if device == "gpu" else get_backend("numpy", device, threads)
    if device is not None and device not in BACKENDS[name]:
        raise BackendError(
            f"The {name} backend cannot run on a {device.upper()}; try backend='auto'."
        )
    try:
        opener = explaining_exhaustion(import_module(f"{__name__}.{name}").open_backend)
        backend: Backend = opener(device, threads and int(threads))
    except (ImportError, RuntimeError) as error:
        device = device or BACKENDS[name][0]
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        advice = "Reinstall Numba" if name == "numpy" else _INSTALL[device]
        raise BackendError(
            f"The {name} backend is not available on a {device.upper()} ({reason}). {advice}"
        ) from error
    return backend


def get_mesh(name: str, device: str | None, count: int | str, threads: int | None) -> Backend:
    """Open the backend that shares the rows of ALS among ``count`` devices, or ``"all"``."""
    check_choice("With several devices, backend", name, ["auto", "jax"])
    threads = get_backend("jax", device, threads).threads  # It says how to install JAX.
    mesh: Backend = import_module(f"{__name__}.jax").open_mesh(device, count, threads)
    return mesh


def join_hosts(
    device: str | None, coordinator: str, address: str, size: int, number: int, timeout: int
) -> Backend:
    """Open it on all devices of ``size`` processes, as the one with this ``number``."""
    check_choice("device", device, [None, "cpu", "gpu"])
    require("jax", "Training on several hosts", "jax")
    mesh: Backend = import_module(f"{__name__}.jax").open_hosts(
        device, coordinator, address, size, number, timeout
    )
    return mesh


def _any_gpu(threads: int | None) -> Backend:
    failures = []
    for name in ("cupy", "jax"):
        try:
            return get_backend(name, "gpu", threads)
        except (BackendError, TooLargeError) as error:
            failures.append(error)
    raise failures[0]
