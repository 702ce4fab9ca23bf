"""Target encodings from sums that can be merged.

Rows on many machines cannot be put in one random order. So each is dealt into one of a few folds,
and its category's mean comes from the folds before its own.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder, TargetEncoding, with_columns
from skensemble._data.matrix import Matrix
from skensemble._data.target_encoding import (
    EncodingConfig,
    TargetTransform,
    has_signal,
    prior_rows,
    statistics_of,
    sums_by,
    terms_of,
    with_values,
)
from skensemble._distributed.summary import DatasetSummary
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import hash_each

_N_FOLDS = 8


def with_category_codes(
    encoder: DataEncoder, summary: DatasetSummary, config: EncodingConfig, n_copies: int
) -> DataEncoder:
    """Add an encoding of plain codes for each column with many categories."""
    target_encodings = []
    for position in encoder.n_categories:
        found = summary.columns[position].categories
        assert found
        names, counts, n_uncounted = found.tally(n_copies)
        field = config.field(names, counts, encoder.columns[position], n_uncounted)
        if field.categories:
            codes = np.arange(len(field.categories) + 1)
            target_encodings.append(
                TargetEncoding((position,), (field,), codes[:-1], codes[:, None].astype(float))
            )
    return encoder.extended(*target_encodings)


def sums_by_fold(
    dataset: Dataset, keys: Array, encoder: DataEncoder, transform: TargetTransform
) -> Array:
    """Return an array for each encoding: the sums of `terms_of`, by category and fold."""
    (targets, weight), table = transform(dataset), dataset.matrix.unwrap()
    terms = terms_of(targets - transform.centre, weight)
    sums = np.empty(len(encoder.target_encodings), object)
    for k, encoding in enumerate(encoder.target_encodings):
        cells = table[:, k - sums.size].astype(np.intp) * _N_FOLDS + _folds(keys, k)
        sums[k] = sums_by(cells, terms, len(encoding.values) * _N_FOLDS).reshape(
            -1, _N_FOLDS, terms.shape[1]
        )
    return sums


def _folds(keys: Array, encoding: int) -> Array:
    return (hash_each(keys, encoding) % np.uint64(_N_FOLDS)).astype(np.intp)


def _centre(sums: Array) -> None:
    """Make the sums those of centred targets, and of weights with a mean of 1."""
    n_rows, weight, *targets, _ = sums.sum(axis=(0, 1))
    means = np.array(targets) / weight
    sums[..., -1] += sums[..., 1] * (means @ means) - 2 * sums[..., 2:-1] @ means
    sums[..., 2:-1] -= sums[..., 1:2] * means
    sums[..., 1:] *= n_rows / weight


@dataclass(frozen=True)
class FoldEncoding:
    """For each encoding, what a training row of each category and fold may know."""

    tables: list[Array]

    @classmethod
    def learn(
        cls, coder: DataEncoder, all_sums: Array, with_counts: bool
    ) -> tuple[DataEncoder, Self, DataEncoder]:
        """Return the coder of the columns that have signal, this, and the encoder for new rows."""
        coded, tables, encodings = [], [], []
        for encoding, sums in zip(coder.target_encodings, all_sums):
            _centre(sums)
            if not has_signal(sums.sum(axis=1)):
                continue
            sums[-1] = 0  # Missing is like a category without rows.
            whole, before = (
                sums.sum(axis=1),
                (sums.cumsum(axis=1) - sums).reshape(-1, sums.shape[2]),
            )
            prior, n_others = prior_rows(whole), (whole[:, 0] - 1).repeat(_N_FOLDS)
            coded.append(encoding)
            tables.append(statistics_of(before, n_others, prior, with_counts))
            encodings.append(with_values(encoding, whole, prior, with_counts))
        plain = replace(coder, derived=coder.derived[: -len(all_sums)])
        return plain.extended(*coded), cls(tables), plain.extended(*encodings)

    def in_place_of_codes(self, table: Array, keys: Array) -> Matrix:
        width = table.shape[1] - len(self.tables)
        columns = [
            own[table[:, width + k].astype(np.intp) * _N_FOLDS + _folds(keys, k)]
            for k, own in enumerate(self.tables)
        ]
        return with_columns(table[:, :width], np.hstack(columns))
