"""The decorators that compile code, and the disk cache behind them.

Compiled code never allocates: Python hands it every array. That lets us turn numba's reference
counting off, which would otherwise make threads fight over the counters of shared arrays.
"""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
#: One element of a structured array. Compiled code receives it by reference.
Record = Any
#: Marks an index as unsigned, which spares numba's test for negative ones.
U: Any = np.uint64
#: Makes it signed again. Arithmetic that mixes the two kinds would give a float.
S: Any = np.int64

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parents[2]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call from Python. It runs without the GIL."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: run uncached.
        dispatcher._cache = _Cache(function)
    return dispatcher


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function, at no cost for the call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _Cache(caching.FunctionCache):
    """A cache that expires when a callee's file changes. Numba's watches the caller's alone."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = (_source_digest(function.__module__), numba.config.BOUNDSCHECK)
        self._cache_file = caching.IndexDataCacheFile(
            self.cache_path, self._impl.filename_base, stamp
        )


@functools.cache
def _source_digest(module: str) -> bytes:
    """Hash a module's source and, in turn, those of the package's modules that it imports."""
    source = (_ROOT / f"{module.replace('.', '/')}.py").read_bytes()
    imported = re.findall(rb"^from (skensemble\.\S+) import", source, re.MULTILINE)
    return hashlib.sha256(source + b"".join(_source_digest(m.decode()) for m in imported)).digest()


class _CompileNotice(event.Listener):
    """Explains the first pause, once, to someone who is watching a terminal."""

    said = False

    def on_start(self, compilation: Any) -> None:
        ours = str(compilation.data["dispatcher"].py_func.__module__).startswith("skensemble.")
        if ours and not self.said and sys.stderr and sys.stderr.isatty():
            self.said = True
            print("skensemble: compiling for this machine (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
