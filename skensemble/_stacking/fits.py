"""One member's fit on one set of rows: the unit that is run in parallel and cached."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from skensemble._bagging.bagger import Bagger
from skensemble._data.table import take_rows
from skensemble._estimator.members import FittedEstimator, MemberData, fit_member, takes_groups
from skensemble._estimator.parallel import within_budget
from skensemble._runtime.jit import Array
from skensemble._runtime.records import saved_as


@dataclass(frozen=True)
class Job:
    name: str
    place: str  # For messages, such as "fold 2".
    member: Any
    method: str
    metadata: dict[str, Any]
    train: Array
    test: Array | None = None


@dataclass(frozen=True)
class Outcome:
    model: FittedEstimator | None
    answers: Array | None
    seconds: float


def run(
    job: Job, data: MemberData, digest: str, keep: bool, fit: Callable[..., Outcome]
) -> Outcome:
    try:
        what = job.member, job.method, job.metadata, job.train, job.test
        return fit(*what, keep or job.test is None, digest, data)
    except Exception as error:
        kind = next((k for k in (ValueError, TypeError) if isinstance(error, k)), RuntimeError)
        raise kind(f"The member {job.name!r} failed on {job.place}: {error}") from error


def fit_and_answer(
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
        answers = None if test is None else model.answer(method, take_rows(data.X, test))
    return Outcome(model if keep else None, answers, seconds)


def has_oob(member: Any, method: str, data: MemberData) -> bool:
    """Tell whether a fit on all rows will give honest out-of-bag answers by this method."""
    records = isinstance(member, Bagger) or bool(getattr(member, "oob_score", False))
    has_classes = data.classes is not None and np.ptp(data.y) > 0
    suits = method == ("predict_proba" if has_classes else "predict")
    return records and suits and (data.groups is None or takes_groups(member))


def oob_answers(model: FittedEstimator) -> Array:
    """Return a member's out-of-bag answers, with NaN for rows that were never left out."""
    member = model.estimator
    if model.seen is None:
        answers = np.array(member.oob_prediction_, float)[:, None]
    else:
        answers = np.zeros((len(member.oob_decision_function_), model.n_classes))
        answers[:, model.seen] = member.oob_decision_function_
    if hasattr(member, "estimators_samples_"):  # scikit-learn writes zeros for those rows.
        drawn = np.concatenate([np.unique(rows) for rows in member.estimators_samples_])
        answers[np.bincount(drawn, minlength=len(answers)) == len(member.estimators_)] = np.nan
    return answers


@saved_as("fold average")
class FoldAverage(BaseEstimator):
    """A member's fold models, which answer together in place of a model refitted on all rows."""

    def __init__(self, models: list[FittedEstimator]) -> None:
        self.models = models

    @property
    def estimators_(self) -> list[Any]:
        return [model.estimator for model in self.models]

    def answer(self, method: str, X: Any) -> Array:
        if method == "predict" and self.models[0].seen is not None:  # Labels have no mean.
            return self.answer("vote", X).argmax(axis=1)[:, None].astype(float)
        return np.mean([model.answer(method, X) for model in self.models], axis=0)
