"""Weights are importances: random draws ignore them, and each row that is drawn carries its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.exact import exact_sum, exact_totals
from skensemble._data.target import read_numbers
from skensemble._runtime.jit import Array


@dataclass(frozen=True)
class Weights:
    rows: Array  # The rows that count.
    importance: Array | None = None  # For each row of the table. None if all are 1.

    @classmethod
    def of(cls, weight: Array, divisor: float | None = None) -> Self:
        """A part of a table is given the `divisor_for` the whole."""
        rows = np.flatnonzero(weight)
        weight = weight / (divisor or divisor_for(exact_sum(weight[rows]), rows.size))
        return cls(rows, None if (weight[rows] == 1).all() else weight)


def read_weights(
    sample_weight: Any, name: str, n_rows: int, divisor: float | None = None
) -> Weights:
    if sample_weight is None:
        return Weights(np.arange(n_rows))
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(n_rows, sample_weight)
    weight = read_numbers(sample_weight, name, n_rows)
    if weight.min() < 0:
        raise ValueError(f"Negative values in {name}, such as in row {weight.argmin()}.")
    if not (weight.any() or divisor):
        raise ValueError(f"All of {name} is zero: at least one weight must be positive.")
    return Weights.of(weight, divisor)


def weigh_classes(dataset: Dataset, class_weight: Any) -> Dataset:
    """Multiply the weights by `class_weight`: a mapping of labels, "balanced" or None."""
    if class_weight is None or dataset.classes is None:
        return dataset
    return with_row_factors(
        dataset, factors_by_class(dataset, class_weight, dataset.weight_or_ones())
    )


def factors_by_class(dataset: Dataset, class_weight: Any, weight: Array) -> Array:
    assert dataset.classes is not None
    factors = np.ones(len(dataset))
    for y in dataset.y.reshape(len(dataset), -1).T:  # As in scikit-learn, labels' factors multiply.
        totals = exact_totals(y, weight, dataset.n_classes)
        factors *= class_factors(class_weight, dataset.classes, totals)[y]
    if not factors.any():
        raise ValueError("class_weight gives every row a weight of zero.")
    return factors


def with_row_factors(dataset: Dataset, factors: Array, divisor: float | None = None) -> Dataset:
    before = dataset.weight_or_ones()
    weights = Weights.of(before * factors, divisor)
    return replace(dataset, weight=weights.importance, sample_weight=before).take(weights.rows)


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return each class's factor, given the exact total of its weights."""
    if not isinstance(class_weight, Mapping):
        return np.array([float(sum(totals) / (len(totals) * (t or 1))) for t in totals])
    labels = classes.tolist()
    # A fold may lack a class, so a spare key is a mistake only when a class lacks one too.
    spare = [key for key in class_weight if key not in labels]
    if spare and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight has the keys {spare}, but the classes are {labels}.")
    factors = np.array([class_weight.get(label, 1) for label in labels], float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, got {class_weight}.")
    if not factors.any():
        raise ValueError("class_weight gives every row a weight of zero.")
    return factors


def divisor_for(total: Fraction, n_rows: int) -> float:
    """Scale weights up to a mean of 1, lest penalties that are counted in rows swamp them."""
    return 1.0 if total >= n_rows else float(total / n_rows)
