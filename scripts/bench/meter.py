"""Counting what the ``cupy`` backend asks of a GPU, on the tests' stand-in for CuPy.

A fused kernel's bytes are those that it loads and stores in Triton's interpreter, in an even
sample of its programs. Other programs, and EASE's large products, are not run, so the models that
come out mean nothing.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from tests.triton_interpreter import Interpreter  # isort: skip - It must come before Triton.

import numpy as np

from recsys_accel.backends.cupy.launcher import Launch, leaves
from tests import cupy_stand_in

_VIEWS = {"__getitem__", "ascontiguousarray", "astype", "diagonal", "reshape", "swapaxes", "view"}
# Calls that take other than one launch, and those that wait for the device, by CuPy's source.
# One call of cuBLAS, cuSOLVER, cuSPARSE, CUB or Thrust counts as one launch.
_LAUNCHES = {
    "empty": 0,
    "upload": 0,
    "download": 0,
    "csr_matrix": 0,
    "add.at": 2,
    "argsort": 2,
    "cumsum": 3,
    "eye": 2,
    "pad": 3,
    "searchsorted": 2,
    "solve_triangular": 2,
    "spmm": 2,
    "sum_duplicates": 2,
    "cholesky": 4,
}
_WAITS = {"download", "argsort", "cholesky", "csr_matrix", "sum_duplicates"}
_SKIPPED = 10**10  # Multiplications in a product.


class Meter(Interpreter):
    """A launcher that counts, and that hears of all that the stand-in does."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Be the GPU of ``backend="cupy"``, on which every kernel has passed its trial."""
        with (
            mock.patch("recsys_accel.backends.cupy.import_module", cupy_stand_in.MODULES.get),
            mock.patch("recsys_accel.backends.cupy._launcher", return_value=self),
            mock.patch("recsys_accel.kernels.fused.Fused.fault", return_value=None),
            mock.patch.object(cupy_stand_in, "perform", self._perform),
            mock.patch.object(cupy_stand_in.DeviceArray, "__del__", self._freeing(), create=True),
        ):
            yield

    def reset(self, sampled: int = 0) -> None:
        """Start counting. Each launch will run this many of its programs."""
        self.counts: Counter[str] = Counter()
        self.largest, self.device_seconds, self.sampled = 0, 0.0, sampled
        self._started = time.perf_counter()

    def read(self) -> dict[str, float]:
        """Return the counts since then, and the seconds that the host spent."""
        host_seconds = time.perf_counter() - self._started - self.device_seconds
        return {**self.counts, "largest": self.largest, "host_seconds": host_seconds}

    def choose(self, programs: int) -> list[int]:  # type: ignore[override]
        """Take the middle one of each of some equal shares."""
        shares = min(programs, self.sampled)
        return [(2 * share + 1) * programs // (2 * shares) for share in range(shares)]

    def start(self, launch: Launch) -> None:
        programs, before = launch.programs, Interpreter.moved
        with self._on_the_device():
            super().start(launch)
        self.counts["launches"] += 1
        self.counts["bytes"] += (
            (Interpreter.moved - before) * programs // max(1, len(self.choose(programs)))
        )

    def _perform(self, name: str, function: Any, *arguments: Any, **options: Any) -> Any:
        with self._on_the_device():
            result = _cheaply(name, function, *arguments, **options)
            flat = [tuple(one) if isinstance(one, list) else one for one in arguments]
            inputs = [one for one in leaves(tuple(flat)) if isinstance(one, np.ndarray)]
            if name in _VIEWS and np.may_share_memory(result, inputs[0]):
                return result
            size = getattr(result, "nbytes", 0)
            self.largest = max(self.largest, size * (name != "download"))
            self.counts["launches"] += (
                len(inputs) if name in ("concatenate", "stack") else _LAUNCHES.get(name, 1)
            )
            self.counts["waits"] += name in _WAITS
            if name in ("upload", "download"):
                self.counts.update({f"{name}s": 1, f"{name}ed": inputs[0].nbytes})
            elif name != "empty":
                self.counts["bytes"] += size + sum(one.nbytes for one in inputs)
            return result

    def _freeing(self) -> Callable[[Any], None]:
        """Keep the time that the system takes to get an array's memory back off the host's bill."""

        def free(array: Any) -> None:
            with self._on_the_device():
                del array.numbers

        return free

    @contextmanager
    def _on_the_device(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.device_seconds += time.perf_counter() - started


def _cheaply(name: str, function: Any, *arguments: Any, **options: Any) -> Any:
    if name == "empty":  # Lists that no kernel wrote must still name items.
        return np.zeros(*arguments, **options)
    if name == "syrk":
        return arguments[2]
    if name == "matmul" and arguments[0].size * math.prod(arguments[1].shape[1:]) > _SKIPPED:
        return np.zeros((len(arguments[0]), arguments[1].shape[1]), arguments[0].dtype)
    return function(*arguments, **options)
