"""Natural-gradient boosting (Duan et al., 2020)."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.callback import with_callbacks

from skensemble._boosting.additive import add_up, totals_in_memory, with_corrected_intercept
from skensemble._boosting.base import BoostedClassifier, BoostedRegressor
from skensemble._boosting.base_learners import BaseLearner, estimator_learner, tree_learner
from skensemble._boosting.early_stopping import EarlyStopping, StoppingConfig
from skensemble._boosting.loop import Round, Run, boost, record_history
from skensemble._boosting.natural_objective import NaturalObjective
from skensemble._boosting.sampling import draw_rows
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import assign_folds, split_by
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.fitting import FitContext, config_from, fitting
from skensemble._estimator.inputs import read_training, read_validation
from skensemble._estimator.predicting import predict_interval, predict_quantiles, raw_scores
from skensemble._estimator.rules import count_of
from skensemble._model.quantiles import DistributionQuantiles
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.base import CATEGORY_PENALTY, TreeParams
from skensemble.distributions._base import Distribution
from skensemble.distributions._categorical import Categorical
from skensemble.distributions._names import DISTRIBUTIONS
from skensemble.distributions._rules import ScoringRule

_PATIENCE = 20
_USUAL_FOLDS, _MAX_ROWS_FOR_FOLDS = 6, 100_000


@dataclass(frozen=True)
class NaturalConfig:
    estimator: Any
    learning_rate: float
    subsample: float
    n_folds: Any
    validation_fraction: float | None
    validation_splitter: Any
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: Any
    splitter: str
    distribution: Any = None  # None for classes.
    scoring_rule: str = "log"

    def __post_init__(self) -> None:
        if self.estimator is not None and is_classifier(self.estimator):
            raise ValueError(f"estimator must be a regressor, but {self.estimator!r} is not.")
        if self.n_folds not in ("auto", 1) and self.validation_fraction is not None:
            raise ValueError("n_folds and validation_fraction both say what to hold out: set one.")
        if self.n_folds not in ("auto", 1) and self.validation_splitter is not None:
            raise ValueError("n_folds and validation_splitter both say what to hold out: set one.")
        if isinstance(self.distribution, Categorical):
            raise ValueError("The distribution Categorical is for classes: use NaturalBoost.")

    def rule(self, n_classes: int) -> ScoringRule:
        if (given := self.distribution) is None:
            return ScoringRule(Categorical(max(n_classes, 2)), self.scoring_rule)
        made = DISTRIBUTIONS[given]() if isinstance(given, str) else clone(given)
        return ScoringRule(made, self.scoring_rule)

    def learner(self, train: Dataset, pool: ThreadPool) -> BaseLearner:
        if self.estimator is not None:
            return estimator_learner(train, self.estimator)
        width = train.matrix.n_columns
        params = TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=self.min_samples_leaf,
            min_share=self.min_weight_fraction_leaf,
            features=(width, width, count_of(self.max_features, width, "max_features")),
            category_cost=CATEGORY_PENALTY,
            random_thresholds=self.splitter == "random",
        )
        return tree_learner(train, params, pool)

    def folds(self, train: Dataset, seed: int) -> list[Any]:
        """Return each fold's training and validation rows, or nothing if there is to be one."""
        if self.validation_splitter is not None:
            return split_by(self.validation_splitter, train)[::-1][:_USUAL_FOLDS]
        n_folds = self.n_folds
        if n_folds == "auto":
            is_free = self.validation_fraction is None and len(train) <= _MAX_ROWS_FOR_FOLDS
            n_folds = _USUAL_FOLDS if is_free else 1
        if n_folds == 1:
            return []
        rng = np.random.default_rng(derive(seed, -1))
        folds = assign_folds(train, n_folds, train.classes is not None, rng)
        masks = [folds == fold for fold in np.unique(folds)] if np.ptp(folds) else []
        return [(train.take(~mask), train.take(mask).as_new()) for mask in masks]


def natural_rounds(
    train: Dataset, objective: NaturalObjective, config: NaturalConfig, seed: int, pool: ThreadPool
) -> Iterator[Round]:
    """The algorithm: fit a learner to each parameter's natural gradient, search a scale, update."""
    fit_learners, limits = config.learner(train, pool), objective.limits
    theta = objective.accumulator(train, pool).sums.T.copy()

    for number in itertools.count():
        key = derive(seed, number)
        drawn = draw_rows(len(train), config.subsample, key)
        stage, direction = fit_learners(
            -objective.natural_gradient(train, theta), limits, drawn, key
        )
        step, loss = objective.line_search(train, theta, direction, drawn)
        scale = config.learning_rate * step
        theta += scale * direction
        yield Round(stage.scaled(np.full(len(theta), scale)), loss / config.subsample)


@with_callbacks
def _fit(booster: "NaturalBoost | NaturalBoostRegressor", args: FitArgs, val: FitArgs) -> None:
    """Boost a model for each fold, stop it on the rows that it left out, and average them."""
    with fitting(booster, args, val, needs_later=["growth"]) as fit:
        config, stopping = config_from(NaturalConfig, booster), config_from(StoppingConfig, booster)
        train = read_training(booster, args, config_from(InputConfig, booster), fit)
        validation = read_validation(booster, val, train)
        rule = config.rule(train.n_classes)
        for rows in filter(None, (train, validation)):
            rule.distribution.check(rows.y)
        objective = NaturalObjective.fit(rule, train, booster.scoring)

        stops = stopping.is_on(validation is not None or config.n_folds != "auto")
        splits = config.folds(train, fit.seed) if stops and validation is None else []
        splits = splits or [stopping.split(train, validation, stops, fit.seed)]
        patience = stopping.patience(_PATIENCE) if stops else None
        runs = [
            Run(
                partial(natural_rounds, rest, objective, config),
                booster.n_estimators,
                EarlyStopping(objective, left_out, patience),
                weight=1 / len(splits),
            )
            for rest, left_out in splits
        ]
        publish = partial(_publish, objective=objective, train=train, fit=fit)
        if config.validation_splitter is None or not stops or validation is not None:
            boost(runs, publish, fit, splits[0][0].n_cells)
        elif not boost(runs, publish, fit, splits[0][0].n_cells, "tuning"):
            runs = [_refit(runs, train, objective, config)]
            boost(runs, publish, fit, phase="refit")
        publish(booster, runs)


def _refit(
    trials: list[Run], train: Dataset, objective: NaturalObjective, config: NaturalConfig
) -> Run:
    """A splitter's folds may all lack the latest rows, so they only set rounds and calibration."""
    stops: list[Any] = [run.stopping for run in trials]
    n_rounds = round(np.mean([stop.n_kept for stop in stops]))
    run = Run(
        partial(natural_rounds, train, objective, config),
        n_rounds,
        EarlyStopping(objective, None, None),
    )
    held_out = Dataset.join([stop.rows for stop in stops])
    run.tried_on = held_out, np.concatenate([stop.best_raw for stop in stops])
    run.stopping.scores = stops[0].scores
    return run


def _publish(
    booster: Any, runs: list[Run], objective: NaturalObjective, train: Dataset, fit: FitContext
) -> None:
    """Correct each run's width on its own validation rows, and add the runs up."""
    link, forecasts, factors, shifts = objective.link, [], [], []
    for run in runs:
        rows, raw = run.held_out
        width = objective.width_correction(rows, raw)
        factor, shift = width.correction()
        factors.append(factor * run.weight)
        shifts.append(shift * run.weight)
        if rows is not None:
            forecasts.append((rows, link.distribution.frozen(width.apply(link.theta(raw)))))
    baseline = objective.baseline + np.sum(shifts, axis=0)
    model = add_up(runs, factors, train.encoder, baseline, link)
    booster._model = model = with_corrected_intercept(model, totals_in_memory(train, fit.pool))
    if not objective.has_classes:
        booster._quantiles = DistributionQuantiles.learn(
            forecasts, model.baseline - baseline, fit.seed
        )
    if isinstance(model, TreeEnsemble):
        booster.feature_importances_ = model.importances()
    booster.n_estimators_ = model.n_stages
    record_history(booster, runs[0])


class NaturalBoost(BoostedClassifier):
    """Natural-gradient boosting of a categorical distribution.

    Each round fits a learner to the natural gradient of each logit, and searches one scale for
    them all.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The regressor to fit to each parameter's natural gradient. It gets X unchanged. None
        uses our own trees, and only those use the parameters that shape trees.
    n_estimators : int in [1, 10000000], default=1000
        The most rounds of boosting.
    learning_rate : float in (0, 100], default=0.1
        The factor that shrinks each round. Lower rates need more rounds.
    max_depth : int in [1, 10000000] or None, default=6
        The most splits from a root to a leaf.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_samples_leaf : int in [1, 10000000], default=3
        The fewest training rows in a leaf.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of the tree's total row weight in a leaf.
    max_features : int in [1, 10000000] or float in (0, 1] or {"sqrt", "log2"} or None, \
            default=None
        How many features are drawn for each split: a number, a share, a function of their
        number, or all.
    splitter : {"best", "random"}, default="random"
        Whether a column offers its best threshold or a random one, as in extra trees.
    max_bins : int in [2, 255], default=255
        The most bins that a numeric column is cut into.
    subsample : float in (0, 1], default=0.8
        The share of rows that each round draws, without replacement, to fit on.
    early_stopping : bool or "auto", default=True
        Whether to stop when the validation score no longer improves, and keep the rounds up to
        the best one. "auto" does so if `fit` is given `X_val`, or if you set `n_iter_no_change`
        or say what to hold out.
    n_folds : int in [1, 100] or "auto", default="auto"
        With more than 1, early stopping fits that many models, each stopped on its own fold,
        and averages them. "auto" is 6; or 1 past 100,000 rows or if `validation_fraction` is
        set. Unused with ``early_stopping=False`` or `X_val`.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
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
    distribution_ : Distribution
        The family that is predicted.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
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
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import NaturalBoost
    >>> X, y = load_iris(return_X_y=True)
    >>> NaturalBoost(random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        *,
        estimator: Any = None,
        n_estimators: int = 1000,
        learning_rate: float = 0.1,
        max_depth: int | None = 6,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | Literal["sqrt", "log2"] | None = None,
        splitter: Literal["best", "random"] = "random",
        max_bins: int = 255,
        subsample: float = 0.8,
        early_stopping: bool | Literal["auto"] = True,
        n_folds: int | Literal["auto"] = "auto",
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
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
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.splitter = splitter
        self.max_bins = max_bins
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.n_folds = n_folds
        self.class_weight = class_weight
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
    def distribution_(self) -> Distribution:
        """The family that is predicted."""
        return self._model.link.distribution

    def predict_parameters(self, X: Any) -> Array:
        """Return each row's parameters, in the form that `distribution_` describes."""
        raw = raw_scores(self, X)
        return self._model.link.theta(raw).T

    def predict_dist(self, X: Any) -> Any:
        """Return the rows' distributions as one object, with SciPy's vectorised methods."""
        theta = self.predict_parameters(X).T
        return self.distribution_.frozen(theta)


class NaturalBoostRegressor(BoostedRegressor):
    """Natural-gradient boosting, which predicts a distribution for each row.

    Each round fits a learner to the natural gradient of each parameter, and searches one scale
    for them all. `predict` gives the mean. Widths and quantiles are calibrated on the rows that
    early stopping holds out, or on `X_val`; with neither, they are likely to be too narrow.

    Parameters
    ----------
    distribution : {"normal", "lognormal", "laplace", "t", "exponential", "gamma", "poisson", \
            "negative_binomial"} or Distribution, default="normal"
        The family to predict; see `skensemble.distributions`.
    scoring_rule : {"log", "crps"}, default="log"
        What is minimised: minus the log-likelihood, or the continuous ranked probability score.
    estimator : estimator or None, default=None
        The regressor to fit to each parameter's natural gradient. It gets X unchanged. None
        uses our own trees, and only those use the parameters that shape trees.
    n_estimators : int in [1, 10000000], default=1000
        The most rounds of boosting.
    learning_rate : float in (0, 100], default=0.1
        The factor that shrinks each round. Lower rates need more rounds.
    max_depth : int in [1, 10000000] or None, default=6
        The most splits from a root to a leaf.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_samples_leaf : int in [1, 10000000], default=3
        The fewest training rows in a leaf.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of the tree's total row weight in a leaf.
    max_features : int in [1, 10000000] or float in (0, 1] or {"sqrt", "log2"} or None, \
            default=None
        How many features are drawn for each split: a number, a share, a function of their
        number, or all.
    splitter : {"best", "random"}, default="random"
        Whether a column offers its best threshold or a random one, as in extra trees.
    max_bins : int in [2, 255], default=255
        The most bins that a numeric column is cut into.
    subsample : float in (0, 1], default=0.8
        The share of rows that each round draws, without replacement, to fit on.
    early_stopping : bool or "auto", default=True
        Whether to stop when the validation score no longer improves, and keep the rounds up to
        the best one. "auto" does so if `fit` is given `X_val`, or if you set `n_iter_no_change`
        or say what to hold out.
    n_folds : int in [1, 100] or "auto", default="auto"
        With more than 1, early stopping fits that many models, each stopped on its own fold,
        and averages them. "auto" is 6; or 1 past 100,000 rows or if `validation_fraction` is
        set. Unused with ``early_stopping=False`` or `X_val`.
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
    offset_column : str or int in [0, 10000000] or None, default=None
        The name or position of a column of X that is an offset, not a feature: a known part of
        the distribution's first parameter, such as the log of an exposure.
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
    distribution_ : Distribution
        The family that is predicted.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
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
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import NaturalBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = NaturalBoostRegressor(random_state=0).fit(X[:300], y[:300])
    >>> low, high = model.predict_interval(X[300:], coverage=0.9).T
    >>> print(f"{((low <= y[300:]) & (y[300:] <= high)).mean():.1f}")
    0.9
    >>> model.predict_dist(X[300:]).logpdf(y[300:]).shape
    (142,)
    """

    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        *,
        distribution: Literal[
            "normal",
            "lognormal",
            "laplace",
            "t",
            "exponential",
            "gamma",
            "poisson",
            "negative_binomial",
        ]
        | Distribution = "normal",
        scoring_rule: Literal["log", "crps"] = "log",
        estimator: Any = None,
        n_estimators: int = 1000,
        learning_rate: float = 0.1,
        max_depth: int | None = 6,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | Literal["sqrt", "log2"] | None = None,
        splitter: Literal["best", "random"] = "random",
        max_bins: int = 255,
        subsample: float = 0.8,
        early_stopping: bool | Literal["auto"] = True,
        n_folds: int | Literal["auto"] = "auto",
        validation_fraction: float | None = None,
        n_iter_no_change: int | Literal["auto"] = "auto",
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        offset_column: str | int | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.distribution = distribution
        self.scoring_rule = scoring_rule
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.splitter = splitter
        self.max_bins = max_bins
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.n_folds = n_folds
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.validation_splitter = validation_splitter
        self.scoring = scoring
        self.offset_column = offset_column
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
    def distribution_(self) -> Distribution:
        """The family that is predicted."""
        return self._model.link.distribution

    def predict_parameters(self, X: Any) -> Array:
        """Return each row's parameters, in the form that `distribution_` describes."""
        raw = raw_scores(self, X)
        return self._model.link.theta(raw).T

    def predict_dist(self, X: Any) -> Any:
        """Return the rows' distributions as one object, with SciPy's vectorised methods."""
        theta = self.predict_parameters(X).T
        return self.distribution_.frozen(theta)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Predict quantiles of the target.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        quantiles : float or array-like of floats in (0, 1)
            The probabilities, such as 0.5 for the median.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles), or (n_samples,) for a single number
        """
        return predict_quantiles(self, X, quantiles)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict a central interval for each row.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        coverage : float in (0, 1), default=0.9
            The share of new targets that should fall inside.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        return predict_interval(self, X, coverage)
