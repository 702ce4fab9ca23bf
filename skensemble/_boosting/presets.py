"""What Newton boosting does with the parameters that are left at "auto".

No one kind of tree suits all tables, and a table's shape does not tell which will. So a few
candidates are tried on held-out rows, and blended by how they did there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skensemble._boosting.objective import LossObjective
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import is_outlier
from skensemble._model.running_sum import RunningSum
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Tweedie

Settings = dict[str, Any]

PLAIN: Settings = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "n_iter_no_change": 10,
    "max_depth": 6,
    "min_child_weight": 1.0,
    "reg_lambda": 1.0,
    "subsample": 1.0,
    "sampling_method": "uniform",
    "colsample_bynode": 1.0,
    "splitter": "best",
    "category_penalty": 0.0,
}
# A pair's Hessian is small, and has no typical size to count in.
PLAIN_RANKING = PLAIN | {"min_child_weight": 0.001}

MAX_ROWS_FOR_TRIALS = 200_000
SAMPLED_ROWS = 1_000_000  # A table of twice as many rows grows each tree on about so many.


class Shape(NamedTuple):
    """All that the presets may know of a table."""

    n_rows: int
    n_columns: int
    n_outputs: int
    hessian: float  # Of an average row at the start.
    has_outlier: bool  # Which anything random would smear over the rows around it.


def shape_of(rows: Dataset, objective: LossObjective, n_columns: int) -> Shape:
    n_rows, raw = len(rows), RunningSum(objective.baseline, rows).raw
    is_for_the_mean = isinstance(objective.loss, SquaredError | Tweedie)
    if has_outlier := is_for_the_mean and bool(is_outlier(rows.y).any()):
        # With a log link it would set the size of every row's Hessian.
        is_typical = ~is_outlier(rows.y)
        rows, raw = rows.take(is_typical), raw[is_typical]
        if rows.y.any():
            raw = raw + objective.loss.start(rows.y, raw, rows.weight_or_ones())
    hessian = objective.curvature(objective.scored_loss.derivatives(rows.y, raw)[1])
    if objective.has_classes and raw.ndim == 1:  # However rare a class, its rows pull as hard.
        hessian = np.maximum(hessian, 0.25)
    mean = float(np.mean(np.transpose(hessian) * rows.weight_or_ones()))
    return Shape(n_rows, n_columns, objective.baseline.size, mean, has_outlier)


def allows_trials(shape: Shape) -> bool:
    return shape.n_rows <= MAX_ROWS_FOR_TRIALS and not shape.has_outlier


def _usual(shape: Shape) -> Settings:
    rows_per_output = shape.n_rows / shape.n_outputs**2
    return PLAIN | {
        "n_estimators": 1000,
        "n_iter_no_change": 20,
        "min_child_weight": shape.hessian,
        "reg_lambda": shape.hessian * math.sqrt(max(rows_per_output, 500) / 500),
        "category_penalty": 0.5,
    }


def _greedy_depth(shape: Shape) -> int:
    return min(max(round(math.log2(shape.n_rows)) - 6, 4), 8)


def single_model(shape: Shape, stops: bool) -> Settings:
    """Return the settings to use, for when there can be no trials."""
    settings = _usual(shape) | {
        "max_depth": _greedy_depth(shape),
        "colsample_bynode": 1.0 if shape.has_outlier else 0.5,
    }
    if shape.n_rows >= 2 * SAMPLED_ROWS:
        share = max(SAMPLED_ROWS / shape.n_rows, 0.1)
        settings |= {"subsample": share, "sampling_method": "gradient_based"}
    return settings if stops else settings | {"n_estimators": PLAIN["n_estimators"]}


def for_own_sampling(settings: Settings, by_gradient: bool) -> Settings:
    """A share of rows suits only its own method, so a user who sets either gets neither of ours."""
    if by_gradient:
        return settings | {"subsample": 0.25}
    if settings["sampling_method"] == "uniform":
        return settings
    return settings | {"subsample": 1.0, "sampling_method": "uniform"}


def for_ranking(total_hessian: float) -> Settings:
    return PLAIN | {
        "n_estimators": 300,
        "learning_rate": 0.05,
        "n_iter_no_change": 50,
        "min_child_weight": min(0.5, total_hessian / 100),  # A few queries have less in all.
        "subsample": 0.8,
        "colsample_bynode": 0.5,
        "splitter": "random",
        "category_penalty": 0.5,
    }


def candidates(shape: Shape) -> list[Settings]:
    usual, random = _usual(shape), {"splitter": "random"}
    deep = {"max_depth": 12, "min_child_weight": 2 * shape.hessian, "n_iter_no_change": 8}
    deep["colsample_bynode"] = min(1, max(0.3, 12 / shape.n_columns))
    greedy = {"max_depth": _greedy_depth(shape), "category_penalty": 0.1}
    greedy["colsample_bynode"] = min(1, max(0.2, 3 / shape.n_columns))
    shallow = {"max_depth": 4, "colsample_bynode": 0.7, "learning_rate": 0.15}
    return [usual | random | deep, usual | greedy, usual | random | shallow]
