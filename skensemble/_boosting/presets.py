"""What Newton boosting does with the parameters that are left at "auto".

No one kind of tree suits all tables, and a table's shape does not tell which will. So a few
candidates are tried on held-out rows, and blended by how they did there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skensemble._boosting.objective import LossObjective
from skensemble._data.dataset import Dataset
from skensemble._data.target_sizes import without_outliers
from skensemble._model.running_sum import RunningSum
from skensemble.losses._per_output import one_of_its_losses
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Tweedie

Settings = dict[str, Any]

TREE_PER_OUTPUT, VECTOR_LEAVES = "one_output_per_tree", "multi_output_tree"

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
    "multi_strategy": TREE_PER_OUTPUT,
    "oblique_splits": False,
}
# A pair's Hessian is small, and has no typical size to count in.
PLAIN_RANKING = PLAIN | {"min_child_weight": 0.001}

MAX_ROWS_FOR_TRIALS = 200_000
MANY_CLASSES, MANY_TARGETS = 10, 5  # From so many on, one tree can serve all.
SAMPLED_ROWS = 1_000_000  # A table of twice as many rows grows each tree on about so many.


class Shape(NamedTuple):
    """All that the presets may know of a table."""

    n_rows: int
    n_columns: int
    n_outputs: int
    softmax_size: int  # If the outputs are three or more classes. Otherwise 1.
    hessian: float  # Of an average row at the start.
    has_outlier: bool  # Which anything random would smear over the rows around it.
    strategy: str  # The `multi_strategy` that the user's other settings or the last fit ask for.


def shape_of(rows: Dataset, objective: LossObjective, n_columns: int, strategy: str) -> Shape:
    n_rows = len(rows)
    is_for_the_mean = isinstance(one_of_its_losses(objective.loss), SquaredError | Tweedie)
    # With a log link an outlier would set the size of every row's Hessian.
    rows = without_outliers(rows) if is_for_the_mean else rows
    raw, has_outlier = RunningSum(objective.baseline, rows).raw, len(rows) < n_rows
    if has_outlier and rows.y.any():
        raw = raw + objective.loss.start(rows.y, raw, rows.weight_or_ones())
    loss = objective.weighted_loss if objective.baseline.size > 1 else objective.scored_loss
    hessian = objective.curvature(loss.derivatives(rows.y, raw)[1])
    if objective.has_classes and objective.softmax_size == 1:
        hessian = np.maximum(hessian, 0.25)  # However rare a class, its rows pull as hard.
    mean = float(np.mean(np.transpose(hessian) * rows.weight_or_ones()))
    return Shape(
        n_rows,
        n_columns,
        objective.baseline.size,
        objective.softmax_size,
        mean,
        has_outlier,
        strategy,
    )


def allows_trials(shape: Shape) -> bool:
    return shape.n_rows <= MAX_ROWS_FOR_TRIALS and not shape.has_outlier


def _usual(shape: Shape) -> Settings:
    rows_per_output = shape.n_rows / shape.softmax_size**2
    return PLAIN | {
        "n_estimators": 1000,
        "n_iter_no_change": 20,
        "min_child_weight": shape.hessian,
        "reg_lambda": shape.hessian * math.sqrt(max(rows_per_output, 500) / 500),
        "category_penalty": 0.5,
    }


def _with_vector_leaves(settings: Settings, shape: Shape) -> Settings:
    """A tree that many classes share has fewer splits for each, and bears longer steps."""
    settings = settings | {"multi_strategy": VECTOR_LEAVES}
    if shape.softmax_size < MANY_CLASSES:
        return settings
    return settings | {"learning_rate": 0.2, "max_depth": max(settings["max_depth"], 6)}


def _is_for_vector_leaves(shape: Shape) -> bool:
    return (
        shape.softmax_size >= MANY_CLASSES
        if shape.strategy == "auto"
        else shape.strategy == VECTOR_LEAVES
    )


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
    if _is_for_vector_leaves(shape):
        settings = _with_vector_leaves(settings, shape)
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


def candidates(shape: Shape, n_directions: int, has_statistics: bool) -> list[list[Settings]]:
    """Return those to try; and then any to try as well, if the last of those has done well.

    Those with random thresholds also get the directions, which are more columns to them.
    """
    usual, random = _usual(shape), {"splitter": "random", "oblique_splits": n_directions > 0}
    deep = {"max_depth": 12, "min_child_weight": 2 * shape.hessian, "n_iter_no_change": 8}
    deep["colsample_bynode"] = min(1, max(0.3, 12 / (shape.n_columns + n_directions)))
    greedy = {"max_depth": _greedy_depth(shape), "category_penalty": 0.1}
    greedy["colsample_bynode"] = min(1, max(0.2, 3 / shape.n_columns))
    shallow = {"max_depth": 4, "colsample_bynode": 0.7, "learning_rate": 0.15}
    held_back = {"reg_lambda": 4 * usual["reg_lambda"]}
    if shape.n_outputs == shape.softmax_size:  # Among several targets, a clean one would lose.
        deep, greedy = deep | held_back | {"learning_rate": 0.15}, greedy | {"learning_rate": 0.125}
        shallow |= {"learning_rate": 0.2, "n_iter_no_change": 15}
    three = [usual | random | deep, usual | greedy, usual | random | shallow]
    if has_statistics:  # Means of a few targets are noisy columns, which call for caution.
        three = [own | held_back | {"learning_rate": 0.1} for own in three]
    shared = [_with_vector_leaves(settings, shape) for settings in three]
    if shape.strategy == "auto" and shape.softmax_size == 1 and shape.n_outputs >= MANY_TARGETS:
        # Targets may have nothing in common. Then few of the directions serve any one of them.
        all_columns = {"colsample_bynode": 1.0} if n_directions else {}
        return [[*shared, three[2]], [three[0] | all_columns, three[1]]]
    return [shared if _is_for_vector_leaves(shape) else three]
