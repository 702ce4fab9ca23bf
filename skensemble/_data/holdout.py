"""Which rows to keep from a model in order to validate it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.table import count_rows
from skensemble._data.target_sizes import has_outlier, is_outlier
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive, hash_each


def find_units(dataset: Dataset) -> Array:
    """Number the sets of rows that no split may separate: groups, or else copies of a row."""
    if dataset.groups is not None:
        return np.unique(dataset.groups, return_inverse=True)[1]
    if dataset.units is None:
        return np.arange(len(dataset))
    # In the sample's own order, in which the caller's has left no trace.
    _, first, units = np.unique(dataset.units[dataset.rows], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[units]


def _units_to_split(dataset: Dataset) -> Array:
    if dataset.groups is not None and np.ptp(dataset.groups) == 0:
        raise ValueError("groups holds a single group, so no group can be held out.")
    return find_units(dataset)


def strata_of(dataset: Dataset) -> Array:
    """Return each row's class; or of several labels, the target in which its own is the rarest."""
    if dataset.n_targets == 1:
        return dataset.y
    share = dataset.y.mean(axis=0)
    return np.where(dataset.y, share, 1 - share).argmin(axis=1)


def spread_units(units: Array, strata: Array | None, order: Array) -> Array:
    """Lay each stratum's units along [0, 1) in this order, by size. Return each row's place."""
    size = np.bincount(units)
    stratum = np.zeros(size.size, np.intp)
    if strata is not None:  # A group of several classes counts for the rarest of them.
        rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
        stratum[:] = rarity.max()
        np.minimum.at(stratum, units, rarity[strata])
    order = order[np.argsort(stratum[order], kind="stable")]
    totals = np.bincount(stratum, size)
    before = (np.cumsum(totals) - totals)[stratum[order]]
    position = np.empty(size.size)
    position[order] = (np.cumsum(size[order]) - size[order] / 2 - before) / totals[stratum[order]]
    return position[units]


def assign_folds(dataset: Dataset, n_folds: int, stratify: bool, rng: np.random.Generator) -> Array:
    """Return each row's fold. With very few units, some folds are empty."""
    units = _units_to_split(dataset)
    strata, order = strata_of(dataset) if stratify else None, rng.permutation(units.max() + 1)
    folds = (spread_units(units, strata, order) * n_folds).astype(np.intp)
    too_few = units.max() < n_folds or np.ptp(folds) == 0  # To share out by size or by class.
    return units % n_folds if too_few else folds


def _order_to_hold_out(dataset: Dataset, units: Array, rng: np.random.Generator) -> Array:
    """Any will do, unless the rows have statistics of the targets before them.

    Then the last come first, lest deep trees read held-out targets from the training rows' means.
    """
    if dataset.turns is None:
        return rng.permutation(units.max() + 1)
    turns = np.empty(units.max() + 1, np.intp)
    turns[units] = dataset.turns[dataset.rows]
    return np.argsort(-turns)


def hold_out(dataset: Dataset, fraction: float, stratify: bool, rng: np.random.Generator) -> Array:
    """Flag about `fraction` of the rows: some of each class if it can spare them, but never all."""
    units = _units_to_split(dataset)
    strata = strata_of(dataset) if stratify else np.zeros(len(dataset), np.intp)
    position = spread_units(units, strata, _order_to_hold_out(dataset, units, rng))
    if not stratify:  # The error on an outlying target would drown out that on all other rows.
        position[np.isin(units, units[has_outlier(dataset.y)])] = 1
    is_held_out = position < fraction
    for stratum in np.setdiff1d(strata, strata[is_held_out]):
        is_held_out |= units == units[np.where(strata == stratum, position, 2).argmin()]
    for stratum in np.setdiff1d(strata[is_held_out], strata[~is_held_out]):
        is_held_out &= units != units[np.where(strata == stratum, position, -1).argmax()]
    return is_held_out


@dataclass(frozen=True)
class KeyedHoldOut:
    """`hold_out` for a table in parts. It takes about a `fraction` of the rows, by their keys."""

    fraction: float
    seed: int
    rare_classes: Array  # They cannot spare a row.
    typical_targets: Array | None

    def flags(self, dataset: Dataset, keys: Array) -> Array:
        flags = hash_each(keys, self.seed) < int(self.fraction * 2**64)
        if self.typical_targets is None:
            return flags & ~np.isin(dataset.y, self.rare_classes)
        # A group stays whole, even if it holds an outlier.
        return (
            flags
            if dataset.groups is not None
            else flags & ~is_outlier(dataset.y, self.typical_targets)
        )


def split_off(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """Return the training and the validation rows. A tiny table may spare none."""
    rng = np.random.default_rng(derive(seed, -1))
    flags = hold_out(dataset, fraction, dataset.classes is not None, rng)
    return (dataset.take(~flags), dataset.take(flags).as_new()) if flags.any() else (dataset, None)


def split_by(splitter: Any, dataset: Dataset) -> list[tuple[Dataset, Dataset]]:
    """Return the training and validation rows of each of a splitter's splits, or a list's."""
    n_rows, splits = count_rows(dataset.X), []
    if hasattr(splitter, "split"):
        groups = {} if dataset.groups is None else {"groups": dataset.by_table_row(dataset.groups)}
        splitter = splitter.split(dataset.X, dataset.by_table_row(dataset.y), **groups)
    for split in splitter:
        train, test = (
            np.isin(dataset.rows, positions_in(rows, n_rows, "validation_splitter"))
            for rows in split
        )
        if (train & test).any():
            raise ValueError("validation_splitter tests on rows that it trains on.")
        if train.any() and test.any():
            splits.append((dataset.take(train), dataset.take(test).as_new()))
    if not splits:
        raise ValueError("validation_splitter must give a split with training and test rows.")
    return splits


def positions_in(rows: Any, n_rows: int, parameter: str) -> Array:
    """Read one side of a split, which may be a mask."""
    try:
        return np.arange(n_rows)[np.asarray(rows) if len(rows) else []]
    except IndexError as error:
        raise ValueError(
            f"{parameter} holds a split that does not suit {n_rows} rows: {error}"
        ) from None
