"""A store that keeps what fits in memory, and the rest in files."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array
from skensemble._spread.holder import Store

T = TypeVar("T")

PAGES_AHEAD = 2
# A file is unpacked in every pass, which a smaller saving than this does not repay.
_WORTH_PACKING = 0.6


@dataclass(frozen=True)
class _File:
    path: Path
    n_bytes: int
    checksum: int
    shape: tuple[int, ...]
    dtype: Any
    is_packed: bool


class Cache(Store):
    def __init__(self, folders: list[Path], room: int, reader: ThreadPoolExecutor) -> None:
        super().__init__()
        self.codec = require("pyarrow", "disk").Codec("lz4")
        self.checksum = require("xxhash", "disk").xxh3_64_intdigest
        self.folders, self.room, self.reader = folders, room, reader
        self.files: dict[Hashable, _File] = {}
        self.used = self.reserved = 0
        self.numbers, self.lock = itertools.count(), threading.Lock()

    def put(self, key: Hashable, array: Array, lasting: bool = False) -> None:
        with self.lock:
            is_new = key not in self.arrays and key not in self.files
            # An array that changes would be written in every pass, so it has first claim.
            if is_new and self.used + array.nbytes <= self.room - self.reserved * lasting:
                self.used += array.nbytes
                self.arrays[key] = array
        if key in self.arrays:
            self.arrays[key] = array
        else:
            self._write(key, np.ascontiguousarray(array), lasting)

    def _write(self, key: Hashable, array: Array, packs: bool) -> None:
        data = array.reshape(-1).view(np.uint8)
        if packs and len(packed := self.codec.compress(data)) < _WORTH_PACKING * data.size:
            data = np.frombuffer(packed, np.uint8)
        if old := self.files.get(key):
            path = old.path
        else:
            number = next(self.numbers)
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
        with _naming(known.path, "read"), known.path.open("rb") as file:
            n_read = file.readinto(data.data)
        if n_read != data.size or self.checksum(data) != known.checksum:
            raise OSError(f"The cached page {known.path} is damaged: it is not as it was written.")
        if known.is_packed:
            size = int(np.prod(known.shape)) * known.dtype.itemsize
            data = np.frombuffer(self.codec.decompress(data, size), np.uint8)
        return data.view(known.dtype).reshape(known.shape)

    def clear(self, changing_bytes: int = 0) -> None:
        super().clear()
        while self.files:
            self.files.popitem()[1].path.unlink()
        self.used, self.reserved = 0, changing_bytes

    def ahead(self, load: Callable[[int], T], count: int) -> Iterator[T]:
        if not self.files:
            yield from map(load, range(count))
            return
        coming: deque[Future[T]] = deque()
        for number in range(count):
            coming.append(self.reader.submit(load, number))
            if len(coming) > PAGES_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


@contextlib.contextmanager
def _naming(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot {action} a page of the cache: {error.strerror}"
        raise OSError(error.errno, message, str(path)) from error
