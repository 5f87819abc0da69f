"""Compiling Triton kernels and launching them through CuPy. Triton's own launcher needs PyTorch."""

from collections.abc import Iterator
from functools import cache
from threading import RLock
from typing import Any

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

WARP = 32
_ALIGNMENT = 16  # Without this promise for each array, every load would be of one number.
_TYPES = {"f4": "fp32", "f8": "fp64", "i4": "i32", "i8": "i64", "u4": "u32"}


class Launcher:
    """The kernels of one card.

    An argument is a contiguous array on the device, a number, or a named tuple of those. Python's
    integers and floats have 32 bits, and NumPy's their own width.
    """

    def __init__(self, cupy: Any, capability: int) -> None:
        self._cupy, self._target = cupy, GPUTarget("cuda", capability, WARP)
        self._loaded: dict[Any, tuple[Any, int]] = {}
        self.verdicts: dict[Any, str | None] = {}
        """What was wrong in each trial of a kernel, if anything."""
        self.trying = RLock()

    def describe(self) -> str:
        """Name the compiler."""
        return f"Triton {triton.__version__}"

    def __call__(
        self, kernel: Any, programs: int, *arguments: Any, warps: int, **constants: int
    ) -> None:
        """Start ``programs`` copies of a kernel on CuPy's current stream."""
        if programs:  # CuPy would make one of none.
            self.start(kernel, int(programs), _typed(arguments), warps, constants)

    def start(
        self, kernel: Any, programs: int, arguments: Any, warps: int, constants: dict[str, int]
    ) -> None:
        """Do so with arguments that have been checked. The first call of a kind compiles."""
        signature = _signature(arguments)
        key = (kernel.fn, signature, warps, *constants.items())
        if key not in self._loaded:
            self._loaded[key] = self._load(self.compile(kernel, signature, warps, constants))
        function, shared = self._loaded[key]
        # Triton appends two pointers, to scratch memory that none of our kernels uses.
        packed = (*(one for _, one in leaves(arguments)), np.uint64(0), np.uint64(0))
        function((programs,), (WARP * warps,), packed, shared_mem=shared)

    def compile(self, kernel: Any, signature: Any, warps: int, constants: dict[str, int]) -> Any:
        """Return Triton's compiled kernel, which it keeps on disk. This needs no card."""
        types = dict(
            zip(kernel.arg_names, (*signature, *["constexpr"] * len(constants)), strict=True)
        )
        aligned = {
            path: [["tt.divisibility", _ALIGNMENT]]
            for path, name in leaves(signature)
            if name.startswith("*")
        }
        options = {"num_warps": warps, "enable_fp_fusion": True}  # Its default varies by release.
        return triton.compile(ASTSource(kernel, types, constants, aligned), self._target, options)

    def _load(self, compiled: Any) -> tuple[Any, int]:
        about = compiled.metadata
        if about.global_scratch_size or about.profile_scratch_size:
            raise RuntimeError(f"{about.name} was compiled to need scratch memory.")
        module = self._cupy.RawModule(path=compiled.metadata_group[f"{about.name}.cubin"])
        function = module.get_function(about.name)
        function.max_dynamic_shared_size_bytes = about.shared  # Over 48 KB has to be asked for.
        return function, about.shared


@cache
def launcher_of(cupy: Any, card: int) -> Launcher:
    """Return the one launcher of a card."""
    properties = cupy.cuda.runtime.getDeviceProperties(card)
    return Launcher(cupy, 10 * properties["major"] + properties["minor"])


def leaves(tree: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Yield what nested tuples hold, in the order of a kernel's parameters, and where."""
    if isinstance(tree, tuple):
        for at, branch in enumerate(tree):
            yield from leaves(branch, (*path, at))
    else:
        yield path, tree


def map_leaves(function: Any, tree: Any) -> Any:
    """Apply a function to what nested tuples hold."""
    if not isinstance(tree, tuple):
        return function(tree)
    return getattr(tree, "_make", tuple)(map_leaves(function, branch) for branch in tree)


def type_name(argument: Any) -> str:
    """Return Triton's name for the type of an array or of one of NumPy's numbers."""
    name = _TYPES[argument.dtype.str[1:]]
    return name if isinstance(argument, np.generic) else f"*{name}"


def _signature(arguments: Any) -> Any:
    return map_leaves(type_name, arguments)


def _typed(arguments: Any) -> Any:
    def typed(one: Any) -> Any:
        if isinstance(one, np.generic):
            return one
        if isinstance(one, int | float):
            return np.int32(one) if isinstance(one, int) else np.float32(one)
        if isinstance(one, np.ndarray) or not one.flags.c_contiguous or one.data.ptr % _ALIGNMENT:
            raise ValueError("A kernel takes only contiguous, aligned arrays on the device.")
        return one

    return map_leaves(typed, arguments)
