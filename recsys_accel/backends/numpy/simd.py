"""Whole factor rows as values in Numba code.

``load`` gives a row as one value, on which ``+ - * /`` work as they do on arrays. LLVM keeps it in
the registers of whichever processor it compiles for, so a kernel reads like its mathematics and
still has no inner loop and no temporary array. The value is a list of equal pieces, because LLVM
makes slow code of a vector whose length is not a power of two.

The length of a vector is part of its type. A kernel gets it from a ``lanes`` argument, a tuple
with one entry for every ``LANES`` numbers, and so is compiled once for each width.

Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
"""Rows are padded to a multiple of this many numbers: one cache line of float32."""

ONE = (0,)
"""The ``lanes`` argument for a vector of ``LANES`` numbers."""

FLAGS = ("reassoc", "contract", "nsz")
"""The freedoms given to the compiler. The rest of fast maths would break tests for NaN."""

_INT32 = ir.IntType(32)


def lanes_of(width: int) -> tuple[int, ...]:
    """Return the ``lanes`` argument for rows of ``width`` numbers."""
    return (0,) * (width // LANES)


class Vector(types.Type):
    """The Numba type of ``count`` floats held in registers."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.piece = count & -count  # The largest power of two that divides it.
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        piece = ir.VectorType(element, vector.piece)
        super().__init__(manager, vector, ir.ArrayType(piece, vector.count // vector.piece))


def _pointers(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> list[Any]:
    """Point at the pieces of vector number ``args[1]`` of the contiguous array ``args[0]``."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.int64)
    start = builder.gep(data, [builder.mul(row, row.type(vector.count))])
    kind = context.get_value_type(vector).element.as_pointer()
    return [
        builder.bitcast(builder.gep(start, [_INT32(at)]), kind)
        for at in range(0, vector.count, vector.piece)
    ]


def _pieces(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> list[Any]:
    """Return a value's pieces in the precision of ``vector``. A scalar fills every lane."""
    target = context.get_value_type(vector)
    if isinstance(source, Vector):
        pieces = cgutils.unpack_tuple(builder, value)
        convert = (
            builder.fpext if source.dtype.bitwidth < vector.dtype.bitwidth else builder.fptrunc
        )
        return list(
            pieces if source == vector else (convert(one, target.element) for one in pieces)
        )
    scalar = context.cast(builder, value, source, vector.dtype)
    first = builder.insert_element(target.element(ir.Undefined), scalar, _INT32(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.piece)(None))] * len(
        target
    )


@intrinsic
def load(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Read vector number ``row`` of a contiguous array."""
    vector = Vector(array.dtype, LANES * len(lanes))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, signature, args, vector)
        return cgutils.pack_array(builder, [builder.load(one, align=4) for one in pointers])

    return vector(array, row, lanes), build


@intrinsic
def forget_loads(_: Any) -> Any:
    """Make later loads read memory again. The compiler would rather spill a row than reread it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)

    return types.void(), build


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Write vector number ``row`` of a contiguous array, in the array's precision."""
    vector = Vector(array.dtype, value.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pieces = _pieces(context, builder, args[2], value, vector)
        for piece, pointer in zip(
            pieces, _pointers(context, builder, signature, args, vector), strict=True
        ):
            builder.store(piece, pointer, align=4)

    return types.void(array, row, value), build


@intrinsic
def prefetch(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Start fetching vector number ``row`` of a float32 array into the cache."""
    vector = Vector(array.dtype, LANES * len(lanes))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(
            _pointers(context, builder, signature, args, vector)[0], cgutils.voidptr_t
        )
        for line in range(len(lanes)):
            address = builder.gep(start, [_INT32(64 * line)])
            builder.call(fetch, [address, _INT32(0), _INT32(3), _INT32(1)])  # Read, keep, data.

    return types.void(array, row, lanes), build


@intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    """Return a float32 vector of zeros."""
    vector = Vector(types.float32, LANES * len(lanes))
    return vector(lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pieces = cgutils.unpack_tuple(builder, args[0])
        while len(pieces) > 1:  # A tree, whose additions overlap.
            pieces = [*pieces[2:], builder.fadd(pieces[0], pieces[1], flags=FLAGS)]
        piece = pieces[0]
        element = piece.type.element
        name = f"llvm.vector.reduce.fadd.v{vector.piece}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(element, [element, piece.type])
        add_lanes = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add_lanes, [element(-0.0), piece], fastmath=FLAGS)

    return vector.dtype(vector), build


@intrinsic
def from_lane(_: Any, vector: Any, first: Any) -> Any:
    """Return a vector with zeros in the lanes before ``first``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        least, kept = _pieces(context, builder, args[1], first, vector)[0], []
        for at, piece in enumerate(cgutils.unpack_tuple(builder, args[0])):
            numbers = piece.type([float(at * vector.piece + lane) for lane in range(vector.piece)])
            kept.append(
                builder.select(builder.fcmp_ordered(">=", numbers, least), piece, piece.type(None))
            )
        return cgutils.pack_array(builder, kept)

    return vector(vector, first), build


@intrinsic
def reaching(_: Any, vector: Any, floor: Any) -> Any:
    """Return an integer whose bit ``n`` says that lane ``n`` of ``LANES`` is at least ``floor``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (piece,), (floors,) = (
            _pieces(context, builder, *one, vector)
            for one in zip(args, signature.args, strict=True)
        )
        bits = builder.bitcast(builder.fcmp_ordered(">=", piece, floors), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, floor), build


def _define(instruction: str, *operators: Callable[[Any, Any], Any]) -> None:
    """Give vectors an arithmetic operator. Scalars take the precision of the widest vector."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vectors = [side for side in (left, right) if isinstance(side, Vector)]
        result = max(vectors, key=lambda side: side.dtype.bitwidth)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = _pieces(context, builder, args[0], left, result)
            second = _pieces(context, builder, args[1], right, result)
            operate = partial(getattr(builder, instruction), flags=FLAGS)
            return cgutils.pack_array(builder, list(map(operate, first, second)))

        return result(left, right), build

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if Vector in (type(left), type(right)) else None

    for function in operators:
        overload(function)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
