"""Dask's frames and arrays as lists of partitions that match row for row."""

import math
from typing import Any

from skensemble._runtime.extras import require


def is_frame(table: Any) -> bool:
    return hasattr(table, "map_partitions")


def whole_rows(table: Any, name: str) -> Any:
    """Check that it is Dask's, and see that no row is divided between chunks."""
    if not (is_frame(table) or hasattr(table, "map_blocks")):
        raise TypeError(
            f"{name} must be a Dask frame, series or array. Got a {type(table).__name__}."
        )
    if name == "X" and table.ndim != 2:
        raise ValueError(f"Expected a 2D table for X, got {table.ndim}D input.")
    return table if is_frame(table) or table.ndim == 1 else table.rechunk({1: -1})


def matched(X: Any, **others: Any) -> list[tuple[Any, ...]]:
    """Return the delayed parts of X, each with the same rows' parts of the other collections."""
    X = whole_rows(X, "X")
    columns = [_parts(X)]
    for name, other in others.items():
        other = whole_rows(other, name)
        if _has_known_chunks(X) and _has_known_chunks(other):
            if len(other) != len(X):
                raise ValueError(f"X has {len(X)} rows, but {name} has {len(other)}.")
            other = other.rechunk({0: X.chunks[0]})
        are_known = is_frame(X) and is_frame(other) and X.known_divisions and other.known_divisions
        if other.npartitions != X.npartitions or (are_known and X.divisions != other.divisions):
            raise ValueError(
                f"X and {name} must be partitioned alike, but have {X.npartitions} and "
                f"{other.npartitions} partitions, or other divisions. Take both from one frame; "
                "to persist them, persist that frame first."
            )
        columns.append(_parts(other))
    return list(zip(*columns))


def _has_known_chunks(table: Any) -> bool:
    return not is_frame(table) and not math.isnan(table.shape[0])


def _parts(table: Any) -> list[Any]:
    # Optimised apart, X and y would each read their source, and a random one could differ.
    parts = table.to_delayed(optimize_graph=False)
    return parts if is_frame(table) else parts.ravel().tolist()


def lazy(value: Any) -> Any:
    """Put a value into a graph once, as it is."""
    return require("dask", "dask").delayed(value, traverse=False)
