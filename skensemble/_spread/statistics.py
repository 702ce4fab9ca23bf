"""Target statistics from sums that can be merged.

Rows on many machines cannot be put in one random order. So each is dealt into one of a few turns,
and its level's mean comes from the earlier turns alone.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skensemble._data.matrix import Matrix
from skensemble._data.sample import Sample
from skensemble._data.schema import Field, Lookup, Schema, with_columns
from skensemble._data.target_statistics import MANY_LEVELS, shrunk, sums_by, targets_to_average
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import hash_each
from skensemble._spread.census import Census

_TURNS = 8


def with_level_codes(schema: Schema, census: Census) -> Schema:
    """Add a lookup of plain codes for each column with many levels."""
    lookups = []
    for position in schema.n_levels:
        found = census.columns[position].levels
        assert found
        levels = sorted(text for text, n in found.counts.items() if n > 1 or found.is_whole)
        if MANY_LEVELS <= len(levels) < census.n_rows:
            fields, codes = (Field("categories", levels=tuple(levels)),), np.arange(len(levels) + 1)
            lookups.append(Lookup((position,), fields, codes[:-1], codes[:, None].astype(float)))
    return replace(schema, lookups=tuple(lookups))


def sums_by_turn(
    sample: Sample, keys: Array, schema: Schema, class_counts: Array, seed: int
) -> Array:
    """Return an array for each lookup: by level and turn, the rows, Σ w and Σ w × each target."""
    weight, table = sample.weight_or_ones()[:, None], sample.matrix.unwrap()
    terms = np.hstack(
        [np.ones_like(weight), weight, weight * targets_to_average(sample.y, class_counts)]
    )
    sums = np.empty(len(schema.lookups), object)
    for k, lookup in enumerate(schema.lookups):
        cells = table[:, schema.n_columns + k].astype(np.intp) * _TURNS + _turns(keys, seed, k)
        sums[k] = sums_by(cells, terms, len(lookup.values) * _TURNS).reshape(
            -1, _TURNS, terms.shape[1]
        )
    return sums


def _turns(keys: Array, seed: int, lookup: int) -> Array:
    return (hash_each(keys, seed + lookup) % np.uint64(_TURNS)).astype(np.intp)


@dataclass(frozen=True)
class Statistics:
    """For each lookup, what a training row of each level and turn may know."""

    tables: list[Array]
    seed: int

    @classmethod
    def learn(cls, schema: Schema, all_sums: Array, seed: int) -> tuple[Self, Schema]:
        """Return them, and the schema for new rows, which may know all turns."""
        tables, lookups = [], []
        for lookup, sums in zip(schema.lookups, all_sums):
            n_rows, weight, *targets = sums.sum(axis=(0, 1))
            sums[:, :, 2:] -= sums[:, :, 1:2] * np.array(targets) / weight
            sums[:, :, 1:] *= n_rows / weight
            sums[-1] = 0  # Missing is like a level without rows.
            whole, before = (
                sums.sum(axis=1),
                (sums.cumsum(axis=1) - sums).reshape(-1, sums.shape[2]),
            )
            lookups.append(
                replace(lookup, values=np.column_stack([whole[:, 0], shrunk(whole[:, 1:])]))
            )
            others = np.maximum(whole[:, 0] - 1, 0).repeat(_TURNS)
            tables.append(np.column_stack([others, shrunk(before[:, 1:])]))
        return cls(tables, seed), replace(schema, lookups=tuple(lookups))

    def in_place_of_codes(self, table: Array, keys: Array) -> Matrix:
        width = table.shape[1] - len(self.tables)
        columns = [
            own[table[:, width + k].astype(np.intp) * _TURNS + _turns(keys, self.seed, k)]
            for k, own in enumerate(self.tables)
        ]
        return with_columns(table[:, :width], np.hstack(columns))
