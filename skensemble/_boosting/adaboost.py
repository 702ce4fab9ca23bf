"""AdaBoost (Freund and Schapire, 1997), with SAMME, Real AdaBoost and AdaBoost.R2."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from skensemble._boosting.loop import Booster, LearningRate, NEstimators, Round, Training
from skensemble._boosting.median import RunningMedian
from skensemble._boosting.outputs import BoostedClassifier, BoostedRegressor
from skensemble._boosting.weak_learners import Member, Stump, WeakLearner
from skensemble._data.dataset import Dataset
from skensemble._data.target import encode_classes
from skensemble._estimator.members import check_task
from skensemble._estimator.parameters import (
    ESTIMATOR,
    NONE,
    estimator,
    fitted,
    one_of,
    positional,
    real,
)
from skensemble._estimator.tree_sum import TreeSum
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.predict.predictor import Predictor
from skensemble.losses._log_loss import LogLoss

# A learner with no error gets this weight on top of all the others', so that it decides alone.
_DECISIVE = 20.0
# An error this close to chance is chance, but for rounding.
_ROUNDING = 1e-12
# Rates above 2 pile all weight on ever fewer rows, and α then grows without bound. A learner that
# errs, but by less than this, has seen only those rows.
_COLLAPSED = np.finfo(float).eps


@estimator
class _AdaBoost(Booster):
    estimator: Annotated[
        Any,
        ESTIMATOR | NONE,
        """The weak learner, which gets X unchanged. If its `fit` takes no weights, the rows are
        resampled. None uses stumps, over all exact thresholds.""",
    ] = positional(None)
    n_estimators: NEstimators = 50
    learning_rate: LearningRate = 1.0
    min_weight_fraction_leaf: Annotated[
        float,
        real(0, 0.5, "[]"),
        "The least share of a round's weight on each side of a stump. Unused with `estimator`.",
    ] = 0.0

    estimator_weights_: Array = fitted("ndarray", "The weight α of each round's learner.")
    estimator_errors_: Array = fitted("ndarray", "The weighted error ε of each round's learner.")
    estimators_: list[Any] = fitted("list", "The fitted copies of `estimator`, if it is given.")
    feature_importances_: Array = fitted(
        "ndarray of shape (n_features,)",
        "The learners' importances, averaged with the weights α, if the learners have any.",
    )

    def _members(self) -> list[Any]:
        return [] if self.estimator is None else [self.estimator]

    def _check(self, dataset: Dataset) -> None:
        if self.estimator is not None:
            check_task(self, self.estimator, "estimator")

    def _keep(self, stages: list[Any]) -> None:
        for name in ("estimator_weights_", "estimator_errors_", "training_error_bound_"):
            if hasattr(self, name):
                setattr(self, name, getattr(self, name)[: len(stages)])
        if self.estimator is None:
            self._predictor_ = Predictor(Trees.join([stump.tree for stump in stages]))
            trees = self._predictor_.trees
            roots = trees.nodes[trees.starts[:-1]]
            say = self._influence(trees) * (roots["left"] > 0)
            sources = self._schema_.sources[roots["feature"]]
            totals = np.bincount(sources, say, self.n_features_in_)
        else:
            self._members_, self.estimators_ = (
                stages,
                [member.hosted.estimator for member in stages],
            )
            if not all(hasattr(m, "feature_importances_") for m in self.estimators_):
                return
            totals = self.estimator_weights_ @ [m.feature_importances_ for m in self.estimators_]
        self.feature_importances_ = totals / (totals.sum() or 1.0)

    def _weak_learner(self, training: Training, real: bool) -> WeakLearner:
        classes = getattr(self, "classes_", None)
        return WeakLearner(training, self.estimator, classes, real, self.min_weight_fraction_leaf)

    def _influence(self, stumps: Trees) -> Array:
        return self.estimator_weights_

    def _stages(self) -> Iterator[Stump | Member]:
        if self._schema_ is None:
            return iter(self._members_)
        trees = self._predictor_.trees
        return (Stump(trees[first : first + 1]) for first in range(len(trees)))


def _log_sum(logs: Array) -> float:
    return logs.max() + np.log(np.exp(logs - logs.max()).sum())


def _normalized(log_weight: Array) -> Array:
    """Return the weights, and shift their logs in place so that they sum to 1."""
    log_weight -= log_weight.max()
    weight = np.exp(log_weight)
    total = weight.sum()
    log_weight -= np.log(total)
    return weight / total


@estimator
class AdaBoostStumps(_AdaBoost, BoostedClassifier):
    """AdaBoost on decision stumps, or on any weak learner.

    Each round fits a learner to weighted rows, and moves weight to the rows that it gets wrong.
    The fit ends early when a learner is perfect or no better than chance, or when a high
    `learning_rate` has left the rows that it gets wrong without any weight.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skensemble import AdaBoostStumps
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = AdaBoostStumps().fit(X, y)
    >>> bool(1 - model.score(X, y) <= model.training_error_bound_[-1])
    True
    """

    algorithm: Annotated[
        str,
        one_of("discrete", "real"),
        """Whether a learner casts a vote (SAMME) or gives scores from its class probabilities
        (SAMME.R).""",
    ] = "discrete"

    training_error_bound_: Array = fitted(
        "ndarray",
        """After each round, a bound on the weighted training error. For two classes and votes at
        rate 1 it is the product of 2√(ε(1−ε)).""",
    )

    def _check(self, dataset: Dataset) -> None:
        super()._check(dataset)
        if self.algorithm == "real" and not all(
            hasattr(m, "predict_proba") for m in self._members()
        ):
            raise ValueError(
                f'algorithm="real" needs predict_proba, which {self.estimator!r} lacks.'
            )

    def _rounds(self, training: Training) -> Iterator[Round]:
        dataset, n_classes = training.dataset, max(len(self.classes_), 2)
        learner = self._weak_learner(training, real=self.algorithm == "real")
        log_weight = np.log(dataset.weight_or_ones())  # As logs, they cannot underflow.
        weight, log_bound, total_alpha = _normalized(log_weight), 0.0, 0.0

        for number in itertools.count():
            weak = learner.fit(weight, derive(training.seed, number))
            output = self._initial_state(dataset)
            weak.add_to(output, learner.dataset, training.pool)
            wrong = self._positions(self._raw_of(output)) != dataset.y
            log_error = _log_sum(log_weight.compress(wrong)) if wrong.any() else -np.inf
            error = np.exp(log_error)

            alpha, is_last = self.learning_rate, False
            if self.algorithm == "real":
                is_last = not output.any()
            elif not wrong.any():
                alpha, is_last = total_alpha + _DECISIVE, True
            elif error < _COLLAPSED and number:
                return
            elif error < 1 - 1 / n_classes - _ROUNDING:
                alpha *= (np.log1p(-error) - log_error + np.log(n_classes - 1)) / 2
            elif number:
                return
            else:  # A model needs one round, even if it says nothing.
                alpha, is_last = 0.0, True

            log_weight -= alpha * self._advantage(output, dataset.y, wrong)
            first = log_weight[0]
            weight, total_alpha = _normalized(log_weight), total_alpha + alpha
            log_bound += first - log_weight[0]  # The log of the normaliser.
            yield Round(weak.times(alpha), self._facts(alpha, error, log_bound))
            if is_last:
                return

    def _advantage(self, output: Array, y: Array, wrong: Array) -> Array:
        """Return what stands for y G(x) in the exponent of the weights."""
        if self.algorithm == "discrete":
            return 1.0 - 2.0 * wrong
        if output.shape[1] == 1:
            return (2 * y - 1) * output[:, 0]
        return 2 * output[np.arange(len(y)), y]

    def _facts(self, alpha: float, error: float, log_bound: float) -> dict[str, float]:
        # With many classes, real scores can be wrong at a low loss, so it bounds nothing.
        is_bound = self.algorithm == "discrete" or len(self.classes_) <= 2
        bound = np.exp(min(log_bound, 0.0)) if is_bound else 1.0
        return {
            "estimator_weights_": alpha,
            "estimator_errors_": error,
            "training_error_bound_": bound,
        }

    def _influence(self, stumps: Trees) -> Array:
        if self.algorithm == "discrete":
            return self.estimator_weights_
        return stumps.gain[stumps.starts[:-1]]  # All have the same α, but not the same effect.

    def margins(self, X: Any, y: Any) -> Array:
        """Return how far each row's true class leads its best rival, from -1 to 1.

        The lead is a share of the most that the rounds could have given. It is negative where
        the prediction is wrong.
        """
        return deque(self.staged_margins(X, y), maxlen=1)[0]

    def staged_margins(self, X: Any, y: Any) -> Iterator[Array]:
        """Yield `margins` after each round."""
        rows = self._read(X)
        y = encode_classes(y, "y", len(rows), rows.rows, self.classes_)
        most = np.cumsum([stage.reach() for stage in self._stages()])
        for raw, scale in zip(self._staged_raw(X), most):
            if raw.ndim == 1:
                lead = (2 * y - 1) * raw
            else:
                own, raw[rows.rows, y] = raw[rows.rows, y], -np.inf
                lead = own - raw.max(axis=1)
            yield lead / (scale or 1.0)

    def _initial_state(self, rows: Dataset) -> Array:
        return np.zeros((len(rows), self._count_outputs()))

    def _advance(
        self, state: Array, stage: Stump | Member, rows: Dataset, pool: ThreadPool
    ) -> None:
        stage.add_to(state, rows, pool)

    def _final_state(self, rows: Dataset, pool: ThreadPool) -> Array:
        if self._schema_ is None:
            return super()._final_state(rows, pool)
        state = self._initial_state(rows)
        self._predictor_.add_to(state, rows.matrix, pool)
        return state

    def _tree_sum(self) -> TreeSum:
        start = np.zeros(self._count_outputs())
        link = "logistic" if start.size == 1 else "softmax"
        return TreeSum(self._predictor_.trees, self._schema_, start, link=link, stretch=2)

    def _inverse_link(self, raw: Array) -> Array:
        return LogLoss().inverse_link(2 * raw)

    def _mean_loss(self, rows: Dataset, raw: Array) -> float:
        return rows.mean(LogLoss().value(rows.y, 2 * raw))


@estimator
class AdaBoostStumpsRegressor(_AdaBoost, BoostedRegressor):
    """AdaBoost.R2 (Drucker, 1997) on regression stumps, or on any weak learner.

    Each round fits a learner to weighted rows, and moves weight to the rows that it misses by
    the most. The prediction is the learners' weighted median. The fit ends early when a learner
    is perfect or its mean loss reaches ½.

    Examples
    --------
    >>> from skensemble import AdaBoostStumpsRegressor
    >>> model = AdaBoostStumpsRegressor().fit([[0], [1], [2], [3]], [5.0, 5.0, 9.0, 9.0])
    >>> model.predict([[0.5], [2.5]])
    array([5., 9.])
    """

    loss: Annotated[
        str,
        one_of("linear", "square", "exponential"),
        "How a row's error, as a share of the largest, becomes its loss.",
    ] = "linear"

    def _rounds(self, training: Training) -> Iterator[Round]:
        dataset = training.dataset
        learner = self._weak_learner(training, real=False)
        log_weight, total_alpha = np.log(dataset.weight_or_ones()), 0.0

        for number in itertools.count():
            weight = _normalized(log_weight)
            weak = learner.fit(weight, derive(training.seed, number))
            miss = np.abs(_output(weak, learner.dataset, training.pool) - dataset.y)
            if miss.max() <= _ROUNDING * np.ptp(dataset.y):
                miss[:] = 0
            share = miss / (miss.max() or 1.0)
            loss = {"linear": share, "square": share**2, "exponential": -np.expm1(-share)}[
                self.loss
            ]
            error = (loss * weight).sum()

            if error < _COLLAPSED and miss.any() and number:
                return
            is_last = not 0 < error < 0.5
            if not is_last:
                alpha = self.learning_rate * np.log((1 - error) / error)
            elif error == 0 or number == 0:
                alpha = total_alpha + _DECISIVE
            else:
                return
            log_weight -= alpha * (1 - loss)
            total_alpha += alpha
            yield Round((weak, alpha), {"estimator_weights_": alpha, "estimator_errors_": error})
            if is_last:
                return

    def _keep(self, stages: list[Any]) -> None:
        super()._keep([weak for weak, _ in stages])

    def _stages(self) -> Iterator[Any]:
        return zip(super()._stages(), self.estimator_weights_)

    def _initial_state(self, rows: Dataset) -> RunningMedian:
        return RunningMedian(len(rows))

    def _advance(self, state: RunningMedian, stage: Any, rows: Dataset, pool: ThreadPool) -> None:
        weak, alpha = stage
        state.add(_output(weak, rows, pool), alpha)

    def _raw_of(self, state: RunningMedian) -> Array:
        return state.medians

    def _mean_loss(self, rows: Dataset, raw: Array) -> float:
        return rows.mean((rows.y - raw) ** 2 / 2)


def _output(weak: Stump | Member, rows: Dataset, pool: ThreadPool) -> Array:
    output = np.zeros((len(rows), 1))
    weak.add_to(output, rows, pool)
    return output[:, 0]
