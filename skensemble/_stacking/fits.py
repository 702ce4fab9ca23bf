"""One member's fit on one set of rows: the unit that is run in parallel and cached."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from skensemble._bagging.base import BaggedClassifier, BaggedRegressor
from skensemble._data.table import take_rows
from skensemble._estimator.members import MemberData, fit_member, fits_all_targets, takes_groups
from skensemble._estimator.parallel import within_budget
from skensemble._model.estimators import Fitted, FittedMultiLabel
from skensemble._runtime.jit import Array


@dataclass(frozen=True)
class Job:
    name: str
    place: str  # For messages, such as "fold 2".
    member: Any
    method: str
    metadata: dict[str, Any]
    train: Array
    test: Array | None = None
    #: Whether this fit on all rows serves the folds too: in their place, or with what it tunes.
    is_shortcut: bool = False


@dataclass(frozen=True)
class Outcome:
    model: Fitted | None
    responses: Array | None
    seconds: float


def run(
    job: Job, data: MemberData, digest: str, keep: bool, fit: Callable[..., Outcome]
) -> Outcome:
    try:
        what = job.member, job.method, job.metadata, job.train, job.test
        return fit(*what, keep or job.test is None, digest, data)
    except Exception as error:
        kind = next((k for k in (ValueError, TypeError) if isinstance(error, k)), RuntimeError)
        said = "\n".join([str(error), *getattr(error, "__notes__", ())])
        raise kind(f"The member {job.name!r} failed on {job.place}: {said}") from error


def fit_and_respond(
    member: Any,
    method: str,
    metadata: dict[str, Any],
    train: Array,
    test: Array | None,
    keep: bool,
    digest: str,
    data: MemberData,
) -> Outcome:
    """Fit a copy of the member. For the cache, `digest` stands for the `data`."""
    member, began = clone(member), time.perf_counter()
    with within_budget(member):
        model = fit_member(member, replace(data, metadata=metadata).take(train), key=0)
        seconds = time.perf_counter() - began
        responses = None if test is None else model.response(method, take_rows(data.X, test))
    return Outcome(model if keep else None, responses, seconds)


def has_oob(member: Any, method: str, data: MemberData) -> bool:
    """Tell whether a fit on all rows will give out-of-bag responses by this method."""
    has_all_rows = (
        not getattr(member, "bootstrap", True) and getattr(member, "max_samples", None) is None
    )
    records = getattr(member, "oob_score", False) and not has_all_rows
    has_classes = data.classes is not None and np.ptp(data.y) > 0
    records = records and (data.y.ndim == 1 or fits_all_targets(member, data))
    suits = method == ("predict_proba" if has_classes else "predict")
    return bool(records) and suits and (data.groups is None or takes_groups(member))


def oob_responses(model: Any) -> Array:
    """Return a member's out-of-bag responses, with NaN for rows that were never left out."""
    member = model.estimator
    if hasattr(member, "oob_prediction_"):
        responses = np.array(member.oob_prediction_, float).reshape(len(member.oob_prediction_), -1)
    elif isinstance(model, FittedMultiLabel):  # Rows × classes × targets.
        responses = np.array(member.oob_decision_function_[:, -1], float)
    else:
        responses = np.zeros((len(member.oob_decision_function_), model.n_classes))
        responses[:, model.seen] = member.oob_decision_function_
    is_ours = isinstance(member, BaggedClassifier | BaggedRegressor)
    if not is_ours and hasattr(member, "estimators_samples_"):  # scikit-learn writes zeros there.
        drawn = np.concatenate([np.unique(rows) for rows in member.estimators_samples_])
        responses[np.bincount(drawn, minlength=len(responses)) == len(member.estimators_)] = np.nan
    return responses
