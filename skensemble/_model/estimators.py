"""A fitted ensemble of other estimators, which read X themselves."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.dummy import DummyClassifier

from skensemble._data.dataset import Dataset
from skensemble._data.table import count_rows, take_columns
from skensemble._model.links import Link
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool


@dataclass(frozen=True)
class FittedEstimator:
    """A fitted member, whose responses have a column for each of the ensemble's classes."""

    estimator: Any
    n_classes: int = 0
    seen: Array | None = None  # The ensemble's position for each of the member's classes.

    def response(self, method: str, X: Any) -> Array:
        """Call a method, or "vote" for `predict` as zeros and a one. The result is 2D."""
        if method == "vote":
            return (self.response("predict", X) == np.arange(self.n_classes)).astype(float)
        if self.seen is None:
            return np.asarray(getattr(self.estimator, method)(X), float).reshape(count_rows(X), -1)
        if method == "predict":
            labels = np.asarray(self.estimator.predict(X)).ravel()
            return self.seen[np.searchsorted(self.estimator.classes_, labels), None].astype(float)
        if method == "predict_proba":
            known, absent = self.estimator.predict_proba(X), 0.0
        else:
            known = self._scores(X)
            absent = known.min(axis=1, keepdims=True) - 1
        aligned = np.full((len(known), self.n_classes), absent, float)
        aligned[:, self.seen] = known
        return aligned

    def _scores(self, X: Any) -> Array:
        if isinstance(self.estimator, DummyClassifier):
            return self.estimator.predict_proba(X)
        scores = np.asarray(self.estimator.decision_function(X))
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


@dataclass(frozen=True)
class FittedMultiLabel:
    """A classifier of several labels, which responds with a column for each."""

    estimator: Any
    second_class: Any = 1  # The one that the columns speak of.

    def response(self, method: str, X: Any) -> Array:
        if method in ("predict", "vote"):
            return (np.asarray(self.estimator.predict(X)) == self.second_class).astype(float)
        found = getattr(self.estimator, method)(X)
        if not isinstance(found, list):  # Estimators differ in this.
            return np.asarray(found, float)
        pairs = zip(found, self.estimator.classes_)
        return np.column_stack([both @ (classes == self.second_class) for both, classes in pairs])


@dataclass(frozen=True)
class FittedPerTarget:
    """Copies of a member that takes one target, which respond with a column each."""

    models: list[FittedEstimator]
    #: Whether X has their columns by turns, as members' responses side by side do.
    shares_out_columns: bool = False

    @property
    def estimators_(self) -> list[Any]:
        return [model.estimator for model in self.models]

    @property
    def estimator(self) -> Self:
        return self

    def response(self, method: str, X: Any) -> Array:
        step = len(self.models)
        tables = (X[:, k::step] if self.shares_out_columns else X for k in range(step))
        return np.column_stack(
            [m.response(method, own)[:, -1] for m, own in zip(self.models, tables)]
        )


Fitted = FittedEstimator | FittedMultiLabel | FittedPerTarget


@dataclass(frozen=True)
class Term:
    """A member's response, held within ±`limit`. It adds to the outputs from `output` on."""

    member: Fitted
    method: str = "predict"
    output: int = 0
    limit: float = np.inf
    factor: float = 1.0
    columns: Array | None = None  # Those of X that the member has, if not all.

    def response(self, method: str, X: Any) -> Array:
        return self.member.response(method, take_columns(X, self.columns))

    def scores(self, X: Any) -> Array:
        return self.response(self.method, X).clip(-self.limit, self.limit)


@dataclass(frozen=True)
class VoteTerm:
    """A classifier's say in AdaBoost: its vote, or if `smoothing` is set, its log-probabilities."""

    member: FittedEstimator
    smoothing: float | None
    factor: float = 1.0
    output: ClassVar = 0

    def scores(self, X: Any) -> Array:
        if self.smoothing is None:
            return vote_scores(self.member.response("vote", X))
        return log_scores(self.member.response("predict_proba", X), self.smoothing)


def vote_scores(by_class: Array) -> Array:
    """Two classes need only the difference of their scores."""
    return by_class[:, 1:] - by_class[:, :1] if by_class.shape[1] == 2 else by_class


def log_scores(weights: Array, smoothing: float) -> Array:
    """SAMME.R's scores, halved: for two classes, ½ ln((W₊ + s) / (W₋ + s))."""
    logs = np.log(weights + smoothing)
    return vote_scores((logs - logs.mean(axis=1, keepdims=True)) / 2)


@dataclass(frozen=True)
class EstimatorStage:
    """What one round of boosting, or one member of a bagged ensemble, adds to a model."""

    terms: list[Term | VoteTerm]

    @classmethod
    def join(cls, stages: Sequence[Self]) -> Self:
        return cls([*itertools.chain(*(stage.terms for stage in stages))])

    def scaled(self, factors: Array) -> Self:
        """Multiply each output by its factor."""
        return type(self)([replace(t, factor=t.factor * factors[t.output]) for t in self.terms])

    def add_to(self, raw: Array, rows: Dataset, pool: ThreadPool) -> None:
        X = rows.features()
        for term in self.terms:
            scores = term.scores(X)
            raw[:, term.output : term.output + scores.shape[1]] += term.factor * scores


@dataclass(frozen=True)
class EstimatorEnsemble:
    """Like a `TreeEnsemble`, with terms in place of trees."""

    all_stages: list[EstimatorStage]
    baseline: Array
    link: Link
    averages: bool = False
    encoder: ClassVar = None

    @property
    def n_stages(self) -> int:
        return len(self.all_stages)

    @property
    def estimators(self) -> list[Any]:
        return [term.member.estimator for stage in self.all_stages for term in stage.terms]

    def stages(self) -> Iterator[EstimatorStage]:
        return iter(self.all_stages)

    def accumulator(self, rows: Dataset) -> RunningSum:
        return RunningSum(self.baseline, rows)

    def raw(self, rows: Dataset, pool: ThreadPool) -> Array:
        total = self.accumulator(rows).sums
        EstimatorStage.join(self.all_stages).add_to(total, rows, pool)
        return total / self.n_stages if self.averages else total
