"""Parquet files as batches, read within a budget."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skensemble._distributed.batches import Batch, rows_for
from skensemble._distributed.worker import SCORES, Budget
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array
from skensemble.disk._cache import Cache, read_ahead
from skensemble.disk._folders import File, as_value

_BUFFER_BYTES = 2**16  # Without a buffer, a whole column of a row group is read at once.
_BYTES_PER_COLUMN = 4 * 2**20  # What pyarrow holds of an open column, at usual page sizes.


@dataclass(frozen=True)
class Parquet:
    files: list[File]
    roles: dict[str, str]  # The column for each of a batch's arrays other than X.
    budget: Budget
    spool: Cache  # With no room in memory.

    def __iter__(self) -> Iterator[Batch]:
        return read_ahead(self._batches(), self.spool.reader)

    def _batches(self) -> Iterator[Batch]:
        arrow, features = require("pyarrow", "disk"), self._features()
        for path, keys in self.files:
            first = 0
            for table in self._read(path):
                for name in keys.keys() - table.column_names:
                    value = keys[name] if name in features else as_value(keys[name])
                    table = table.append_column(name, arrow.repeat(value, len(table)))
                name = f"{path}, counting from its row {first}" if first else str(path)
                arrays = {role: table[column] for role, column in self.roles.items()}
                yield Batch(name, table.select(features), **arrays)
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
        for name in self.roles.values():
            if name not in expected:
                raise ValueError(f"{first} has no column {name!r}. It has {expected}.")
        return [name for name in expected if name not in self.roles.values()]

    def _columns(self, path: Path, keys: dict[str, Any]) -> list[str]:
        with _naming(path):
            schema = require("pyarrow.parquet", "disk").read_schema(path)
        # The labels that pandas gave the rows are no feature.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [n for n in schema.names if n not in index or n in self.roles.values()]
        return names + [name for name in keys if name not in names]

    def _read(self, path: Path) -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "disk")
        options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False}
        options["page_checksum_verification"] = True
        with _naming(path), parquet.ParquetFile(path, **options) as file:
            described = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
            periods = {c["field_name"]: t for c in described if "period[" in (t := c["numpy_type"])}
            for group in range(file.num_row_groups):
                for table in self._read_group(file, group):
                    yield functools.reduce(_with_dates, periods.items(), table)

    def _read_group(self, file: Any, group: int) -> Iterator[Any]:
        """If not all columns can be open at once, the others are first copied out in batches."""
        arrow, names = require("pyarrow", "disk"), file.schema_arrow.names
        stored = file.metadata.row_group(group).total_byte_size // len(names)
        per_column = min(_BYTES_PER_COLUMN, 3 * stored + _BUFFER_BYTES)
        size = max(1, self.budget.reading_bytes // per_column)
        *spooled, last = (names[first : first + size] for first in range(0, len(names), size))
        n_rows = rows_for(self.budget.chunk_cells, len(names))
        read = functools.partial(file.iter_batches, n_rows, [group], use_threads=False)
        for band, columns in enumerate(spooled):
            for number, batch in enumerate(read(columns)):
                self.spool.put((band, number), _as_bytes(arrow, batch), SCORES)
        for number, batch in enumerate(read(last)):
            copies = (self.spool.get((band, number)) for band in range(len(spooled)))
            parts = [*(arrow.ipc.open_stream(data).read_next_batch() for data in copies), batch]
            yield arrow.table([column for part in parts for column in part.columns], names)


def _as_bytes(arrow: Any, batch: Any) -> Array:
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _with_dates(table: Any, period: tuple[str, str]) -> Any:
    """pandas stores periods as counts, which only it can turn into dates."""
    (name, dtype), pandas = period, require("pandas", "examples")
    if name not in table.column_names:
        return table
    dates = pandas.api.types.pandas_dtype(dtype).__from_arrow__(table[name]).to_timestamp()
    return table.set_column(table.column_names.index(name), name, [np.asarray(dates)])


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if getattr(error, "filename", None):  # It is about another file, or names this one.
            raise
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error
