"""A store that keeps what fits in memory, and the rest in files."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skensemble._distributed.worker import LASTING, Store
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array

T = TypeVar("T")

ITEMS_AHEAD = 1
# A file is unpacked in every pass, which a smaller saving than this does not repay.
_WORTH_PACKING = 0.6
_NUMBERS = itertools.count()  # Of files, so that two caches can share folders.


@dataclass(frozen=True)
class _File:
    path: Path
    n_bytes: int
    checksum: int
    shape: tuple[int, ...]
    dtype: Any
    is_packed: bool


class Cache(Store):
    def __init__(self, folders: list[Path], room: int, reader: Executor) -> None:
        super().__init__()
        self.codec = require("pyarrow", "disk").Codec("lz4")
        self.checksum = require("xxhash", "disk").xxh3_64_intdigest
        self.folders, self.room, self.reader = folders, room, reader
        self.files: dict[Hashable, _File] = {}
        self.used = 0
        self.claims: Sequence[int] = ()
        self.lock = threading.Lock()

    def put(self, key: Hashable, array: Array, rank: int = LASTING) -> None:
        with self.lock:
            is_new = key not in self.arrays and key not in self.files
            if is_new and self.used + array.nbytes <= self.room - sum(self.claims[:rank]):
                self.used += array.nbytes
                self.arrays[key] = np.empty_like(array)
        if key in self.arrays:  # In place, since memory that is freed is seldom given back.
            self.arrays[key][...] = array
        else:
            self._write(key, np.ascontiguousarray(array), rank == LASTING)

    def _write(self, key: Hashable, array: Array, packs: bool) -> None:
        data = array.reshape(-1).view(np.uint8)
        if packs and len(packed := self.codec.compress(data)) < _WORTH_PACKING * data.size:
            data = np.frombuffer(packed, np.uint8)
        if old := self.files.get(key):
            path = old.path
        else:
            number = next(_NUMBERS)
            path = self.folders[number % len(self.folders)] / f"{number}.page"
        with _naming(path, "write"), path.open("r+b" if old else "wb") as file:
            file.write(data.data)
        is_packed = data.size < array.nbytes
        self.files[key] = _File(
            path, data.size, self.checksum(data), array.shape, array.dtype, is_packed
        )

    def get(self, key: Hashable) -> Array:
        if key in self.arrays:
            return self.arrays[key]
        known = self.files[key]
        data = np.empty(known.n_bytes, np.uint8)
        with _naming(known.path, "read"), known.path.open("rb", buffering=0) as file:
            n_read = file.readinto(data.data)
        if n_read != data.size or self.checksum(data) != known.checksum:
            raise OSError(f"The cached page {known.path} is damaged: it is not as it was written.")
        if known.is_packed:
            size = int(np.prod(known.shape)) * known.dtype.itemsize
            data = np.frombuffer(self.codec.decompress(data, size), np.uint8)
        return data.view(known.dtype).reshape(known.shape)

    def clear(self, claims: Sequence[int]) -> None:
        super().clear(claims)
        while self.files:
            self.files.popitem()[1].path.unlink()
        self.used, self.claims = 0, claims

    def ahead(self, items: Iterator[T]) -> Iterator[T]:
        return read_ahead(items, self.reader) if self.files else items


def read_ahead(items: Iterator[T], reader: Executor) -> Iterator[T]:
    """Have a pool of one thread keep a few items in hand."""
    coming = deque(reader.submit(next, items, None) for _ in range(ITEMS_AHEAD))
    while (item := coming.popleft().result()) is not None:
        coming.append(reader.submit(next, items, None))
        yield item


@contextlib.contextmanager
def _naming(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot {action} a page of the cache: {error.strerror}"
        raise OSError(error.errno, message, str(path)) from error
