"""The one table of the values that each parameter may take."""

import functools
import inspect
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from skensemble._data.bins import MAX_BINS
from skensemble._data.categories import MAX_CATEGORIES
from skensemble._estimator.rules import (
    AUTO,
    CALLABLE,
    DICT,
    ESTIMATOR,
    FLAG,
    LIST,
    NONE,
    SHARE,
    Rule,
    instance,
    one_of,
    real,
    whole,
    with_methods,
)
from skensemble._model.draws import MOST_DRAWS
from skensemble.distributions._base import Distribution
from skensemble.distributions._names import DISTRIBUTIONS
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._names import CLASSIFICATION_LOSSES, REGRESSION_LOSSES

_SCORER_NAME = Rule("scorer name", lambda v: isinstance(v, str) and v in get_scorer_names())
_NON_ZERO = Rule("non-zero int", lambda v: whole(-(2**16), 2**16).allows(v) and v != 0)
_LEVEL = real(0, 1, "()")
_SPLITS = with_methods("splitter", "split", "get_n_splits") | LIST
_CLUSTERERS = Rule(
    "list of clusterers",
    lambda v: isinstance(v, list | tuple) and bool(v) and all(map(ESTIMATOR.allows, v)),
)
_CLASSIFICATION_LOSS = one_of(*CLASSIFICATION_LOSSES) | instance(
    "ClassificationLoss", ClassificationLoss
)
_REGRESSION_LOSS = one_of(*REGRESSION_LOSSES) | Rule(
    "regression Loss", lambda v: isinstance(v, Loss) and not isinstance(v, ClassificationLoss)
)

#: By a parameter's name, or by "Estimator.name" where estimators differ; that entry also holds for
#: the estimator's twins, such as its regressor. "auto" is allowed wherever it is the default.
RULES = {
    "algorithm": one_of("discrete", "real"),
    "alpha": _LEVEL | NONE,
    "balance_classes": FLAG,
    "bootstrap": FLAG,
    "bootstrap_features": FLAG,
    "categorical_features": one_of("from_dtype") | LIST | NONE,
    "category_penalty": real(0),
    "ccp_alpha": real(0),
    "class_weight": DICT | one_of("balanced") | NONE,
    "RandomForestOOB.class_weight": DICT | one_of("balanced", "balanced_subsample") | NONE,
    "colsample_bylevel": SHARE,
    "colsample_bynode": SHARE,
    "colsample_bytree": SHARE,
    "contamination": real(0, 0.5, "(]"),
    "criterion": one_of("gini", "entropy", "log_loss"),
    "RandomForestOOBRegressor.criterion": one_of("squared_error", "absolute_error", "poisson"),
    "cv": whole(2) | _SPLITS | one_of("oob", "prefit", "insample") | NONE,
    "distribution": one_of(*DISTRIBUTIONS) | instance("Distribution", Distribution),
    "early_stopping": FLAG | AUTO,
    "estimator": ESTIMATOR | NONE,
    "estimators": instance("list of (str, estimator)", list, tuple) | NONE,
    "ConsensusClustering.estimators": _CLUSTERERS | NONE,
    "final_estimator": ESTIMATOR | NONE,
    "gamma": real(0),
    "init": ESTIMATOR | one_of("zero") | NONE,
    "interaction_cst": one_of("pairwise", "no_interactions") | LIST | NONE,
    "learning_rate": real(0, 100, "(]"),
    "line_search": one_of("leaf", "tree"),
    "loss": _CLASSIFICATION_LOSS,
    "AdaBoostStumpsRegressor.loss": one_of("linear", "square", "exponential"),
    "GradientBoostingTreeRegressor.loss": _REGRESSION_LOSS,
    "NewtonBoostRegressor.loss": _REGRESSION_LOSS,
    "max_bins": whole(2, MAX_BINS),
    "GradientBoostingTree.max_bins": whole(2, MAX_BINS) | NONE,
    "RandomForestOOB.max_bins": whole(2, MAX_BINS) | NONE,
    "max_categories": whole(1, MAX_CATEGORIES),
    "max_delta_step": real(0, ends="[]") | NONE,
    "max_depth": whole(1) | NONE,
    "max_features": whole(1) | SHARE | one_of("sqrt", "log2") | NONE,
    "BaggingOOB.max_features": whole(1) | SHARE,
    "max_leaf_nodes": whole(2) | NONE,
    "max_samples": whole(1, MOST_DRAWS) | real(0, 100, "(]") | NONE,
    "AnomalyForest.max_samples": whole(1) | SHARE,
    "ConsensusClustering.max_samples": whole(2, 10_000),
    "memory": instance("path", str, Path) | with_methods("joblib.Memory", "cache") | NONE,
    "method": one_of("mean", "vote", "best", "bma", "bmc", "greedy"),
    "KFoldBlenderRegressor.method": one_of("mean", "best", "bma", "bmc", "greedy"),
    "min_child_weight": real(0),
    "min_impurity_decrease": real(0),
    "min_samples_leaf": whole(1),
    "GradientBoostingTree.min_samples_leaf": whole(1) | _LEVEL,
    "RandomForestOOB.min_samples_leaf": whole(1) | _LEVEL,
    "min_samples_split": whole(2) | SHARE,
    "min_weight_fraction_leaf": real(0, 0.5, "[]"),
    "monotonic_cst": DICT | LIST | NONE,
    "multi_strategy": one_of("one_output_per_tree", "multi_output_tree"),
    "n_clusters": whole(1, 1000),
    "n_draws": whole(1),
    "n_estimators": whole(1),
    "BaggingOOB.n_estimators": whole(1) | AUTO,
    "RandomForestOOB.n_estimators": whole(1) | AUTO,
    "n_folds": whole(1, 100),
    "n_iter_no_change": whole(1),
    "n_jobs": _NON_ZERO | NONE,
    "n_landmarks": whole(1, 5000),
    "n_steps": whole(1),
    "ndcg_at": whole(1) | NONE,
    "oblique_splits": Rule("False", lambda v: FLAG.allows(v) and not v),
    "offset_column": instance("str", str) | whole(0) | NONE,
    "oob_importance": FLAG,
    "output": one_of("scaled", "trees"),
    "oob_score": FLAG | CALLABLE,
    "param_grid": DICT | LIST | NONE,
    "passthrough": FLAG,
    "power": real(1, 2, "[]"),
    "preset": one_of("auto", "plain"),
    "NewtonBoost.preset": one_of("auto", "plain") | instance("list", list, tuple),
    "prior": LIST | DICT | NONE,
    "quantile": _LEVEL
    | Rule(
        "list", lambda v: LIST.allows(v) and hasattr(v, "__len__") and all(map(_LEVEL.allows, v))
    ),
    "random_state": whole(0, 2**32 - 1) | instance("RandomState", np.random.RandomState) | NONE,
    "refit": FLAG,
    "reg_alpha": real(0),
    "reg_lambda": real(0),
    "sampling_method": one_of("uniform", "gradient_based"),
    "scoring": _SCORER_NAME | CALLABLE | NONE,
    "NewtonBoostRanker.scoring": NONE,
    "scoring_rule": one_of("log", "crps"),
    "sketch": one_of("global", "local"),
    "sketch_eps": real(0, 1, "()"),
    "splitter": one_of("best", "random"),
    "stack_method": one_of("auto", "predict_proba", "decision_function", "predict"),
    "subsample": SHARE,
    "tol": real(0) | NONE,
    "tree_method": one_of("hist", "exact", "approx"),
    "validation_fraction": real(0, 1, "()") | NONE,
    "validation_splitter": _SPLITS | NONE,
    "verbose": whole(0) | FLAG,
    "voting": one_of("soft", "hard"),
    "warm_start": FLAG,
}


@functools.cache
def rules_of(cls: type) -> dict[str, Rule]:
    """Return the rule of each parameter of one of our estimators, or of the one it derives from."""
    ours = next(base for base in cls.__mro__ if base.__module__.startswith("skensemble."))
    family, rules = ours.__name__.removesuffix("Regressor"), {}
    for name, parameter in inspect.signature(ours).parameters.items():
        keys = f"{ours.__name__}.{name}", f"{family}.{name}", name
        rule = RULES[next((key for key in keys if key in RULES), name)]
        needs_auto = parameter.default == "auto" and not rule.allows("auto")
        rules[name] = rule | AUTO if needs_auto else rule
    return rules


def check_parameters(estimator: Any) -> None:
    cls: type = type(estimator)
    for name, rule in rules_of(cls).items():
        if not rule.allows(value := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter of {cls.__name__} must be {rule.text}. "
                f"Got {value!r} instead."
            )
