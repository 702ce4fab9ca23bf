"""Monotonic and interaction constraints, from the user's spelling to the engine's."""

from typing import Any

import numpy as np

from skensemble._data.encoder import DataEncoder, find_columns, read_signs
from skensemble._runtime.jit import Array


def read_monotonic(constraints: Any, encoder: DataEncoder) -> Array | None:
    """Return -1, 0 or 1 for each column."""
    if constraints is None:
        return None
    signs = read_signs(constraints, encoder.names, encoder.n_columns)
    for column in encoder.n_categories:
        if signs[column]:
            name = encoder.names[column] if encoder.names else column
            raise ValueError(
                f"monotonic_cst: column {name!r} is categorical, so it has no order. In a data "
                "frame in memory, pandas' ordered categories and polars' Enum have one."
            )
    return signs[encoder.sources]


def read_interactions(constraints: Any, encoder: DataEncoder) -> dict[str, Any]:
    """Return the settings of `TreeParams` that say which features may share a branch."""
    if constraints is None:
        return {}
    if isinstance(constraints, str):
        return {"max_interacting": {"no_interactions": 1, "pairwise": 2}[constraints]}
    groups = list(constraints)
    if not all(np.iterable(group) and not isinstance(group, str) for group in groups):
        raise ValueError(f"interaction_cst must be a list of lists of columns, got {constraints}.")
    mask = np.zeros((len(groups) + 1, encoder.n_columns), bool)
    for row, group in zip(mask, groups):
        row[find_columns(group, encoder.names, encoder.n_columns, "interaction_cst")] = True
    mask[-1] = ~mask.any(axis=0)
    return {"groups": np.ascontiguousarray(mask[:, encoder.sources])}
