"""What Newton boosting does with the parameters that are left at "auto".

No one kind of tree suits all tables, and a table's shape does not tell which will. So a few
recipes are tried on held-out rows, and blended by how they did there.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from skensemble._data.dataset import Dataset
from skensemble._estimator.parallel import BLAS
from skensemble._runtime.jit import Array
from skensemble.losses._base import ClassificationLoss, Loss

Recipe = dict[str, Any]

PLAIN: Recipe = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "n_iter_no_change": 10,
    "max_depth": 6,
    "min_child_weight": 1.0,
    "reg_lambda": 1.0,
    "subsample": 1.0,
    "colsample_bynode": 1.0,
    "splitter": "best",
    "category_penalty": 0.0,
}
# A pair's Hessian is small, and has no typical size to count in.
PLAIN_RANKING = PLAIN | {"min_child_weight": 0.001}

MAX_ROWS_FOR_TRIALS = 200_000
TRIAL_FRACTION = 0.2
LEVEL_SMOOTHING = 10  # In rows, per unit of `category_penalty`.

_PRIOR_ROWS = 10  # How many rows' worth of evidence it takes to move the weights away from equal.
_LEAST_SHARE = 0.15  # A recipe with less of the weight is not worth fitting again.
_CHANCE, _LEAST_TRUST = 4, 0.05  # A squared t-statistic that noise reaches; a factor.


class Shape(NamedTuple):
    """All that the recipes may know of a table."""

    n_rows: int
    n_columns: int
    n_outputs: int
    hessian: float  # Of an average row at the start.
    has_far_target: bool  # Which anything random would smear over the rows around it.


def count_trials(n_rows: int) -> int:
    """One hold-out of a small table is noisy. Of a tiny one, even three would tell little."""
    return 3 if 500 < n_rows <= 2500 else 1


def _usual(shape: Shape) -> Recipe:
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


def single_recipe(shape: Shape, stops: bool) -> Recipe:
    """Return the all-round recipe, for when there can be no trials."""
    recipe = _usual(shape) | {
        "max_depth": _greedy_depth(shape),
        "colsample_bynode": 1.0 if shape.has_far_target else 0.5,
    }
    return recipe if stops else recipe | {"n_estimators": PLAIN["n_estimators"]}


def ranking_recipe(total_hessian: float) -> Recipe:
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


def recipes_to_try(shape: Shape) -> list[Recipe]:
    usual, random = _usual(shape), {"splitter": "random"}
    deep = {"max_depth": 12, "min_child_weight": 2 * shape.hessian, "n_iter_no_change": 8}
    deep["colsample_bynode"] = min(1, max(0.3, 12 / shape.n_columns))
    greedy = {"max_depth": _greedy_depth(shape), "category_penalty": 0.1}
    greedy["colsample_bynode"] = min(1, max(0.2, 3 / shape.n_columns))
    shallow = {"max_depth": 4, "colsample_bynode": 0.7, "learning_rate": 0.15}
    return [usual | random | deep, usual | greedy, usual | random | shallow]


def blend_weights(loss: Loss, rows: Dataset, start: Array, sums: Array) -> Array:
    """Return the weights, not negative, with which ``start + Σ weight × sums`` best fits the rows.

    Their total is free, so it also serves as a temperature.
    """
    equal, weight = np.full(len(sums), 1 / len(sums)), rows.weight_or_ones()
    weight = weight / weight.mean()

    def raw(weights: Array) -> Array:
        return start + np.einsum("m,m...->...", weights, sums)

    if not isinstance(loss, ClassificationLoss):  # Make it a log-likelihood, whatever y's unit.
        weight /= 2 * abs(rows.mean(loss.value(rows.y, raw(equal)))) or 1.0

    def objective(weights: Array) -> tuple[float, Array]:
        scores, distance = raw(weights), weights - equal
        pull = (loss.derivatives(rows.y, scores)[0].T * weight).T
        total = (loss.value(rows.y, scores) * weight).sum() + _PRIOR_ROWS * (distance**2).sum() / 2
        return total, (sums * pull).reshape(len(sums), -1).sum(axis=1) + _PRIOR_ROWS * distance

    with BLAS.limited(1):  # Once woken, its threads would spin beside ours for a while.
        weights = minimize(objective, equal, jac=True, bounds=[(0, 1.5)] * len(sums)).x
    weights = weights if weights.any() else equal * _LEAST_TRUST
    kept = np.where(weights >= _LEAST_SHARE * weights.sum(), weights, 0)
    return kept * weights.sum() / kept.sum() * _trust(loss, rows, start, raw(weights))


def _trust(loss: Loss, rows: Dataset, start: Array, raw: Array) -> float:
    """Shrink a model whose gain on the rows could be chance (James and Stein, 1961).

    These rows chose its rounds and weights, so even on pure noise it would seem to gain a little.
    """
    if not loss.has_hessian:  # Gradients that are mere signs say nothing of the size of a gain.
        return 1.0
    before, after = (
        (loss.derivatives(rows.y, scores)[0] * (raw - start)).reshape(len(rows), -1).sum(axis=1)
        * rows.weight_or_ones()
        for scores in (start, raw)
    )
    chance = _CHANCE * min(len(rows) / 120, 1)  # A handful of rows could never prove a gain.
    signal, noise = (after - before).sum() ** 2, chance * np.square(after).sum()
    return max(1 - noise / signal, _LEAST_TRUST) if signal else 1.0
