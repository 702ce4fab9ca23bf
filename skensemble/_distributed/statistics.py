"""Target statistics from sums that can be merged.

Rows on many machines cannot be put in one random order. So each is dealt into one of a few turns,
and its level's mean comes from the earlier turns alone.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder, TargetEncoding, with_columns
from skensemble._data.matrix import Matrix
from skensemble._data.target_encoding import (
    EncodingConfig,
    prior_rows,
    statistics_of,
    sums_by,
    targets_to_average,
    terms_of,
    with_values,
)
from skensemble._distributed.summary import DatasetSummary
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import hash_each

_N_FOLDS = 8


def with_level_codes(
    encoder: DataEncoder, summary: DatasetSummary, coverage: EncodingConfig, n_copies: int
) -> DataEncoder:
    """Add a lookup of plain codes for each column with many levels."""
    lookups = []
    for position in encoder.n_levels:
        found = summary.columns[position].levels
        assert found
        names, counts, n_uncounted = found.tally(n_copies)
        field = coverage.field(names, counts, encoder.fields[position], n_uncounted)
        if field.levels:
            codes = np.arange(len(field.levels) + 1)
            lookups.append(
                TargetEncoding((position,), (field,), codes[:-1], codes[:, None].astype(float))
            )
    return replace(encoder, lookups=tuple(lookups))


def sums_by_fold(
    dataset: Dataset, keys: Array, encoder: DataEncoder, n_classes: int, typical: Array | None
) -> Array:
    """Return an array for each lookup: the sums of `terms_of`, by level and turn."""
    targets, table = targets_to_average(dataset.y, n_classes, typical), dataset.matrix.unwrap()
    terms = terms_of(
        targets - (0 if typical is None else np.median(typical)), dataset.weight_or_ones()
    )
    sums = np.empty(len(encoder.lookups), object)
    for k, lookup in enumerate(encoder.lookups):
        cells = table[:, encoder.n_columns + k].astype(np.intp) * _N_FOLDS + _folds(keys, k)
        sums[k] = sums_by(cells, terms, len(lookup.values) * _N_FOLDS).reshape(
            -1, _N_FOLDS, terms.shape[1]
        )
    return sums


def _folds(keys: Array, lookup: int) -> Array:
    return (hash_each(keys, lookup) % np.uint64(_N_FOLDS)).astype(np.intp)


def centre(sums: Array) -> None:
    """Make the sums those of centred targets, and of weights with a mean of 1."""
    n_rows, weight, *targets, _ = sums.sum(axis=(0, 1))
    means = np.array(targets) / weight
    sums[..., -1] += sums[..., 1] * (means @ means) - 2 * sums[..., 2:-1] @ means
    sums[..., 2:-1] -= sums[..., 1:2] * means
    sums[..., 1:] *= n_rows / weight


@dataclass(frozen=True)
class Statistics:
    """For each lookup, what a training row of each level and turn may know."""

    tables: list[Array]

    @classmethod
    def learn(
        cls, encoder: DataEncoder, all_sums: Array, with_counts: bool
    ) -> tuple[Self, DataEncoder]:
        """Return them, and the schema for new rows, which may know all turns."""
        tables, lookups = [], []
        for lookup, sums in zip(encoder.lookups, all_sums):
            sums[-1] = 0  # Missing is like a level without rows.
            whole, before = (
                sums.sum(axis=1),
                (sums.cumsum(axis=1) - sums).reshape(-1, sums.shape[2]),
            )
            prior = prior_rows(whole)
            lookups.append(with_values(lookup, whole, prior, with_counts))
            tables.append(
                statistics_of(before, (whole[:, 0] - 1).repeat(_N_FOLDS), prior, with_counts)
            )
        return cls(tables), replace(encoder, lookups=tuple(lookups))

    def in_place_of_codes(self, table: Array, keys: Array) -> Matrix:
        width = table.shape[1] - len(self.tables)
        columns = [
            own[table[:, width + k].astype(np.intp) * _N_FOLDS + _folds(keys, k)]
            for k, own in enumerate(self.tables)
        ]
        return with_columns(table[:, :width], np.hstack(columns))
