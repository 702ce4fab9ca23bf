"""AdaBoost (Freund and Schapire, 1997), with SAMME, Real AdaBoost and AdaBoost.R2."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from skensemble._boosting.base import BoostedClassifier, BoostedRegressor
from skensemble._boosting.early_stopping import EarlyStopping, StoppingConfig
from skensemble._boosting.loop import Round, Run, boost, record_history
from skensemble._boosting.weak_learners import (
    WeakLearner,
    classification_stumps,
    copies_of,
    largest_lead,
    regression_stumps,
)
from skensemble._data.dataset import Dataset
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._data.target import encode_classes
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_rows, read_training, read_validation
from skensemble._estimator.members import check_task
from skensemble._estimator.scoring import Scorer, raw_scorer
from skensemble._estimator.tree_views import (
    count_members,
    each_member,
    member_at,
    members_of,
    template_of,
)
from skensemble._model.ensembles import ensemble_of, output_of
from skensemble._model.estimators import EstimatorEnsemble
from skensemble._model.links import IDENTITY, LossLink, best_class, squeezed
from skensemble._model.median import MedianAccumulator, MedianEnsemble
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._log_loss import LogLoss

_PATIENCE = 10
# A learner with no error gets this weight on top of all the others', so that it decides alone.
_DECISIVE = 20.0
# An error this close to chance is chance, but for rounding.
_ROUNDING = 1e-12
# Rates above 2 pile all weight on ever fewer rows, and α then grows without bound. A learner that
# errs, but by less than this, has seen only those rows.
_COLLAPSED = np.finfo(float).eps
_VOTES = LossLink(LogLoss(), stretch=2)  # The summed α are half the log-odds.


@dataclass(frozen=True)
class AdaBoostConfig:
    estimator: Any
    learning_rate: float
    min_weight_fraction_leaf: float
    scoring: Any
    has_classes: bool
    algorithm: str = "discrete"
    loss: str = "linear"

    def accumulator(self, rows: Dataset, pool: ThreadPool) -> RunningSum | MedianAccumulator:
        return (
            RunningSum(np.zeros(rows.n_outputs), rows)
            if self.has_classes
            else MedianAccumulator(rows)
        )

    def scorer(self, rows: Dataset) -> Scorer:
        link = _VOTES if self.has_classes else IDENTITY
        return raw_scorer(
            self.scoring, rows, link, lambda y, raw: link.loss.value(y, link.stretch * raw)
        )

    def learner(self, train: Dataset, pool: ThreadPool) -> tuple[WeakLearner, Dataset]:
        """Also return the rows in the form in which its stages read them fastest."""
        is_real, min_share = self.algorithm == "real", self.min_weight_fraction_leaf
        if self.estimator is not None:
            return copies_of(self.estimator, train, is_real), train
        if self.has_classes:
            return classification_stumps(train, is_real, min_share, pool), train.by_column()
        return regression_stumps(train, min_share, pool), train.by_column()


def samme_rounds(
    train: Dataset, config: AdaBoostConfig, seed: int, pool: ThreadPool
) -> Iterator[Round]:
    """For classes: fit a learner to weighted rows, and move weight to those that it got wrong."""
    fit_learner, rows = config.learner(train, pool)
    y, n_classes, is_real = train.y, max(train.n_classes, 2), config.algorithm == "real"
    log_weight = np.log(train.weight_or_ones())  # As logs, they cannot underflow.
    weight, log_bound, total_alpha = _normalized(log_weight), 0.0, 0.0

    for number in itertools.count():
        weak = fit_learner(weight, derive(seed, number))
        output = output_of(weak, rows, train.n_outputs, pool)
        wrong = best_class(squeezed(output)) != y
        log_error = _log_sum(log_weight.compress(wrong)) if wrong.any() else -np.inf
        error = np.exp(log_error)

        alpha, is_last = config.learning_rate, False
        if is_real:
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

        log_weight -= alpha * (_real_margins(output, y) if is_real else 1.0 - 2.0 * wrong)
        first = log_weight[0]
        weight, total_alpha = _normalized(log_weight), total_alpha + alpha
        log_bound += first - log_weight[0]  # The log of the normaliser.
        # With many classes, real scores can be wrong at a low loss, so it bounds nothing.
        bound = 1.0 if is_real and n_classes > 2 else np.exp(min(log_bound, 0.0))
        history = {
            "estimator_weights_": alpha,
            "estimator_errors_": error,
            "training_error_bound_": bound,
        }
        stage = weak.scaled(np.full(train.n_outputs, alpha))
        yield Round(stage, np.exp(min(log_bound, 700)), history, is_last=is_last)


def r2_rounds(
    train: Dataset, config: AdaBoostConfig, seed: int, pool: ThreadPool
) -> Iterator[Round]:
    """For numbers: the same, with each row wrong by its share of the largest miss."""
    fit_learner, rows = config.learner(train, pool)
    log_weight, total_alpha = np.log(train.weight_or_ones()), 0.0

    for number in itertools.count():
        weight = _normalized(log_weight)
        weak = fit_learner(weight, derive(seed, number))
        miss = np.abs(output_of(weak, rows, 1, pool)[:, 0] - train.y)
        if miss.max() <= _ROUNDING * np.ptp(train.y):
            miss[:] = 0
        share = miss / (miss.max() or 1.0)
        loss = {"linear": share, "square": share**2, "exponential": -np.expm1(-share)}[config.loss]
        error = (loss * weight).sum()

        if error < _COLLAPSED and miss.any() and number:
            return
        is_last = not 0 < error < 0.5
        if not is_last:
            alpha = config.learning_rate * np.log((1 - error) / error)
        elif error == 0 or number == 0:
            alpha = total_alpha + _DECISIVE
        else:
            return
        log_weight -= alpha * (1 - loss)
        total_alpha += alpha
        history = {"estimator_weights_": alpha, "estimator_errors_": error}
        yield Round((weak, alpha), error, history, is_last=is_last)


def _real_margins(output: Array, y: Array) -> Array:
    """Return what stands for y G(x) in the exponent of the weights."""
    return (2 * y - 1) * output[:, 0] if output.shape[1] == 1 else 2 * output[np.arange(len(y)), y]


def _log_sum(logs: Array) -> float:
    return logs.max() + np.log(np.exp(logs - logs.max()).sum())


def _normalized(log_weight: Array) -> Array:
    """Return the weights, and shift their logs in place so that they sum to 1."""
    log_weight -= log_weight.max()
    weight = np.exp(log_weight)
    total = weight.sum()
    log_weight -= np.log(total)
    return weight / total


@with_callbacks
def _fit(booster: "AdaBoostStumps | AdaBoostStumpsRegressor", args: FitArgs, val: FitArgs) -> None:
    with fitting(booster, args, val) as fit:
        config = config_from(AdaBoostConfig, booster, has_classes=args.has_classes)
        if (weak := config.estimator) is not None:
            check_task(weak, args.has_classes, "estimator")
            if config.algorithm == "real" and not hasattr(weak, "predict_proba"):
                raise ValueError(f'algorithm="real" needs predict_proba, which {weak!r} lacks.')
        train = read_training(booster, args, config_from(InputConfig, booster), fit)
        validation = read_validation(booster, val, train)
        stopping = config_from(StoppingConfig, booster)
        stops = stopping.is_on(validation is not None)
        train, validation = stopping.split(train, validation, stops, fit.seed)

        def rounds(seed: int, pool: ThreadPool) -> Iterator[Round]:
            return (samme_rounds if args.has_classes else r2_rounds)(train, config, seed, pool)

        patience = stopping.patience(_PATIENCE) if stops else None
        run = Run(rounds, booster.n_estimators, EarlyStopping(config, validation, patience))
        boost([run], lambda twin, _: _publish(twin, run, train, config), fit)
        _publish(booster, run, train, config)


def _publish(booster: Any, run: Run, train: Dataset, config: AdaBoostConfig) -> None:
    stages = run.stages
    record_history(booster, run)
    for name in run.rounds[0].history:
        setattr(booster, name, getattr(booster, name)[: len(stages)])
    booster.n_estimators_, weights = len(stages), booster.estimator_weights_
    if config.has_classes:
        booster._model = model = ensemble_of(
            stages, train.encoder, np.zeros(train.n_outputs), _VOTES
        )
    else:
        model = ensemble_of([weak for weak, _ in stages], train.encoder, np.zeros(1), IDENTITY)
        booster._model = MedianEnsemble(model, weights)

    if isinstance(model, EstimatorEnsemble):
        if not all(hasattr(member, "feature_importances_") for member in model.estimators):
            return
        totals = weights @ [member.feature_importances_ for member in model.estimators]
    else:
        at_roots = model.trees.starts[:-1]
        if config.algorithm == "real":  # All have the same α, but not the same effect.
            weights = model.trees.gain[at_roots]
        roots, encoder = model.trees.nodes[at_roots], model.encoder
        totals = np.bincount(
            encoder.sources[roots["feature"]], weights * (roots["left"] > 0), encoder.n_columns
        )
    booster.feature_importances_ = totals / (totals.sum() or 1.0)


class AdaBoostStumps(BoostedClassifier):
    """AdaBoost on decision stumps, or on any weak learner.

    Each round fits a learner to weighted rows, and moves weight to the rows that it gets wrong.
    The fit ends early when a learner is perfect or no better than chance, or when a high
    `learning_rate` has left the rows that it gets wrong without any weight.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The weak learner, which gets X unchanged. If its `fit` takes no weights, the rows are
        resampled. None uses stumps, over all exact thresholds.
    algorithm : {"discrete", "real"}, default="discrete"
        Whether a learner casts a vote (SAMME) or gives scores from its class probabilities
        (SAMME.R).
    n_estimators : int in [1, 10000000], default=50
        The most rounds of boosting.
    learning_rate : float in (0, 100], default=1.0
        The factor that shrinks each round. Lower rates need more rounds.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of a round's weight on each side of a stump. Unused with `estimator`.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
    early_stopping : bool or "auto", default="auto"
        Whether to stop when the validation score no longer improves, and keep the rounds up to
        the best one. "auto" does so if `fit` is given `X_val`, or if you set `n_iter_no_change`
        or say what to hold out.
    validation_fraction : float in (0, 1) or None, default=None
        The share of rows that early stopping holds out; None leaves that to the estimator.
        Unused with ``early_stopping=False`` or `X_val`.
    n_iter_no_change : int in [1, 10000000] or "auto", default="auto"
        Early stopping ends the fit after this many rounds without a better score. "auto" is 10,
        or 20 in natural-gradient boosting. Unused with ``early_stopping=False``.
    validation_splitter : splitter or list or None, default=None
        What chooses the validation rows in place of a random draw, such as `TimeSeriesSplit`,
        or a list of (train, test) rows. Unused with ``early_stopping=False`` or `X_val`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer that scores each round. None uses minus the mean loss, as do
        validation rows that lack a class.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    training_error_bound_ : ndarray
        After each round, a bound on the weighted training error. For two classes and votes at
        rate 1 it is the product of 2√(ε(1−ε)).
    estimator_weights_ : ndarray
        The weight α of each round's learner.
    estimator_errors_ : ndarray
        The weighted error ε of each round's learner.
    estimator_ : estimator
        An unfitted member. For our own trees, that is an ensemble of one, on all rows.
    estimators_ : list
        The fitted copies of `estimator`, or views of our own stumps.
    feature_importances_ : ndarray of shape (n_features,)
        The learners' importances, averaged with the weights α, if the learners have any.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
        Their number.
    n_estimators_ : int
        The number of rounds in the model.
    validation_score_ : ndarray
        The score after each round that was run, higher being better. If several models are
        added up, that of the one with the largest weight. Empty if there were no validation
        rows.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skensemble import AdaBoostStumps
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = AdaBoostStumps().fit(X, y)
    >>> bool(1 - model.score(X, y) <= model.training_error_bound_[-1])
    True
    """

    training_error_bound_: Array
    estimator_weights_: Array
    estimator_errors_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        estimator: Any = None,
        *,
        algorithm: Literal["discrete", "real"] = "discrete",
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | None = None,
        n_iter_no_change: int | Literal["auto"] = "auto",
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.algorithm = algorithm
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.validation_splitter = validation_splitter
        self.scoring = scoring
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, groups=groups, has_classes=True)
        _fit(self, args, FitArgs(X_val, y_val, sample_weight_val))
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The fitted copies of `estimator`, or views of our own stumps."""
        return members_of(self, classes=vars(self).get("classes_"))

    estimator_ = property(template_of)
    __len__, __getitem__, __iter__ = count_members, member_at, each_member

    def margins(self, X: Any, y: Any) -> Array:
        """Return how far each row's true class leads its best rival, from -1 to 1.

        The lead is a share of the most that the rounds could have given. It is negative where
        the prediction is wrong.
        """
        return deque(self.staged_margins(X, y), maxlen=1)[0]

    def staged_margins(self, X: Any, y: Any) -> Iterator[Array]:
        """Yield `margins` after each round."""
        rows = read_rows(self, X).rows
        y = encode_classes(y, "y", rows.size, rows, self.classes_)
        most = np.cumsum([*map(largest_lead, self._model.stages())])
        for raw, scale in zip(self.staged_decision_function(X), most):
            if raw.ndim == 1:
                lead = (2 * y - 1) * raw
            else:
                own, raw[rows, y] = raw[rows, y], -np.inf
                lead = own - raw.max(axis=1)
            yield lead / (scale or 1.0)


class AdaBoostStumpsRegressor(BoostedRegressor):
    """AdaBoost.R2 (Drucker, 1997) on regression stumps, or on any weak learner.

    Each round fits a learner to weighted rows, and moves weight to the rows that it misses by
    the most. The prediction is the learners' weighted median. The fit ends early when a learner
    is perfect or its mean loss reaches ½.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The weak learner, which gets X unchanged. If its `fit` takes no weights, the rows are
        resampled. None uses stumps, over all exact thresholds.
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's error, as a share of the largest, becomes its loss.
    n_estimators : int in [1, 10000000], default=50
        The most rounds of boosting.
    learning_rate : float in (0, 100], default=1.0
        The factor that shrinks each round. Lower rates need more rounds.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of a round's weight on each side of a stump. Unused with `estimator`.
    early_stopping : bool or "auto", default="auto"
        Whether to stop when the validation score no longer improves, and keep the rounds up to
        the best one. "auto" does so if `fit` is given `X_val`, or if you set `n_iter_no_change`
        or say what to hold out.
    validation_fraction : float in (0, 1) or None, default=None
        The share of rows that early stopping holds out; None leaves that to the estimator.
        Unused with ``early_stopping=False`` or `X_val`.
    n_iter_no_change : int in [1, 10000000] or "auto", default="auto"
        Early stopping ends the fit after this many rounds without a better score. "auto" is 10,
        or 20 in natural-gradient boosting. Unused with ``early_stopping=False``.
    validation_splitter : splitter or list or None, default=None
        What chooses the validation rows in place of a random draw, such as `TimeSeriesSplit`,
        or a list of (train, test) rows. Unused with ``early_stopping=False`` or `X_val`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer that scores each round. None uses minus the mean loss, as do
        validation rows that lack a class.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    estimator_weights_ : ndarray
        The weight α of each round's learner.
    estimator_errors_ : ndarray
        The weighted error ε of each round's learner.
    estimator_ : estimator
        An unfitted member. For our own trees, that is an ensemble of one, on all rows.
    estimators_ : list
        The fitted copies of `estimator`, or views of our own stumps.
    feature_importances_ : ndarray of shape (n_features,)
        The learners' importances, averaged with the weights α, if the learners have any.
    n_estimators_ : int
        The number of rounds in the model.
    validation_score_ : ndarray
        The score after each round that was run, higher being better. If several models are
        added up, that of the one with the largest weight. Empty if there were no validation
        rows.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from skensemble import AdaBoostStumpsRegressor
    >>> model = AdaBoostStumpsRegressor().fit([[0], [1], [2], [3]], [5.0, 5.0, 9.0, 9.0])
    >>> model.predict([[0.5], [2.5]])
    array([5., 9.])
    """

    estimator_weights_: Array
    estimator_errors_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: Literal["linear", "square", "exponential"] = "linear",
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        min_weight_fraction_leaf: float = 0.0,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | None = None,
        n_iter_no_change: int | Literal["auto"] = "auto",
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.validation_splitter = validation_splitter
        self.scoring = scoring
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, groups=groups)
        _fit(self, args, FitArgs(X_val, y_val, sample_weight_val))
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The fitted copies of `estimator`, or views of our own stumps."""
        return members_of(self)

    estimator_ = property(template_of)
    __len__, __getitem__, __iter__ = count_members, member_at, each_member
