"""Parquet files as batches, read within a budget."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skensemble._runtime.extras import require
from skensemble._spread.batches import Batch, rows_for
from skensemble._spread.holder import SCORES, Budget
from skensemble.disk._cache import Cache, read_ahead

_BUFFER_BYTES = 2**16  # Without a buffer, a whole column of a row group is read at once.
_BYTES_PER_COLUMN = 4 * 2**20  # What pyarrow holds of an open column, at usual page sizes.


def files_in(path: Path) -> list[tuple[Path, dict[str, Any]]]:
    """List the files, each with the columns that folders named ``column=value`` give it."""
    if not path.is_dir():
        path.stat()
        return [(path, {})]
    files = []
    for file in sorted(path.rglob("*")):
        parts = file.relative_to(path).parts
        if file.is_file() and not any(part.startswith((".", "_")) for part in parts):
            files.append(file)
    if not files:
        raise ValueError(f"There are no Parquet files in {path}.")
    datasets = require("pyarrow.dataset", "disk")
    with _naming(files[0]):
        found = datasets.dataset(
            [*map(str, files)], partitioning="hive", partition_base_dir=str(path)
        )
    names = found.partitioning.schema.names if "=" in str(files[0].relative_to(path).parent) else []
    return [
        (file, dict.fromkeys(names) | datasets.get_partition_keys(fragment.partition_expression))
        for file, fragment in zip(files, found.get_fragments())
    ]


@dataclass(frozen=True)
class Parquet:
    files: list[tuple[Path, dict[str, Any]]]
    target: str
    weight: str | None
    budget: Budget
    spool: Cache  # With no room in memory.

    def __iter__(self) -> Iterator[Batch]:
        return read_ahead(self._batches(), self.spool.reader)

    def _batches(self) -> Iterator[Batch]:
        arrow, features = require("pyarrow", "disk"), self._features()
        for path, keys in self.files:
            first = 0
            for table in self._read(path):
                for name, value in keys.items():  # Their values are levels, even if numbers.
                    if name not in table.column_names:
                        is_level = name in features and value is not None
                        table = table.append_column(
                            name, arrow.repeat(str(value) if is_level else value, len(table))
                        )
                name = f"{path}, counting from its row {first}" if first else str(path)
                yield Batch(
                    name,
                    table.select(features),
                    table[self.target],
                    self.weight and table[self.weight],
                )
                first += len(table)
        self.spool.clear(())
        arrow.default_memory_pool().release_unused()

    def _features(self) -> list[str]:
        """Return the columns to learn from, having checked that all files have the same."""
        (first, expected), *others = (
            (path, self._columns(path, keys)) for path, keys in self.files
        )
        for path, names in others:
            if odd := sorted(set(names) ^ set(expected)):
                raise ValueError(f"Columns disagree: {odd} are in only one of {path} and {first}.")
        for name in filter(None, (self.target, self.weight)):
            if name not in expected:
                raise ValueError(f"{first} has no column {name!r}. It has {expected}.")
        return [name for name in expected if name not in (self.target, self.weight)]

    def _columns(self, path: Path, keys: dict[str, Any]) -> list[str]:
        with _naming(path):
            schema = require("pyarrow.parquet", "disk").read_schema(path)
        index = (schema.pandas_metadata or {}).get(
            "index_columns", []
        )  # Row labels are no feature.
        names = [n for n in schema.names if n not in index or n in (self.target, self.weight)]
        return names + [name for name in keys if name not in names]

    def _read(self, path: Path) -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "disk")
        options = {
            "buffer_size": _BUFFER_BYTES,
            "pre_buffer": False,
            "page_checksum_verification": True,
        }
        with _naming(path), parquet.ParquetFile(path, **options) as file:
            for group in range(file.num_row_groups):
                yield from self._read_group(file, group)

    def _read_group(self, file: Any, group: int) -> Iterator[Any]:
        """If not all columns can be open at once, the others are first copied out in batches."""
        arrow, names = require("pyarrow", "disk"), file.schema_arrow.names
        stored = file.metadata.row_group(group).total_byte_size // len(names)
        size = max(
            1, self.budget.reading_bytes // min(_BYTES_PER_COLUMN, 3 * stored + _BUFFER_BYTES)
        )
        *spooled, last = (names[first : first + size] for first in range(0, len(names), size))
        n_rows = rows_for(self.budget.chunk_cells, len(names))
        read = functools.partial(file.iter_batches, n_rows, [group], use_threads=False)
        for band, columns in enumerate(spooled):
            for number, batch in enumerate(read(columns)):
                with arrow.ipc.new_stream(
                    sink := arrow.BufferOutputStream(), batch.schema
                ) as writer:
                    writer.write_batch(batch)
                self.spool.put((band, number), np.frombuffer(sink.getvalue(), np.uint8), SCORES)
        for number, batch in enumerate(read(last)):
            copies = (self.spool.get((band, number)) for band in range(len(spooled)))
            parts = [*(arrow.ipc.open_stream(data).read_next_batch() for data in copies), batch]
            yield arrow.table([column for part in parts for column in part.columns], names)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if getattr(error, "filename", None):  # It is about another file, or names this one.
            raise
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error
