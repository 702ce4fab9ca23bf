"""The layout of a histogram's cell. Other modules see only a record with two fields.

A cell is two 64-bit integers side by side, so that one instruction adds both. A row's *pair* is a
cell too: what the row adds to each of its bins.

A tree with vector leaves is searched on several pairs per row, in a *wide* cell. Its first two
fields hold the total of all its pairs, so that what only counts rows or weighs them reads both
kinds alike. The first pair itself is what the others leave of that total.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skensemble._runtime.jit import Array, Record, U, inline, on_demand
from skensemble._runtime.vectors import (
    Vector,
    aligned_zeros,
    count_lanes,
    filled,
    load,
    store,
    with_lane,
)

#: Forests keep the sum of targets in `g`, and stumps the weights of two classes in the two fields.
CELL = np.dtype([("g", "i8"), ("mass", "i8")])
N_WIDE_PAIRS = 4  # One cache line.
WIDE_CELL = np.dtype([*CELL.descr, ("others", "i8", 2 * N_WIDE_PAIRS - 2)])

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def zeroed_cells(*shape: int, cell: Any = CELL) -> Array:
    return aligned_zeros(shape, cell)


def starting_with(cell: Any, fields: list[Any]) -> Any:
    """Return the type of a record that `sums_of` and `set_sums` can treat as a cell."""
    return np.dtype([*cell.descr, *fields], align=True)


def as_derivatives(pairs: Array) -> Array:
    """View the same memory as rows of floats: a gradient and a Hessian for each pair."""
    return pairs.view(float).reshape(len(pairs), -1)


def added(cells: Array, others: Array, out: Array | None = None) -> Array:
    integers = (array.view(np.int64) for array in (cells, others, out) if array is not None)
    return np.add(*integers).view(CELL)


def _kind_of(record: Any) -> Vector:
    return Vector(types.int64, 2 * N_WIDE_PAIRS if "others" in record.fields else 2)


def _pointer(builder: Any, record: Any, kind: Vector) -> Any:
    return builder.bitcast(record, ir.VectorType(_I64, kind.size).as_pointer())


def _shuffled(builder: Any, vector: Any, lanes: Any) -> Any:
    """Lanes past the end are zeros."""
    mask = ir.VectorType(_I32, len(lanes))(list(lanes))
    return builder.shuffle_vector(vector, vector.type(None), mask)


@intrinsic
def sums_of(_: Any, cell: Any) -> Any:
    """Return all of a cell's integers as a vector."""
    kind = _kind_of(cell)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        return builder.load(_pointer(builder, args[0], kind), align=8, typ=vector)

    return kind(cell), build


@intrinsic
def set_sums(_: Any, cell: Any, sums: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], _pointer(builder, args[0], sums), align=8)

    return types.void(cell, _kind_of(cell)), build


@inline
def add_sums(cells: Array, index: int, sums: Array) -> None:
    set_sums(cells[index], sums_of(cells[index]) + sums)


@inline
def add_to(cells: Array, index: int, g: int, mass: int) -> None:
    """Add to both fields of a plain cell."""
    add_sums(cells, U(index), with_lane(filled(sums_of(cells[0]), g), 1, mass))


@inline
def copy_cell(target: Array, to: int, source: Array, index: int) -> None:
    """Do ``target[to] = source[index]``, which numba would do a byte at a time."""
    set_sums(target[U(to)], sums_of(source[U(index)]))


@on_demand
def add_up(cells: Array, total: Record) -> None:
    set_sums(total, filled(sums_of(total), 0))
    for cell in cells:
        set_sums(total, sums_of(total) + sums_of(cell))


@inline
def is_wide(cell: Record) -> bool:
    return count_lanes(sums_of(cell)) > 2


@intrinsic
def pairs_in(_: Any, sums: Any, count_bits: Any) -> Any:
    """Return a vector of a cell's gradients and one of its Hessians, as floats."""
    kind, size = Vector(types.float64, sums.size // 2), sums.size

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shifts = builder.insert_element(args[0].type(None), args[1], _I32(1))
        own = whole = builder.ashr(args[0], shifts)  # Only the total counts rows.
        for k in range(2, size, 2):
            own = builder.sub(own, _shuffled(builder, whole, [k, k + 1, *[size] * (size - 2)]))
        floats = builder.sitofp(own, ir.VectorType(ir.DoubleType(), size))
        parts = [_shuffled(builder, floats, range(first, size, 2)) for first in range(2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(kind, 2)(sums, types.int64), build


@intrinsic
def _integers(_: Any, cells: Any) -> Any:
    """View contiguous cells as integers, over which loops vectorise fully."""
    kind = types.Array(types.int64, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(cells)(context, builder, args[0])
        view = context.make_array(kind)(context, builder)
        data = builder.bitcast(source.data, view.data.type)
        size = builder.mul(source.nitems, _I64(cells.dtype.size // 8))
        layout = {"shape": [size], "strides": [_I64(8)], "itemsize": _I64(8)}
        context.populate_array(view, data=data, meminfo=None, **layout)
        return view._getvalue()

    return kind(cells), build


@inline
def field(cells: Array, index: int, number: int) -> int:
    """Read ``cells[index]`` by position: 0 for `g`, 1 for `mass`, and so on."""
    return _integers(cells)[U(count_lanes(sums_of(cells[0])) * index + number)]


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
            return _shuffled(builder, vector, [2 * at + k for at in positions for k in range(2)])

        sums = builder.add(args[0], pick(args[0], 4, 0, 1, 2))
        sums = builder.add(sums, pick(sums, 4, 4, 0, 1))
        totals = [builder.add(args[1], own) for own in (sums, pick(sums, 3, 3, 3, 3))]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(cells, 2)(cells, before), build


@inline
def cumulate_into(sums: Array, histogram: Array) -> None:
    """Write the running totals of `histogram`, and clear it."""
    if is_wide(sums[0]):
        total = empty = filled(sums_of(sums[0]), 0)
        for b in range(sums.size):
            total = total + sums_of(histogram[b])
            set_sums(sums[b], total)
            set_sums(histogram[b], empty)
        return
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
def in_bin(sums: Array, b: int) -> Array:
    """Return what one bin of a cumulative histogram holds."""
    return sums_of(sums[U(b)]) - sums_of(sums[U(b - 1)]) if b else sums_of(sums[0])


@inline
def reorder(sums: Array, order: Array, ranked: Array) -> None:
    """Cumulate some bins of a cumulative histogram anew, in this order, after an empty bin."""
    total = filled(sums_of(sums[0]), 0)
    set_sums(ranked[0], total)
    for k in range(order.size):
        total = total + in_bin(sums, order[k])
        set_sums(ranked[k + 1], total)
