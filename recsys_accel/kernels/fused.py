"""Versions in Triton, which are used on a card only once they have matched their array version."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import PLAIN, Backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.errors import warn_of_kernel
from recsys_accel.kernels.kernel import Kernel

_ADVICE = "Its slower array version runs. If CUDA fails from here on, set RECSYS_ACCEL_FUSED=0."

Variant = tuple[int, ...]
"""All that decides which machine code a kernel runs, such as a table's width."""


class Fused(Kernel):
    """A version whose every variant has a trial at its first use on a card."""

    backend: Any
    """A ``CupyBackend`` with a launcher."""
    title: ClassVar[str]
    tolerance: ClassVar[float] = 1e-4
    """Of a trial's results, as a share of the largest."""
    usual: ClassVar[Variant] = ()
    """The variant of a default model."""

    @classmethod
    def variant(cls, backend: Backend, /, *arguments: Any) -> Variant | None:
        """Return the variant for the kernel's arguments, or ``None`` if this version has none."""
        return ()

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        """Run the kernel on a small problem, in whichever version a backend has."""
        raise NotImplementedError

    @classmethod
    def suits(cls, backend: Any, /, *arguments: Any) -> bool:
        variant = cls.variant(backend, *arguments)
        return variant is not None and cls.fault(backend, variant) is None

    @classmethod
    def fault(cls, backend: Any, variant: Variant) -> str | None:
        """Say why a variant cannot be used on the backend's card. The first time, also warn."""
        verdicts, key = backend.launch.verdicts, (cls, variant)
        with backend.launch.trying:
            if key not in verdicts:
                verdicts[key] = None  # The trial itself has to get this version.
                try:
                    verdicts[key] = fault = cls._compare(backend, variant)
                except BaseException:  # An interrupt, or a full card, says nothing of the kernel.
                    del verdicts[key]
                    raise
                if fault is not None:
                    warn_of_kernel(fault)
            return verdicts[key]  # type: ignore[no-any-return]

    @classmethod
    def _compare(cls, backend: Backend, variant: Variant) -> str | None:
        expected = cls.trial(PLAIN, variant)
        verdict = f"The fused kernel for {cls.title} {{}}. {_ADVICE}"
        try:
            results = explaining_exhaustion(cls.trial)(backend, variant)
        except MemoryError:
            raise
        except Exception as error:  # Compilers and drivers fail in ways of their own.
            reason = str(error).strip().rpartition("\n")[2].rstrip(".")
            return verdict.format(f"cannot run on this GPU ({type(error).__name__}: {reason})")
        for found, right in zip(results, expected, strict=True):
            largest = np.abs(right[np.isfinite(right)]).max() * (right.dtype.kind == "f")
            if not np.allclose(found, right, rtol=0, atol=cls.tolerance * largest):
                return verdict.format("gives other results on this GPU than it should")
        return None


def fused_kernels() -> list[type[Fused]]:
    """Import all of them."""
    package = import_module(str(__package__))
    for folder in pkgutil.iter_modules(package.__path__, f"{__package__}."):
        if folder.ispkg and find_spec(f"{folder.name}.triton"):
            import_module(f"{folder.name}.triton")
    return sorted(Fused.__subclasses__(), key=lambda kernel: kernel.title)


def tile_shape(width: int, warps: int, floats_a_thread: int) -> tuple[int, int, int]:
    """Return the rows and columns of a tile of a table, which are powers of two, and its warps.

    A row that is too wide for this many warps gets more.
    """
    columns, floats_a_warp = 1 << (width - 1).bit_length(), 32 * floats_a_thread
    warps = max(warps, columns // floats_a_warp)
    return warps * floats_a_warp // columns, columns, warps
