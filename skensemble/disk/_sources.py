"""Parquet files, or the user's own batches, as batches with names."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skensemble._data.table import is_frame
from skensemble._runtime.extras import require
from skensemble._spread.batches import Batch, rows_for

_BUFFER_BYTES = 2**16  # Without a buffer, a whole column of a row group is read at once.


def open_source(source: Any, target: Any, weight: Any, max_cells: int) -> "Parquet | Numbered":
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | os.PathLike):
        if not isinstance(target, str):
            raise ValueError(f"target must name the Parquet column to predict. Got {target!r}.")
        if not isinstance(weight, str | None) or weight == target:
            raise ValueError("sample_weight must name another Parquet column, or be None.")
        return Parquet(
            [file for path in paths for file in _files_in(Path(path))], target, weight, max_cells
        )
    if target is not None or weight is not None:
        raise ValueError("target and sample_weight name Parquet columns. Batches hold their own.")
    if isinstance(source, Iterator) or is_frame(source) or not hasattr(source, "__iter__"):
        raise TypeError(
            "source must be a Parquet file or folder, or give the same (X, y) batches each time "
            f"that it is iterated, as a list does. Got a {type(source).__name__}."
        )
    return Numbered(source)


@dataclass(frozen=True)
class Numbered:
    batches: Any

    def __iter__(self) -> Iterator[Batch]:
        for number, parts in enumerate(self.batches):
            if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
                raise TypeError(
                    f"Batch {number} of source must be (X, y) or (X, y, sample_weight)."
                )
            yield Batch(f"batch {number}", *parts)


def _files_in(path: Path) -> list[tuple[Path, dict[str, Any]]]:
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
    max_cells: int

    def __iter__(self) -> Iterator[Batch]:
        arrow, features = require("pyarrow", "disk"), self._features()
        for path, keys in self.files:
            first = 0
            for batch in self._read(path):
                table = arrow.Table.from_batches([batch])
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
            yield from file.iter_batches(
                rows_for(self.max_cells, len(file.schema)), use_threads=False
            )


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error
