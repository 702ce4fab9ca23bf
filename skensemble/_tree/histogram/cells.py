"""The layout of a histogram's cell. Other modules see only a record with two fields.

A cell is two 64-bit integers side by side, so that one instruction adds both. A row's *pair* is a
cell too: what the row adds to each of its bins.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skensemble._runtime.jit import Array, U, inline
from skensemble._runtime.vectors import aligned_zeros, filled, load, store

#: Forests keep the sum of targets in `g`, and stumps the weights of two classes in the two fields.
CELL = np.dtype([("g", "i8"), ("mass", "i8")])

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_BOTH = ir.VectorType(_I64, 2)


def zeroed_cells(*shape: int) -> Array:
    return aligned_zeros(shape, CELL)


def as_derivatives(pairs: Array) -> Array:
    """View the same memory as rows of two floats: a gradient and a Hessian."""
    return pairs.view(float).reshape(-1, 2)


def added(cells: Array, others: Array, out: Array | None = None) -> Array:
    integers = (array.view(np.int64) for array in (cells, others, out) if array is not None)
    return np.add(*integers).view(CELL)


def _pointer(context: Any, builder: Any, kind: Any, cells: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, cells).data
    return builder.bitcast(builder.gep(data, [index]), _BOTH.as_pointer())


@intrinsic
def add_to(_: Any, cells: Any, index: Any, g: Any, mass: Any) -> Any:
    """Add to both fields of ``cells[index]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, cells, *args[:2])
        pair = builder.insert_element(ir.Constant(_BOTH, ir.Undefined), args[2], _I32(0))
        pair = builder.insert_element(pair, args[3], _I32(1))
        total = builder.add(builder.load(pointer, align=8, typ=_BOTH), pair)
        builder.store(total, pointer, align=8)

    return types.void(cells, types.uint64, types.int64, types.int64), build


@intrinsic
def copy_cell(_: Any, target: Any, to: Any, source: Any, index: Any) -> Any:
    """Do ``target[to] = source[index]``, which numba would do a byte at a time."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cell = builder.load(_pointer(context, builder, source, *args[2:]), align=8, typ=_BOTH)
        builder.store(cell, _pointer(context, builder, target, *args[:2]), align=8)

    return types.void(target, types.uint64, source, types.uint64), build


@intrinsic
def _integers(_: Any, cells: Any) -> Any:
    """View contiguous cells as twice as many integers, over which loops vectorise fully."""
    kind = types.Array(types.int64, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(cells)(context, builder, args[0])
        view = context.make_array(kind)(context, builder)
        data = builder.bitcast(source.data, view.data.type)
        size = builder.mul(source.nitems, _I64(2))
        layout = {"shape": [size], "strides": [_I64(8)], "itemsize": _I64(8)}
        context.populate_array(view, data=data, meminfo=None, **layout)
        return view._getvalue()

    return kind(cells), build


@inline
def field(cells: Array, index: int, number: int) -> int:
    """Read ``cells[index]`` by position: 0 for `g`, and 1 for `mass`."""
    return _integers(cells)[U(2 * index + number)]


@inline
def move_into(total: Array, part: Array) -> None:
    """Add `part` to `total`, and clear it."""
    target, source = _integers(total), _integers(part)
    for k in range(target.size):
        target[k] += source[k]
        source[k] = 0


@intrinsic
def _cumulate_four(_: Any, cells: Any, before: Any) -> Any:
    """Take a vector of four cells. Return their running totals, and four copies of the last."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(vector: Any, *positions: int) -> Any:  # Position 4 is an empty cell.
            lanes = [2 * position + field for position in positions for field in range(2)]
            return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_I32, 8)(lanes))

        sums = builder.add(args[0], pick(args[0], 4, 0, 1, 2))
        sums = builder.add(sums, pick(sums, 4, 4, 0, 1))
        totals = [builder.add(args[1], own) for own in (sums, pick(sums, 3, 3, 3, 3))]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(cells, 2)(cells, before), build


@inline
def cumulate_into(sums: Array, histogram: Array) -> None:
    """Write the running totals of `histogram`, and clear it."""
    target, source = _integers(sums), _integers(histogram)
    before = nothing = filled(load(source, 0, 8), 0)
    for k in range(0, target.size - 7, 8):
        totals, before = _cumulate_four(load(source, k, 8), before)
        store(target, k, totals)
        store(source, k, nothing)
    for k in range(U(target.size & ~7), U(target.size)):
        target[k], source[k] = source[k] + (target[k - U(2)] if k > 1 else 0), 0


@inline
def subtract(whole: Array, part: Array) -> None:
    target, source = _integers(whole), _integers(part)
    for k in range(target.size):
        target[k] -= source[k]


@inline
def in_bin(sums: Array, b: int) -> tuple[int, int]:
    """Return what one bin of a cumulative histogram holds."""
    if b == 0:
        return sums[0].g, sums[0].mass
    return sums[U(b)].g - sums[U(b - 1)].g, sums[U(b)].mass - sums[U(b - 1)].mass


@inline
def reorder(sums: Array, order: Array, ranked: Array) -> None:
    """Cumulate some bins of a cumulative histogram anew, in this order, after an empty bin."""
    ranked[0].g = ranked[0].mass = 0
    for k in range(order.size):
        g, mass = in_bin(sums, order[k])
        ranked[k + 1].g, ranked[k + 1].mass = ranked[k].g + g, ranked[k].mass + mass
