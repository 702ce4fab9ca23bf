"""From `cv` to lists of training and test rows, as positions in the caller's table."""

from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.holdout import assign_folds, positions_in
from skensemble._data.table import is_every_row, take_rows
from skensemble._estimator.members import MemberData
from skensemble._runtime.jit import Array

Split = tuple[Array, Array]


def content_folds(
    dataset: Dataset, used: Array, n_folds: int, stratify: bool, seed: int
) -> list[Split]:
    """Deal a sample into shuffled folds, and put each `used` row with its group or its copies."""
    folds = assign_folds(dataset, n_folds, stratify, np.random.default_rng(seed))
    if np.ptp(folds) == 0:
        raise ValueError("Folds need at least two distinct rows, but X has 1 sample.")
    units = np.arange(dataset.matrix.n_rows) if dataset.units is None else dataset.units
    fold_of_unit = np.empty(units.size, np.intp)
    fold_of_unit[units[dataset.rows]] = folds
    folds = fold_of_unit[units[used]]
    return [(used[folds != fold], used[folds == fold]) for fold in np.unique(folds)]


def given_folds(cv: Any, data: MemberData, used: Array, groups: Any, metadata: Any) -> list[Split]:
    """Run a splitter on the rows in use, or take a list of splits and keep those rows."""
    n_rows = len(data.y)
    if hasattr(cv, "split"):
        part = data.take(used)
        if groups is not None:
            metadata = {"groups": groups, **metadata}
        if not is_every_row(used, n_rows):
            if hasattr(cv, "test_fold"):  # PredefinedSplit names rows by position.
                return given_folds(list(cv.split()), data, used, groups, {})
            metadata = {name: take_rows(values, used) for name, values in metadata.items()}
        splits = [(used[a], used[b]) for a, b in cv.split(part.X, part.y, **metadata)]
    else:
        splits = [tuple(positions_in(rows, n_rows, "cv") for rows in split) for split in cv]
        splits = [(a[np.isin(a, used)], b[np.isin(b, used)]) for a, b in splits]
    splits = [(train, test) for train, test in splits if test.size]
    if not splits or not all(train.size for train, _ in splits):
        raise ValueError("cv must give at least one split, and training rows for each.")
    for number, (train, test) in enumerate(splits):
        if np.isin(test, train).any():
            raise ValueError(
                f"Split {number} of cv tests on rows that it trains on. To do so on purpose, "
                'use cv="insample".'
            )
    return splits
