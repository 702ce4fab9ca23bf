"""Parquet files, or the user's own batches, as batches with names."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skensemble._distributed.batches import OPTIONAL, Batch
from skensemble._distributed.worker import Budget
from skensemble.disk._cache import Cache
from skensemble.disk._folders import files_in
from skensemble.disk._parquet import Parquet


def open_source(
    source: Any, roles: dict[str, Any], budget: Budget, spool: Cache
) -> "Parquet | Numbered":
    """`roles` names the Parquet column, if any, for each of a batch's arrays other than X."""
    target, roles = roles["y"], {role: name for role, name in roles.items() if name is not None}
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | os.PathLike):
        if not isinstance(target, str):
            raise ValueError(f"target must name the Parquet column to predict. Got {target!r}.")
        for role, name in roles.items():
            if not isinstance(name, str) or (role != "y" and name == target):
                raise ValueError(f"{role} must name another Parquet column, or be None.")
        files = [file for path in paths for file in files_in(Path(path).expanduser())]
        return Parquet(files, roles, budget, spool)
    if isinstance(source, Iterator) or hasattr(source, "shape") or not hasattr(source, "__iter__"):
        raise TypeError(
            "source must be a Parquet file or folder, or give the same (X, y) batches each time "
            f"that it is iterated, as a list does. Got a {type(source).__name__}."
        )
    if roles:
        raise ValueError(
            "target, sample_weight, offset and groups name Parquet columns. Batches hold their own."
        )
    return Numbered(source)


@dataclass(frozen=True)
class Numbered:
    batches: Any

    def __iter__(self) -> Iterator[Batch]:
        for number, parts in enumerate(self.batches):
            if isinstance(parts, Mapping) and parts.keys() - set(OPTIONAL) == {"X", "y"}:
                yield Batch(f"batch {number}", **parts)
            elif isinstance(parts, tuple | list) and len(parts) in (2, 3):
                yield Batch(f"batch {number}", *parts)
            else:
                raise TypeError(
                    f"Batch {number} of source must be (X, y) or (X, y, sample_weight); or a dict "
                    f"with X, y and any of {', '.join(OPTIONAL)}."
                )
