"""Compiling Triton kernels and launching them through CuPy. Triton's own launcher needs PyTorch."""

from collections.abc import Iterator
from functools import cache
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from recsys_accel.errors import BackendError

WARP = 32
_REGISTERS = 1 << 16  # Of one program.
_ALIGNMENT = 16  # Without this promise for each array, every load would be of one number.
_TYPES = {"f4": "fp32", "f8": "fp64", "i4": "i32", "i8": "i64", "u4": "u32"}
_SCRATCH = (np.uint64(0),) * 2  # Triton appends two pointers, which none of our kernels uses.


class Launch(NamedTuple):
    """One call of a kernel."""

    kernel: Any
    programs: int
    arguments: tuple[Any, ...]
    packed: list[Any]
    """The arguments as CUDA gets them."""
    warps: int
    constants: dict[str, int]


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
        packed = [typed(one) for one in leaves(arguments)]
        card = self._cupy.cuda.runtime.getDevice()
        if any(one.data.device_id != card for one in packed if not isinstance(one, np.generic)):
            raise BackendError("This model is on another GPU than CuPy's current one.")
        if programs:  # CuPy would make one of none.
            self.start(Launch(kernel, int(programs), arguments, packed, warps, constants))

    def start(self, launch: Launch) -> None:
        """Hand a launch to CUDA. The first of its kind is compiled."""
        kernel, programs, _, packed, warps, constants = launch
        key = (kernel.fn, warps, *constants.items(), *(one.dtype for one in packed))
        if key not in self._loaded:
            self._loaded[key] = self._load(self._compile(launch))
        function, shared = self._loaded[key]
        function((programs,), (WARP * warps,), (*packed, *_SCRATCH), shared_mem=shared)

    def _compile(self, launch: Launch) -> Any:
        """Return Triton's compiled kernel, which it keeps on disk. This needs no card."""
        kernel, _, arguments, _, warps, constants = launch
        signature = map_leaves(lambda one: type_name(typed(one)), arguments)
        types = zip(kernel.arg_names, (*signature, *["constexpr"] * len(constants)), strict=True)
        aligned = {path: [["tt.divisibility", _ALIGNMENT]] for path in _pointers(signature)}
        source = ASTSource(kernel, dict(types), constants, aligned)
        options = {
            "num_warps": warps,
            "enable_fp_fusion": True,  # Its default varies by release.
            # Without a limit, ptxas spills a few registers to fit one more program.
            "maxnreg": min(255, _REGISTERS // (WARP * warps)),
        }
        return triton.compile(source, self._target, options)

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


def leaves(tree: tuple[Any, ...]) -> list[Any]:
    """List what nested tuples hold, in the order of a kernel's parameters."""
    found = []
    for branch in tree:
        found += leaves(branch) if isinstance(branch, tuple) else [branch]
    return found


def map_leaves(function: Any, tree: Any) -> Any:
    """Apply a function to what nested tuples hold."""
    if not isinstance(tree, tuple):
        return function(tree)
    return getattr(tree, "_make", tuple)(map_leaves(function, branch) for branch in tree)


def type_name(argument: Any) -> str:
    """Return Triton's name for the type of an array or of one of NumPy's numbers."""
    name = _TYPES[argument.dtype.str[1:]]
    return name if isinstance(argument, np.generic) else f"*{name}"


def typed(argument: Any) -> Any:
    """Give a number its width, and refuse an array that a kernel would misread."""
    if isinstance(argument, np.generic):
        return argument
    if isinstance(argument, int | float):
        return np.int32(argument) if isinstance(argument, int) else np.float32(argument)
    is_on_device = not isinstance(argument, np.ndarray)
    if not (is_on_device and argument.flags.c_contiguous and argument.data.ptr % _ALIGNMENT == 0):
        raise ValueError("A kernel takes only contiguous, aligned arrays on the device.")
    return argument


def _pointers(signature: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    """Yield where nested tuples have the names of pointer types."""
    for at, branch in enumerate(signature):
        if isinstance(branch, tuple):
            yield from _pointers(branch, (*path, at))
        elif branch.startswith("*"):
            yield (*path, at)
