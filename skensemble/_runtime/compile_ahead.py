"""Spare cores shorten the first fit: other processes compile what it will need later.

numba compiles one function at a time, so threads cannot help. The processes only fill the cache.
Nothing waits for them, and what they have not finished is compiled here as usual.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numba.core import event

from skensemble._runtime.cache import writable_folder
from skensemble._runtime.jit import is_ours

_started: set[str] = set()


@contextlib.contextmanager
def compiling_ahead(parts: Sequence[str], n_spare_cores: int) -> Iterator[None]:
    """If the block must compile, run these parts of ``python -m skensemble compile`` meanwhile."""
    if not n_spare_cores or _started.issuperset(parts):
        yield
        return
    starter = _Starter(parts, n_spare_cores)
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        for process in starter.processes:
            process.kill()
            process.wait()


class _Starter(event.Listener):
    def __init__(self, parts: Sequence[str], n_cores: int) -> None:
        self.parts, self.n_cores = parts, n_cores
        self.processes: list[subprocess.Popen[bytes]] = []

    def on_start(self, compilation: Any) -> None:
        parts = [part for part in self.parts if part not in _started]
        # A program that embeds Python names itself as the executable.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        if parts and is_ours(compilation) and is_python and writable_folder():
            _started.update(parts)
            for k in range(min(self.n_cores, len(parts))):
                with contextlib.suppress(OSError):
                    self.processes.append(_start(parts[k :: self.n_cores]))

    def on_end(self, compilation: Any) -> None:
        pass


def _start(parts: list[str]) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "skensemble", "compile", "--jobs=1", "--only", *parts]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)
