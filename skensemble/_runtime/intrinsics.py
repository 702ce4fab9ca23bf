"""Machine instructions that numba does not offer. Arrays are contiguous and indexed flat."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)

if sys.platform == "win32":
    _yield_core = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_core = ctypes.CDLL(None).sched_yield
binding.add_symbol("skensemble_yield", ctypes.cast(_yield_core, ctypes.c_void_p).value)


def address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at element ``args[1]`` of the array ``args[0]``."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _call(builder: Any, name: str, returns: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading ``array[index]`` into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, args), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.uint64), build


@intrinsic
def atomic_increment(_: Any, array: Any, index: Any) -> Any:
    """Add one to ``array[index]`` and return what it held."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature, args)
        return builder.atomic_rmw("add", pointer, _I64(1), "seq_cst")

    return types.int64(array, types.uint64), build


@intrinsic
def atomic_replace(_: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Write `new` into ``array[index]`` if that holds `old`. Return whether it did."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(pointer, *args[2:], "seq_cst"), 1)

    return types.boolean(array, types.uint64, types.int64, types.int64), build


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read ``array[index]``, which another thread may be writing."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature, args)
        return builder.load_atomic(pointer, "acquire", 8, typ=_I64)

    return types.int64(array, types.uint64), build


@intrinsic
def yield_core(_: Any) -> Any:
    """Let another thread have this core."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _call(builder, "skensemble_yield", _I32, [])

    return types.void(), build


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """Return the position of the lowest set bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.uint64), build
