"""Gradient tree boosting (Friedman, 2001 and 2002)."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from skensemble._boosting.additive import publish_trees, totals_in_memory
from skensemble._boosting.base import LossClassifier, LossRegressor
from skensemble._boosting.early_stopping import EarlyStopping, StoppingConfig
from skensemble._boosting.in_memory import InMemory
from skensemble._boosting.initial import fit_initial, fitted_init, starting_from
from skensemble._boosting.loop import Round, Run, boost
from skensemble._boosting.objective import LossObjective, check_targets, target_transform
from skensemble._data.dataset import Dataset
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.base import check_fitted, narrowed_to
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_training, read_validation
from skensemble._estimator.rules import count_of, rows_for
from skensemble._estimator.tree_views import (
    TreeView,
    count_members,
    each_member,
    leaves_of,
    member_at,
)
from skensemble._model.links import squeezed
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import CATEGORY_PENALTY, Grower, TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.growers.prune import Pruning, prune_by_cost
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._names import make_loss

_PATIENCE = 10
_MAX_LOGIT_STEP = 8.0  # After shrinkage.


@dataclass(frozen=True)
class GradientConfig:
    learning_rate: float
    subsample: float
    line_search: str
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    min_samples_split: float
    min_weight_fraction_leaf: float
    max_features: Any
    max_bins: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    tracks_oob: bool  # Whether rounds record `oob_improvement_`.

    def grower(self, train: Dataset, pool: ThreadPool) -> Grower | Pruning:
        assert train.binned
        width = train.matrix.n_columns
        params = TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=rows_for(self.min_samples_leaf, len(train)),
            min_rows_to_split=rows_for(self.min_samples_split, len(train)),
            min_share=self.min_weight_fraction_leaf,
            min_gain=self.min_impurity_decrease * self.subsample * train.weight_or_ones().sum(),
            category_cost=CATEGORY_PENALTY,
            features=(width, width, count_of(self.max_features, width, "max_features")),
        )
        make = ExactGrower if self.max_bins is None else HistogramGrower
        grower = make(train, train.binned, params, pool)
        if not (alpha := self.ccp_alpha):
            return grower
        return Pruning(
            grower, lambda tree, leaves: prune_by_cost(tree, leaves, alpha * tree.cover[0])
        )


def gradient_rounds(
    backend: InMemory, config: GradientConfig, seed: int, first: int
) -> Iterator[Round]:
    """The algorithm: fit a least-squares tree to the gradient, search the steps, shrink, update."""
    for number in itertools.count(first):
        backend.compute_gradients()
        backend.draw_rows(config.subsample, derive(seed, number))
        trees = backend.grow_trees({k: derive(seed, number, k) for k in range(backend.n_trees)})
        if config.line_search == "tree":
            steps = _one_step_for_all_leaves(backend, trees)
        else:
            steps = _step_per_leaf(backend, trees, config.learning_rate)
        stage = TreeStage.per_output(trees, [config.learning_rate * step for step in steps])

        left_out, before = _losses_out_of_bag(backend)
        backend.add(stage)
        history = {"train_score_": backend.scores()[0] or 0.0}
        if config.tracks_oob:
            after = _losses_out_of_bag(backend)[1]
            history["oob_improvement_"] = left_out.mean(before - after) if left_out else np.nan
            history["oob_scores_"] = left_out.mean(after) if left_out else np.nan
        yield Round(stage, -history["train_score_"], history)


def _step_per_leaf(backend: InMemory, trees: list[Trees], learning_rate: float) -> list[Array]:
    """Under log loss these are Newton steps, which overshoot near a probability of 0 or 1.

    There a step s stands for a ratio of 1 + s between the leaf's rate and the predicted one, so the
    step that minimises the loss is about ln(1 + s).
    """
    steps, limit = backend.best_steps(trees), _MAX_LOGIT_STEP / learning_rate
    if not isinstance(backend.loss, LogLoss):
        return steps
    return [np.where(abs(s) > limit, np.sign(s) * np.log1p(abs(s)), s) for s in steps]


def _one_step_for_all_leaves(backend: InMemory, trees: list[Trees]) -> list[Array]:
    fits = [tree.values[:, 0] for tree in trees]
    direction = np.column_stack([fit[leaves] for fit, leaves in zip(fits, backend.leaves)])
    y, raw, weight, direction = backend.drawn_rows(squeezed(direction))
    rho = backend.loss.line_search(y, raw, direction, weight)
    return [rho * fit for fit in fits]


def _losses_out_of_bag(backend: InMemory) -> tuple[Dataset | None, Any]:
    """Return the rows that this round left out, if any, and their losses."""
    if backend.drawn is None or backend.drawn.all():
        return None, 0
    left_out = np.flatnonzero(~backend.drawn)
    rows = backend.train.take(left_out)
    return rows, backend.loss.value(rows.y, squeezed(backend.raw[left_out]))


@with_callbacks
def _fit(
    estimator: "GradientBoostingTree | GradientBoostingTreeRegressor", args: FitArgs, val: FitArgs
) -> None:
    with fitting(estimator, args, val, needs_later=["growth"]) as fit:
        tracks_oob = estimator.subsample < 1 or hasattr(estimator, "oob_improvement_")
        config = config_from(GradientConfig, estimator, tracks_oob=tracks_oob)
        loss, stopping = make_loss(vars(estimator)), config_from(StoppingConfig, estimator)
        inputs = config_from(InputConfig, estimator, transform=partial(target_transform, loss))
        train = read_training(estimator, args, inputs, fit)
        validation = read_validation(estimator, val, train)
        check_targets(loss, train, validation)
        stops = stopping.is_on(validation is not None)
        rest, validation = stopping.split(train, validation, stops, fit.seed)
        if not fit.earlier and estimator.init not in (None, "zero"):
            estimator._initial = fit_initial(estimator.init, loss, rest, fit.seed)
        if initial := vars(estimator).get("_initial"):
            train, rest = starting_from(initial, train), starting_from(initial, rest)
            validation = validation and starting_from(initial, validation)
        options = {"scoring": estimator.scoring, "uses_hessian": False, "breaks_ties": True}
        objective = LossObjective.fit(loss, train, fit, estimator.init is not None, **options)

        def rounds(seed: int, pool: ThreadPool) -> Iterator[Round]:
            backend = InMemory(rest, objective, config.grower, pool)
            return gradient_rounds(backend, config, seed, fit.n_earlier)

        def publish(estimator: Any, runs: list[Run]) -> None:
            assert train.encoder
            totals = totals_in_memory(train, fit.pool)
            publish_trees(estimator, runs, objective, train.encoder, totals, fit)

        patience = stopping.patience(_PATIENCE) if stops else None
        n_rounds = fit.count_new(estimator.n_estimators)
        runs = [
            Run(rounds, n_rounds, EarlyStopping(objective, validation, patience, estimator.tol))
        ]
        boost(runs, publish, fit)
        publish(estimator, runs)


def _leaves(booster: Any, X: Any) -> Array:
    leaves = leaves_of(booster, X).T
    return leaves.reshape(len(leaves), booster.n_estimators_, -1)


def _views(booster: Any) -> Array:
    """Views of the trees."""
    check_fitted(booster)
    trees = booster._model.trees
    trees, views = (
        trees.with_values(trees.values / booster.learning_rate),
        np.empty(len(trees), object),
    )
    views[:] = [TreeView.of(booster, trees[k : k + 1]) for k in range(len(trees))]
    return views.reshape(booster.n_estimators_, -1)


def _last_oob_score(booster: Any) -> float:
    """The mean loss of the rows that the model's last round left out."""
    return float(booster.oob_scores_[booster.n_estimators_ - 1])


def _features_per_split(booster: Any) -> int:
    """The number of features that are drawn for each split."""
    return count_of(booster.max_features, booster._model.encoder.sources.size, "max_features")


def _trees_per_round(booster: Any) -> int:
    """The number of trees in a round."""
    return len(booster._model.trees) // booster.n_estimators_


class GradientBoostingTree(LossClassifier):
    """Friedman's gradient tree boosting, for classes.

    Each round fits a least-squares tree to the negative gradient of the loss, one per class if
    there are more than two, and then gives each leaf the step that suits the loss.

    Parameters
    ----------
    max_depth : int in [1, 10000000] or None, default=3
        The most splits from a root to a leaf.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_samples_split : int in [2, 10000000] or float in (0, 1], default=2
        The fewest rows in a node that is split: a number or a share.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of the tree's total row weight in a leaf.
    max_features : int in [1, 10000000] or float in (0, 1] or {"sqrt", "log2"} or None, \
            default=None
        How many features are drawn for each split: a number, a share, a function of their
        number, or all.
    max_bins : int in [2, 255] or None, default=255
        The most bins that a numeric column is cut into. None tries every threshold.
    min_impurity_decrease : float in [0, inf), default=0.0
        The least fall in the tree's mean squared error for which a node is split.
    ccp_alpha : float in [0, inf), default=0.0
        Cost-complexity pruning: how much a leaf must lower the tree's mean squared error.
    init : estimator or "zero" or None, default=None
        What the first round starts from: an estimator, which is fitted on the training rows and
        gets X unchanged; a raw score of 0; or the best constant.
    line_search : {"leaf", "tree"}, default="leaf"
        Whether each leaf gets the step that is best for the loss, or one factor scales the
        tree.
    loss : {"log_loss", "exponential"} or ClassificationLoss, default="log_loss"
        The loss to minimise; see `skensemble.losses`. Only log loss takes more than two
        classes.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
    min_samples_leaf : int in [1, 10000000] or float in (0, 1), default=1
        The fewest training rows in a leaf: a number or a share.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the last fit, up to `n_estimators` in all.
    subsample : float in (0, 1], default=1.0
        The share of rows that each round draws, without replacement, to fit on.
    n_estimators : int in [1, 10000000], default=100
        The most rounds of boosting.
    learning_rate : float in (0, 100], default=0.1
        The factor that shrinks each round. Lower rates need more rounds.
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
    tol : float in [0, inf) or None, default=None
        A gain in the validation score must exceed this to count against `n_iter_no_change`.
        None is 0.0001: of the score, or for classes outright.
    validation_splitter : splitter or list or None, default=None
        What chooses the validation rows in place of a random draw, such as `TimeSeriesSplit`,
        or a list of (train, test) rows. Unused with ``early_stopping=False`` or `X_val`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer that scores each round. None uses minus the mean loss, as do
        validation rows that lack a class.
    offset_column : str or int in [0, 10000000] or None, default=None
        The name or position of a column of X that is an offset, not a feature: a known part of
        the raw score, such as the log of an exposure.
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
    oob_improvement_ : ndarray
        How much each round lowered the loss on the rows it left out. Only if ``subsample < 1``;
        NaN for the rounds of a warm start that had none.
    oob_scores_ : ndarray
        The mean loss of those rows after each round.
    oob_score_ : float
        That of the last round in the model.
    init_ : estimator or "zero"
        The fitted `init`, or else a dummy that predicts the starting constant.
    max_features_ : int
        The number of features that are drawn for each split.
    n_trees_per_iteration_ : int
        The number of trees in a round.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
        Their number.
    train_score_ : ndarray
        The score after each round that was run, on at most 10,000 of the training rows.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    estimators_ : ndarray of shape (n_rounds, n_trees_per_round)
        Views of the trees, which predict their steps before `learning_rate` shrinks them.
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
    >>> from skensemble import GradientBoostingTree
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingTree(subsample=0.8, random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    oob_improvement_: Array
    oob_scores_: Array
    train_score_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        *,
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_split: int | float = 2,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | Literal["sqrt", "log2"] | None = None,
        max_bins: int | None = 255,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        init: Any = None,
        line_search: Literal["leaf", "tree"] = "leaf",
        loss: Literal["log_loss", "exponential"] | ClassificationLoss = "log_loss",
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        min_samples_leaf: int | float = 1,
        warm_start: bool = False,
        subsample: float = 1.0,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | None = None,
        n_iter_no_change: int | Literal["auto"] = "auto",
        tol: float | None = None,
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        offset_column: str | int | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.init = init
        self.line_search = line_search
        self.loss = loss
        self.class_weight = class_weight
        self.min_samples_leaf = min_samples_leaf
        self.warm_start = warm_start
        self.subsample = subsample
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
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
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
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
        offset : array-like of shape (n_samples,), optional
            As `offset_column`, but searches then score without it. The methods
            that predict take it too, and use 0 without it. Not for more than two classes.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val, offset_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, offset, groups, has_classes=True)
        _fit(self, args, FitArgs(X_val, y_val, sample_weight_val, offset_val))
        return self

    def apply(self, X: Any) -> Array:
        """Return the leaf that each row reaches, as rows × rounds × trees."""
        return _leaves(self, X)

    estimators_ = property(_views)
    oob_score_ = property(_last_oob_score)
    init_, max_features_ = property(fitted_init), property(_features_per_split)
    n_trees_per_iteration_ = property(_trees_per_round)
    __len__, __getitem__, __iter__ = count_members, member_at, each_member

    def __sklearn_tags__(self) -> Any:
        return narrowed_to([None if self.init == "zero" else self.init], super().__sklearn_tags__())


class GradientBoostingTreeRegressor(LossRegressor):
    """Friedman's gradient tree boosting, for numbers.

    Each round fits a least-squares tree to the negative gradient of the loss, and then gives each
    leaf the step that suits the loss.

    Parameters
    ----------
    max_depth : int in [1, 10000000] or None, default=3
        The most splits from a root to a leaf.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_samples_split : int in [2, 10000000] or float in (0, 1], default=2
        The fewest rows in a node that is split: a number or a share.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of the tree's total row weight in a leaf.
    max_features : int in [1, 10000000] or float in (0, 1] or {"sqrt", "log2"} or None, \
            default=None
        How many features are drawn for each split: a number, a share, a function of their
        number, or all.
    max_bins : int in [2, 255] or None, default=255
        The most bins that a numeric column is cut into. None tries every threshold.
    min_impurity_decrease : float in [0, inf), default=0.0
        The least fall in the tree's mean squared error for which a node is split.
    ccp_alpha : float in [0, inf), default=0.0
        Cost-complexity pruning: how much a leaf must lower the tree's mean squared error.
    init : estimator or "zero" or None, default=None
        What the first round starts from: an estimator, which is fitted on the training rows and
        gets X unchanged; a raw score of 0; or the best constant.
    line_search : {"leaf", "tree"}, default="leaf"
        Whether each leaf gets the step that is best for the loss, or one factor scales the
        tree.
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"} \
            or regression Loss, default="squared_error"
        The loss to minimise; see `skensemble.losses`.
    quantile : float in (0, 1) or list, default=0.9
        For ``loss="quantile"``, the quantile to predict; a list gives a column for each, which
        never cross. For ``"huber"``, the share of residuals that are squared. Unused by other
        losses.
    alpha : float in (0, 1) or None, default=None
        scikit-learn's name for `quantile`, which it replaces if it is set.
    power : float in [1, 2], default=1.5
        The variance power of ``loss="tweedie"``. Unused by other losses.
    min_samples_leaf : int in [1, 10000000] or float in (0, 1), default=1
        The fewest training rows in a leaf: a number or a share.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the last fit, up to `n_estimators` in all.
    subsample : float in (0, 1], default=1.0
        The share of rows that each round draws, without replacement, to fit on.
    n_estimators : int in [1, 10000000], default=100
        The most rounds of boosting.
    learning_rate : float in (0, 100], default=0.1
        The factor that shrinks each round. Lower rates need more rounds.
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
    tol : float in [0, inf) or None, default=None
        A gain in the validation score must exceed this to count against `n_iter_no_change`.
        None is 0.0001: of the score, or for classes outright.
    validation_splitter : splitter or list or None, default=None
        What chooses the validation rows in place of a random draw, such as `TimeSeriesSplit`,
        or a list of (train, test) rows. Unused with ``early_stopping=False`` or `X_val`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer that scores each round. None uses minus the mean loss, as do
        validation rows that lack a class.
    offset_column : str or int in [0, 10000000] or None, default=None
        The name or position of a column of X that is an offset, not a feature: a known part of
        the raw score, such as the log of an exposure.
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
    oob_improvement_ : ndarray
        How much each round lowered the loss on the rows it left out. Only if ``subsample < 1``;
        NaN for the rounds of a warm start that had none.
    oob_scores_ : ndarray
        The mean loss of those rows after each round.
    oob_score_ : float
        That of the last round in the model.
    init_ : estimator or "zero"
        The fitted `init`, or else a dummy that predicts the starting constant.
    max_features_ : int
        The number of features that are drawn for each split.
    n_trees_per_iteration_ : int
        The number of trees in a round.
    train_score_ : ndarray
        The score after each round that was run, on at most 10,000 of the training rows.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    estimators_ : ndarray of shape (n_rounds, n_trees_per_round)
        Views of the trees, which predict their steps before `learning_rate` shrinks them.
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
    >>> from skensemble import GradientBoostingTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GradientBoostingTreeRegressor(loss="quantile", quantile=0.8).fit(X, y)
    >>> print(f"{(y <= model.predict(X)).mean():.1f}")
    0.8
    """

    oob_improvement_: Array
    oob_scores_: Array
    train_score_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        *,
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_split: int | float = 2,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | Literal["sqrt", "log2"] | None = None,
        max_bins: int | None = 255,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        init: Any = None,
        line_search: Literal["leaf", "tree"] = "leaf",
        loss: Literal[
            "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
        ]
        | Loss = "squared_error",
        quantile: float | Sequence[float] = 0.9,
        alpha: float | None = None,
        power: float = 1.5,
        min_samples_leaf: int | float = 1,
        warm_start: bool = False,
        subsample: float = 1.0,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | None = None,
        n_iter_no_change: int | Literal["auto"] = "auto",
        tol: float | None = None,
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        offset_column: str | int | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.init = init
        self.line_search = line_search
        self.loss = loss
        self.quantile = quantile
        self.alpha = alpha
        self.power = power
        self.min_samples_leaf = min_samples_leaf
        self.warm_start = warm_start
        self.subsample = subsample
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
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
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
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
        offset : array-like of shape (n_samples,), optional
            As `offset_column`, but searches then score without it. The methods
            that predict take it too, and use 0 without it. Not for more than two classes.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val, offset_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, offset, groups)
        _fit(self, args, FitArgs(X_val, y_val, sample_weight_val, offset_val))
        return self

    def apply(self, X: Any) -> Array:
        """Return the leaf that each row reaches, as rows × rounds."""
        leaves = _leaves(self, X)
        return leaves[..., 0] if leaves.shape[2] == 1 else leaves

    estimators_ = property(_views)
    oob_score_ = property(_last_oob_score)
    init_, max_features_ = property(fitted_init), property(_features_per_split)
    n_trees_per_iteration_ = property(_trees_per_round)
    __len__, __getitem__, __iter__ = count_members, member_at, each_member

    def __sklearn_tags__(self) -> Any:
        return narrowed_to([None if self.init == "zero" else self.init], super().__sklearn_tags__())
