"""Parquet files, or the user's own batches, as batches with names."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skensemble._distributed.batches import Batch
from skensemble._distributed.worker import Budget
from skensemble.disk._cache import Cache
from skensemble.disk._folders import files_in
from skensemble.disk._parquet import Parquet


def open_source(
    source: Any, target: Any, weight: Any, budget: Budget, spool: Cache
) -> "Parquet | Numbered":
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | os.PathLike):
        if not isinstance(target, str):
            raise ValueError(f"target must name the Parquet column to predict. Got {target!r}.")
        if not isinstance(weight, str | None) or weight == target:
            raise ValueError("sample_weight must name another Parquet column, or be None.")
        files = [file for path in paths for file in files_in(Path(path).expanduser())]
        return Parquet(files, target, weight, budget, spool)
    if isinstance(source, Iterator) or hasattr(source, "shape") or not hasattr(source, "__iter__"):
        raise TypeError(
            "source must be a Parquet file or folder, or give the same (X, y) batches each time "
            f"that it is iterated, as a list does. Got a {type(source).__name__}."
        )
    if target is not None or weight is not None:
        raise ValueError("target and sample_weight name Parquet columns. Batches hold their own.")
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
