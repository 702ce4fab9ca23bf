"""The decorators that compile code.

Compiled code never allocates: Python hands it every array. That lets us turn numba's reference
counting off, which would otherwise make threads fight over the counters of shared arrays.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import event
from numpy.typing import NDArray

from skensemble._runtime.compiler import (
    dispatcher_of,
    entry_point,
    link_into_callers,
    link_on_demand,
)

Array = NDArray[Any]
#: One element of a structured array. Compiled code receives it by reference.
Record = Any
#: Marks an index as unsigned, which spares numba's test for negative ones.
U: Any = np.uint64
#: Makes it signed again. Arithmetic that mixes the two kinds would give a float.
S: Any = np.int64


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call from Python. It runs without the GIL."""
    return dispatcher_of(function, nogil=True)


def specialised(compiled: Any, *args: Any) -> Callable[..., Any]:
    """Return a kernel as compiled for the types of `args`, which its calls then must keep.

    Finding the types of some dozen arrays at each call takes longer than growing a small tree.
    """
    return entry_point(compiled, args)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function."""
    link_into_callers(function)
    return function


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function, at no cost for the call."""
    link_into_callers(function, forceinline=True)
    return function


def on_demand(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function that is compiled apart, when a fit first reaches it."""
    link_on_demand(function)
    return function


def is_ours(compilation: Any) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith("skensemble.")


class _CompileNotice(event.Listener):
    """Explains the first pause, once, to someone who is watching a terminal."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if is_ours(compilation) and not self.said and sys.stderr and sys.stderr.isatty():
            self.said = True
            print("skensemble: compiling for this machine (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
