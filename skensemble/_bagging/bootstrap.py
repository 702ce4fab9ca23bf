"""Which rows and columns each member is fitted on."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.holdout import find_units
from skensemble._data.table import count_rows
from skensemble._estimator.base import check_fitted
from skensemble._estimator.rules import count_of
from skensemble._model.draws import Draws
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive


def row_draws(dataset: Dataset, max_samples: Any, replace: bool, balance: bool) -> Draws:
    unit_of_row = None
    if balance and dataset.groups is not None:
        raise ValueError("balance_classes draws rows, and groups draws groups: choose one.")
    if balance and dataset.n_targets > 1:
        raise ValueError("balance_classes needs y to be one target. Use class_weight instead.")
    if not balance and (units := find_units(dataset)).max() + 1 < len(dataset):
        unit_of_row = units
    n_units = len(dataset) if unit_of_row is None else unit_of_row.max() + 1
    strata = [np.arange(n_units)]
    if balance:
        strata = [np.flatnonzero(dataset.y == label) for label in np.unique(dataset.y)]
    total = min(stratum.size for stratum in strata) * len(strata)
    is_count = isinstance(max_samples, numbers.Integral)
    size = int(max_samples) if is_count else count_of(max_samples, total, "max_samples")
    if size > total and not replace:
        raise ValueError(
            f"max_samples={max_samples}, but there are only {total} to draw from without bootstrap."
        )
    return Draws(strata, max(1, size // len(strata)), replace, unit_of_row)


def by_table_row(draws: Draws, dataset: Dataset) -> Draws:
    """Count draws by the rows of the caller's table, in which copies are drawn together."""
    unit_of = np.full(count_rows(dataset.X), -1)
    originals = np.arange(unit_of.size) if dataset.units is None else dataset.units
    own = np.arange(len(dataset)) if draws.unit_of_row is None else draws.unit_of_row
    unit_of[originals[dataset.rows]] = own
    return dataclasses.replace(draws, unit_of_row=unit_of[originals])


def samples_of(bagger: Any) -> list[Array]:
    check_fitted(bagger)
    if not hasattr(bagger, "_draws"):
        raise AttributeError("Models of version 0.1 did not keep estimators_samples_. Fit again.")
    keys = (derive(bagger._checkpoint.seed, k) for k in range(bagger.n_estimators_))
    return [np.repeat(np.arange(own.size), own) for own in map(bagger._draws.counts, keys)]


def column_draws(bagger: Any) -> Draws | None:
    """Return None if each member has every column."""
    amount, replace = bagger.max_features, bool(bagger.bootstrap_features)
    if amount == 1 and not isinstance(amount, numbers.Integral) and not replace:
        return None
    if not hasattr(bagger, "n_features_in_"):
        raise ValueError("max_features and bootstrap_features need X to be a table with columns.")
    n_columns = bagger.n_features_in_
    return Draws([np.arange(n_columns)], count_of(amount, n_columns, "max_features"), replace)


def columns_for(draws: Draws | None, key: int) -> Array | None:
    return None if draws is None else np.flatnonzero(draws.counts(derive(key, -1)))


def features_of(bagger: Any) -> list[Array]:
    check_fitted(bagger)
    keys = [derive(bagger._checkpoint.seed, k) for k in range(bagger.n_estimators_)]
    drawn = (columns_for(vars(bagger).get("_column_draws"), key) for key in keys)
    return [np.arange(bagger.n_features_in_) if own is None else own for own in drawn]
