"""Short vectors that live in registers, for loops that the compiler would leave scalar.

LLVM maps them onto whatever vector instructions the machine has. They take ``+ - * / & <<`` and
comparisons, with each other or with a number, which stands for a vector of copies.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from skensemble._runtime.intrinsics import address

_I32 = ir.IntType(32)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return zeros that start a cache line, so that no vector of them straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 63, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.size = dtype, size
        super().__init__(f"Vector({dtype}, {size})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.size))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, kind: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = ir.Constant(context.get_value_type(kind), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, kind.dtype), _I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, kind.size), None))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, size: Any) -> Any:
    """Return ``array[index : index + size]`` of a contiguous array, for a constant `size`."""
    kind = Vector(array.dtype, size.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        pointer = builder.bitcast(address(context, builder, signature, args), vector.as_pointer())
        return builder.load(pointer, align=1, typ=vector)

    return kind(array, types.int64, size), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array of the same type."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)

    return types.void(array, types.int64, Vector(array.dtype, vector.size)), build


@intrinsic
def filled(_: Any, like: Any, number: Any) -> Any:
    """Return a vector like another, of copies of a number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[1], number, like)

    return like(like, number), build


@intrinsic
def count_lanes(_: Any, vector: Any) -> Any:
    return types.int64(vector), lambda context, *_: context.get_constant(types.int64, vector.size)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return ``vector[index]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.int64), build


@intrinsic
def with_lane(_: Any, vector: Any, index: Any, number: Any) -> Any:
    """Return a copy of a vector with one lane replaced."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return vector(vector, types.int64, vector.dtype), build


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Add up a power of two of floats, half to half."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rest = args[0]
        while half := rest.type.count // 2:
            masks = (ir.VectorType(_I32, half)([*range(k, k + half)]) for k in (0, half))
            rest = builder.fadd(*(builder.shuffle_vector(rest, rest, mask) for mask in masks))
        return builder.extract_element(rest, _I32(0))

    return vector.dtype(vector), build


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane. With plain numbers, choose without a branch to mispredict."""
    is_vector = isinstance(condition, Vector)
    kind = Vector(getattr(if_true, "dtype", if_true), condition.size) if is_vector else if_true

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_vector:
            values = zip(args[1:], signature.args[1:])
            return builder.select(
                args[0], *(_as_vector(context, builder, *v, kind) for v in values)
            )
        other = context.cast(builder, args[2], if_false, kind)
        chosen = builder.select(cgutils.as_bool_bit(builder, args[0]), args[1], other)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(condition, if_true, if_false), build


@intrinsic
def count_true(_: Any, condition: Any) -> Any:
    """Return in how many lanes a comparison holds."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(condition.size))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(condition), build


@intrinsic
def as_bits(_: Any, condition: Any) -> Any:
    """Return a word with a bit for each lane of a comparison, the first lowest."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(condition.size)), ir.IntType(64))

    return types.uint64(condition), build


def _define(symbol: Any, on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha()

    @type_callable(symbol)
    def result_type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if not isinstance(left, Vector) or (isinstance(right, Vector) and right != left):
                return None
            return Vector(types.boolean, left.size) if compares else left

        return typer

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, right = signature.args
        operands = args[0], _as_vector(context, builder, args[1], right, kind)
        is_float = isinstance(kind.dtype, types.Float)
        if not compares:
            return getattr(builder, on_floats if is_float else on_integers)(*operands)
        if is_float:
            return builder.fcmp_ordered(on_floats, *operands)
        compare = builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned
        return compare(on_integers, *operands)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "udiv")
_define(operator.and_, "none", "and_")
_define(operator.lshift, "none", "shl")
_define(operator.lt, "<", "<")
_define(operator.eq, "==", "==")
_define(operator.gt, ">", ">")
_define(operator.le, "<=", "<=")
