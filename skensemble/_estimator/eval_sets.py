"""Early stopping for members that need to be handed their validation rows, as XGBoost does."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from skensemble._data.table import take_rows
from skensemble._runtime.jit import Array

# XGBoost's, LightGBM's and CatBoost's names.
_PATIENCE = "early_stopping_rounds", "early_stopping_round", "od_wait"
_WEIGHTS = "sample_weight_eval_set", "eval_sample_weight"


def last_step(member: Any) -> Any:
    return last_step(member[-1]) if isinstance(member, Pipeline) else member


def wants_eval_set(member: Any) -> bool:
    last = last_step(member)
    return has_fit_parameter(last, "eval_set") and any(map(last.get_params().get, _PATIENCE))


def fit_with_eval_set(
    member: Any, X: Any, y: Array, weight: Array | None, is_held_out: Array
) -> None:
    """Fit on the other rows. The earlier steps of a pipeline, too, learn from those alone."""
    train, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    X, X_val = take_rows(X, train), take_rows(X, held_out)
    while isinstance(member, Pipeline):
        if len(member) > 1:
            X = (front := member[:-1]).fit_transform(X, y[train])
            X_val, member.steps = front.transform(X_val), [*front.steps, member.steps[-1]]
        member = member[-1]
    given: dict[str, Any] = {"eval_set": [(X_val, y[held_out])]}
    # LightGBM 4.7 warns of `eval_set`, but does not encode the labels in its successor.
    has_labels = is_classifier(member) and np.unique(y).tolist() != [*range(np.unique(y).size)]
    if has_fit_parameter(member, "eval_X") and not has_labels:
        given = {"eval_X": X_val, "eval_y": y[held_out]}
    if has_fit_parameter(member, "verbose"):
        given["verbose"] = False
    if weight is not None:
        given["sample_weight"] = weight[train]
        given |= {name: [weight[held_out]] for name in _WEIGHTS if has_fit_parameter(member, name)}
    member.fit(X, y[train], **given)
