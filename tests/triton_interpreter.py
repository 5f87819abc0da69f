"""The fused kernels' own source, run by Triton's interpreter on the CuPy stand-in's arrays.

Beyond what the interpreter does, every access must lie within the array that its pointer came
from, and products in TF32 lose their low bits. Programs run in turn, so this shows no race.

Import it before Triton. It replaces a few of the interpreter's private names.
"""

import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from recsys_accel.backends.cupy.launcher import Launch, Launcher, map_leaves, type_name, typed
from tests import cupy_stand_in

_builder = interpreter.InterpreterBuilder


class Interpreter(Launcher):
    moved = 0
    """The bytes that all kernels have loaded, stored or added to."""

    def __init__(self) -> None:
        super().__init__(cupy_stand_in.cupy, 90)

    choose = range
    """From the number of a launch's programs to those that are run."""

    def start(self, launch: Launch) -> None:
        kernel, programs, arguments, _, _, constants = launch
        tensors, function = map_leaves(_as_tensor, arguments), kernel.rewrite()
        interpreter.interpreter_builder.set_grid_dim(programs, 1, 1)
        with np.errstate(all="ignore"):
            for program in self.choose(programs):
                interpreter.interpreter_builder.set_grid_idx(program, 0, 0)
                function(*tensors, **{name: tl.constexpr(one) for name, one in constants.items()})


INTERPRETER = Interpreter()


def _as_tensor(argument):
    argument = typed(argument)
    kind = tl.str_to_ty(type_name(argument), None)
    if isinstance(argument, np.generic):
        return tl.tensor(interpreter.TensorHandle(np.array([argument]), kind), kind)
    first = argument.data.ptr
    handle = interpreter.TensorHandle(np.array([first], np.uint64), kind)
    handle.set_attr("array", (first, first + argument.numbers.nbytes))
    return tl.tensor(handle, kind)


def _keeping_the_array(operation):
    def carry(self, handle, *arguments):
        result = operation(self, handle, *arguments)
        if "array" in handle.attr:
            result.set_attr("array", handle.attr["array"])
        return result

    return carry


def _checked(access, pointers_at, mask_at):
    def check(self, *arguments):
        pointers, mask = arguments[pointers_at], arguments[mask_at]
        mask.data = mask.data.astype(bool)  # The interpreter spreads a scalar one as integers.
        used = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
        (first, stop), size = (
            pointers.attr["array"],
            pointers.get_element_ty().primitive_bitwidth // 8,
        )
        if used.size and not first <= int(used.min()) <= int(used.max()) <= stop - size:
            raise IndexError("A kernel's access is out of bounds.")
        Interpreter.moved += used.size * size
        return access(self, *arguments)

    return check


def _typed_range(*bounds):
    """Count as compiled code does, in the type of the bounds. The interpreter gives plain ints."""
    kinds = [one.dtype for one in bounds if isinstance(one, tl.tensor)]
    if not kinds:
        return range(*bounds)
    kind = np.int64 if tl.int64 in kinds else np.int32
    return (_as_tensor(kind(number)) for number in range(*bounds))


def _with_typed_range(self, rewrite=interpreter.InterpretedFunction.rewrite):
    function = rewrite(self)
    function.__globals__["range"] = _typed_range
    return function


def _cut_to_tf32(dot):
    def cut(self, left, right, sums, precision, *others):
        assert precision.name == "TF32"
        left, right = (
            interpreter.TensorHandle(
                (one.data.view(np.int32) & ~0x1FFF).view(np.float32), one.dtype
            )
            for one in (left, right)
        )
        return dot(self, left, right, sums, precision, *others)

    return cut


for _name in ("create_addptr", "create_broadcast", "create_expand_dims"):
    setattr(_builder, _name, _keeping_the_array(getattr(_builder, _name)))
_splat = _keeping_the_array(
    lambda self, handle, kind, splat=_builder.create_splat: splat(self, kind, handle)
)
_builder.create_splat = lambda self, kind, handle: _splat(self, handle, kind)
_builder.create_masked_load = _checked(_builder.create_masked_load, 0, 1)
_builder.create_masked_store = _checked(_builder.create_masked_store, 0, 2)
_builder.create_atomic_rmw = _checked(_builder.create_atomic_rmw, 1, 3)
interpreter.InterpretedFunction.rewrite = _with_typed_range
_builder.create_dot = _cut_to_tf32(_builder.create_dot)

# The interpreter would patch the language again at each call of a function, in most of its time.
for _function in (_as_tensor, tl.sum.fn):
    interpreter._patch_lang(_function)
interpreter._patch_lang = lambda _: None
# Triton 3.6 converts by `int(array)`, which NumPy 2.4 refuses.
tl.tensor.__index__ = lambda self: self.handle.data.item()
