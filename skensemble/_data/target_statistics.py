"""Columns with many levels, as numbers: each level's mean target, and how common it is.

A training row's mean comes only from the rows before it in a random order (Prokhorenkova et al.,
2018). With its own target in the mean, a column of unique names would look like a perfect
predictor. Even means from all other folds leak: beside the level's usual mean, they give away
what was left out.
"""

import itertools
from dataclasses import replace

import numpy as np

from skensemble._data.sample import Sample
from skensemble._data.schema import Field, Lookup, Schema, level_keys, with_columns
from skensemble._data.table import Table
from skensemble._runtime.jit import Array

MANY_LEVELS = 50
_VERY_MANY_LEVELS, _MAX_PAIRED = 100, 6
_MAX_CLASSES = 6  # The most common classes get a column each.
_PRIOR_ROWS = 3.0  # A level's mean is shrunk to the overall mean by this many rows' worth.


def with_lookups(
    schema: Schema, table: Table, sample: Sample, pairs: bool
) -> tuple[Schema, Sample]:
    """Add a lookup of plain codes for each column with many levels, and for pairs of the widest."""
    fields, codes = {}, {}
    for j in schema.n_levels:
        column = table.column(j, categorical=True)
        field = Field.learn(column, sample.rows, pool_rare=False)
        if MANY_LEVELS <= len(field.levels) < len(sample):
            fields[j], codes[j] = field, field.encode(column, j)[sample.rows]
    wide = [j for j in fields if pairs and len(fields[j].levels) >= _VERY_MANY_LEVELS]
    widest = sorted(wide, key=lambda j: -len(fields[j].levels))[:_MAX_PAIRED]
    lookups = []
    for positions in [*zip(fields), *itertools.combinations(sorted(widest), 2)]:
        own = tuple(fields[j] for j in positions)
        keys = np.unique(level_keys(own, [codes[j] for j in positions]))
        keys = keys[keys >= 0]
        lookups.append(Lookup(positions, own, keys, np.arange(keys.size + 1.0)[:, None]))
    schema = replace(schema, lookups=tuple(lookups))
    return schema, sample.on(schema.extend(sample.matrix, table))


def targets_to_average(y: Array, class_counts: Array) -> Array:
    """Return the columns whose means per level are wanted. Regression has no class counts."""
    if class_counts.size > 2:
        return (y[:, None] == np.argsort(-class_counts, kind="stable")[:_MAX_CLASSES]).astype(float)
    return y[:, None].astype(float)


def learn_statistics(
    schema: Schema, sample: Sample, targets: Array, units: Array, rng: np.random.Generator
) -> tuple[Schema, Sample]:
    """Take a sample whose lookups give codes, and return it with statistics in their place.

    The rows of one unit, such as a group, know nothing of each other.
    """
    weight, table = sample.weight_or_ones(), sample.matrix.unwrap()
    centred = targets - np.average(targets, 0, weight)
    terms = np.column_stack([np.ones(len(sample)), centred]) * (weight / weight.mean())[:, None]
    n_units, lookups, columns = units.max() + 1, [], []
    for number, lookup in enumerate(schema.lookups):
        column = table[:, [schema.n_columns + number]]
        codes = (column.toarray() if sample.matrix.is_sparse else column).ravel().astype(np.intp)
        level, n_codes = codes[sample.rows], len(lookup.values)
        known = terms * (level < n_codes - 1)[:, None]  # Missing is like a level without rows.
        counts = np.bincount(level, level < n_codes - 1, n_codes)
        values = np.column_stack([counts, shrunk(sums_by(level, known, n_codes))])
        lookups.append(replace(lookup, values=values))

        place = rng.permutation(n_units)[units]
        cells, cell = np.unique(level * n_units + place, return_inverse=True)
        sums = sums_by(cell, known, cells.size)
        before = np.cumsum(sums, axis=0) - sums
        before -= before[np.searchsorted(cells, cells // n_units * n_units)]
        others = np.maximum(counts[level] - np.bincount(cell)[cell], 0)
        columns.append(values[codes])
        columns[-1][sample.rows] = np.column_stack([others, shrunk(before)[cell]])
    matrix = with_columns(table[:, : schema.n_columns], np.hstack(columns))
    return replace(schema, lookups=tuple(lookups)), sample.on(matrix)


def sums_by(index: Array, terms: Array, size: int) -> Array:
    return np.column_stack([np.bincount(index, column, size) for column in terms.T])


def shrunk(sums: Array) -> Array:
    return sums[:, 1:] / (sums[:, :1] + _PRIOR_ROWS)
