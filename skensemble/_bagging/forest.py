"""Random forests (Breiman, 2001) and extra trees (Geurts, Ernst and Wehenkel, 2006)."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from skensemble._bagging.base import BaggedClassifier, BaggedRegressor
from skensemble._bagging.learners import TreeConfig, TreeLearner
from skensemble._bagging.loop import BaggingConfig, bag
from skensemble._bagging.proximity import nearest_rows
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_training
from skensemble._estimator.tree_views import leaves_of, paths_of
from skensemble._runtime.jit import Array


@with_callbacks
def _fit(forest: "RandomForestOOB | RandomForestOOBRegressor", args: FitArgs, method: str) -> None:
    """A forest is bagging of deep trees that choose each split among a few random features."""
    with fitting(forest, args) as fit:
        train = read_training(forest, args, config_from(InputConfig, forest), fit)
        trees = TreeLearner(train, config_from(TreeConfig, forest), method, fit.pool)
        bag(forest, trees, train, config_from(BaggingConfig, forest), fit)


class RandomForestOOB(BaggedClassifier):
    """A random forest for classes, with out-of-bag scores and importances.

    Each tree is grown on a bootstrap sample, choosing each split among a few random features.
    The rows that a tree left out test it, so a forest needs no validation set.

    Parameters
    ----------
    n_estimators : int in [1, 10000000] or "auto", default=100
        The number of members. "auto" adds them until the out-of-bag curve is flat, up to 2,000.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. "log_loss" is another name for entropy.
    max_features : int in [1, 10000000] or float in (0, 1] or {"sqrt", "log2"} or None, \
            default="sqrt"
        How many features are drawn for each split: a number, a share, a function of their
        number, or all.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_samples_split : int in [2, 10000000] or float in (0, 1], default=2
        The fewest rows in a node that is split: a number or a share.
    min_impurity_decrease : float in [0, inf), default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float in [0, inf), default=0.0
        Cost-complexity pruning: how much a leaf must lower the tree's impurity.
    monotonic_cst : dict or list or None, default=None
        1 if the prediction may only rise with a column, -1 if it may only fall, or 0: by name,
        or for each column. It needs one target of numbers or of two classes.
    splitter : {"best", "random"}, default="best"
        Whether a column offers its best threshold or a random one, as in extra trees.
    max_bins : int in [2, 255] or None, default=255
        The most bins that a numeric column is cut into. None tries every threshold.
    voting : {"soft", "hard"}, default="soft"
        Whether members' probabilities are averaged, or their votes counted. Members without
        probabilities always vote.
    balance_classes : bool, default=False
        Whether each member draws equally many rows of each class. `max_samples` then counts
        from a table in which every class is as small as the smallest.
    class_weight : dict or {"balanced", "balanced_subsample"} or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total, and "balanced_subsample" does so in each tree's rows.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement. Otherwise a member has all rows, so that none
        is out of bag, unless `max_samples` is lower.
    max_samples : int in [1, 2147483648] or float in (0, 100] or None, default=None
        How many rows, or groups, each member draws: a number or a share. None is as many as
        there are. Only with `bootstrap` can it be more.
    oob_score : bool or callable, default=True
        Whether members are tested on the rows that they left out, for the attributes that start
        with "oob" and for quantiles. A ``metric(y_true, y_pred)`` gives `oob_score_`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer for `oob_score_`. None is accuracy or R².
    oob_importance : bool, default=False
        Whether to measure `oob_importances_`.
    max_depth : int in [1, 10000000] or None, default=None
        The most splits from a root to a leaf.
    min_samples_leaf : int in [1, 10000000] or float in (0, 1), default=1
        The fewest training rows in a leaf: a number or a share.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of the tree's total row weight in a leaf.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    warm_start : bool, default=False
        Whether `fit` adds members to the last fit, up to `n_estimators`, on the same rows.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each training row's probabilities by the members that left it out; NaN if none did.
        Several targets add a last axis.
    oob_class_importances_ : ndarray of shape (n_classes, n_features)
        `oob_importances_` on the rows of each class, if there is one target.
    oob_class_importances_std_ : ndarray of shape (n_classes, n_features)
        Their standard deviation over the members.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several targets, a list of those of each.
    n_classes_ : int
        Their number.
    estimator_ : estimator
        An unfitted member. For our own trees, that is an ensemble of one, on all rows.
    estimators_ : list
        Views of the trees, which predict, and which `skensemble.inspection` can show.
    estimators_samples_ : list of ndarray
        The rows that each member drew. Copies of a row are drawn together.
    n_estimators_ : int
        The number of members.
    oob_score_ : float
        The score of the out-of-bag predictions, on the rows that have one.
    oob_error_curve_ : ndarray of shape (n_members,)
        The out-of-bag error rate, or mean squared error, after each member. For several targets
        it is the mean of theirs, with each squared error over its target's variance.
    oob_importances_ : ndarray of shape (n_features,)
        With `oob_importance`, how much a member's error on the rows it left out rises when a
        column is permuted among them, averaged over the members.
    oob_importances_std_ : ndarray of shape (n_features,)
        The standard deviation of that over the members.
    feature_importances_ : ndarray of shape (n_features,)
        For our own trees, each column's share of the fall in impurity over all splits.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skensemble import RandomForestOOB
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> forest = RandomForestOOB(oob_importance=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.95
    True
    >>> X.columns[forest.oob_importances_.argmax()] in ("proline", "flavanoids", "color_intensity")
    True
    """

    oob_decision_function_: Array
    oob_class_importances_: Array
    oob_class_importances_std_: Array
    n_estimators_: int
    oob_score_: float
    oob_error_curve_: Array
    oob_importances_: Array
    oob_importances_std_: Array
    feature_importances_: Array
    n_outputs_: int

    def __init__(
        self,
        n_estimators: int | Literal["auto"] = 100,
        *,
        criterion: Literal["gini", "entropy", "log_loss"] = "gini",
        max_features: int | float | Literal["sqrt", "log2"] | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_samples_split: int | float = 2,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Mapping[Any, Any] | ArrayLike | None = None,
        splitter: Literal["best", "random"] = "best",
        max_bins: int | None = 255,
        voting: Literal["soft", "hard"] = "soft",
        balance_classes: bool = False,
        class_weight: Mapping[Any, Any] | Literal["balanced", "balanced_subsample"] | None = None,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: bool | Callable[..., float] = True,
        scoring: str | Callable[..., float] | None = None,
        oob_importance: bool = False,
        max_depth: int | None = None,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.splitter = splitter
        self.max_bins = max_bins
        self.voting = voting
        self.balance_classes = balance_classes
        self.class_weight = class_weight
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.scoring = scoring
        self.oob_importance = oob_importance
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members, and predict each row with those that left it out.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target; or several, which share two labels such as 0 and 1.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        groups : array-like of shape (n_samples,), optional
            Members draw whole groups, so that out-of-bag results hold for new groups.

        Returns
        -------
        self
        """
        method = "predict_proba" if self.voting == "soft" else "vote"
        _fit(
            self,
            FitArgs(X, y, sample_weight, groups=groups, has_classes=True, takes_several=True),
            method,
        )
        return self

    def apply(self, X: Any) -> Array:
        """Return the number of the leaf that each row reaches in each tree."""
        return leaves_of(self, X).T

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Return sparse rows × nodes, with a 1 on each row's paths; and where each tree starts."""
        return paths_of(self, X)

    def nearest_rows(self, X: Any, among: Any = None, n_neighbors: int = 5) -> tuple[Array, Array]:
        """Find the rows with the highest proximity: the share of trees in which they share a leaf.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows whose neighbours are wanted.
        among : data frame, array or sparse matrix, optional
            The rows to search. By default, the other rows of X.
        n_neighbors : int, default=5
            How many to find for each row.

        Returns
        -------
        proximities : ndarray of shape (n_samples, n_neighbors)
            From the highest down.
        positions : ndarray of shape (n_samples, n_neighbors)
            The neighbours' positions among the rows searched.
        """
        return nearest_rows(self, X, among, n_neighbors)


class RandomForestOOBRegressor(BaggedRegressor):
    """A random forest for numbers, with out-of-bag scores, importances and intervals.

    Each tree is grown on a bootstrap sample. The rows that a tree left out test it, so a forest
    needs no validation set.

    Parameters
    ----------
    n_estimators : int in [1, 10000000] or "auto", default=100
        The number of members. "auto" adds them until the out-of-bag curve is flat, up to 2,000.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that splits lower. Absolute error gives leaves their medians, and Poisson deviance
        suits counts or rates. Those two need one target.
    max_features : int in [1, 10000000] or float in (0, 1] or {"sqrt", "log2"} or None, \
            default=1.0
        How many features are drawn for each split: a number, a share, a function of their
        number, or all.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_samples_split : int in [2, 10000000] or float in (0, 1], default=2
        The fewest rows in a node that is split: a number or a share.
    min_impurity_decrease : float in [0, inf), default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float in [0, inf), default=0.0
        Cost-complexity pruning: how much a leaf must lower the tree's impurity.
    monotonic_cst : dict or list or None, default=None
        1 if the prediction may only rise with a column, -1 if it may only fall, or 0: by name,
        or for each column. It needs one target of numbers or of two classes.
    splitter : {"best", "random"}, default="best"
        Whether a column offers its best threshold or a random one, as in extra trees.
    max_bins : int in [2, 255] or None, default=255
        The most bins that a numeric column is cut into. None tries every threshold.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement. Otherwise a member has all rows, so that none
        is out of bag, unless `max_samples` is lower.
    max_samples : int in [1, 2147483648] or float in (0, 100] or None, default=None
        How many rows, or groups, each member draws: a number or a share. None is as many as
        there are. Only with `bootstrap` can it be more.
    oob_score : bool or callable, default=True
        Whether members are tested on the rows that they left out, for the attributes that start
        with "oob" and for quantiles. A ``metric(y_true, y_pred)`` gives `oob_score_`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer for `oob_score_`. None is accuracy or R².
    oob_importance : bool, default=False
        Whether to measure `oob_importances_`.
    max_depth : int in [1, 10000000] or None, default=None
        The most splits from a root to a leaf.
    min_samples_leaf : int in [1, 10000000] or float in (0, 1), default=1
        The fewest training rows in a leaf: a number or a share.
    min_weight_fraction_leaf : float in [0, 0.5], default=0.0
        The least share of the tree's total row weight in a leaf.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    warm_start : bool, default=False
        Whether `fit` adds members to the last fit, up to `n_estimators`, on the same rows.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        Each training row's prediction by the members that left it out; NaN if none did.
        Several targets add a last axis.
    estimator_ : estimator
        An unfitted member. For our own trees, that is an ensemble of one, on all rows.
    estimators_ : list
        Views of the trees, which predict, and which `skensemble.inspection` can show.
    estimators_samples_ : list of ndarray
        The rows that each member drew. Copies of a row are drawn together.
    n_estimators_ : int
        The number of members.
    oob_score_ : float
        The score of the out-of-bag predictions, on the rows that have one.
    oob_error_curve_ : ndarray of shape (n_members,)
        The out-of-bag error rate, or mean squared error, after each member. For several targets
        it is the mean of theirs, with each squared error over its target's variance.
    oob_importances_ : ndarray of shape (n_features,)
        With `oob_importance`, how much a member's error on the rows it left out rises when a
        column is permuted among them, averaged over the members.
    oob_importances_std_ : ndarray of shape (n_features,)
        The standard deviation of that over the members.
    feature_importances_ : ndarray of shape (n_features,)
        For our own trees, each column's share of the fall in impurity over all splits.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import RandomForestOOBRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = RandomForestOOBRegressor(random_state=0).fit(X, y)
    >>> forest.predict_interval(X[:3], coverage=0.9).shape
    (3, 2)
    """

    oob_prediction_: Array
    n_estimators_: int
    oob_score_: float
    oob_error_curve_: Array
    oob_importances_: Array
    oob_importances_std_: Array
    feature_importances_: Array
    n_outputs_: int

    def __init__(
        self,
        n_estimators: int | Literal["auto"] = 100,
        *,
        criterion: Literal["squared_error", "absolute_error", "poisson"] = "squared_error",
        max_features: int | float | Literal["sqrt", "log2"] | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_samples_split: int | float = 2,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Mapping[Any, Any] | ArrayLike | None = None,
        splitter: Literal["best", "random"] = "best",
        max_bins: int | None = 255,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: bool | Callable[..., float] = True,
        scoring: str | Callable[..., float] | None = None,
        oob_importance: bool = False,
        max_depth: int | None = None,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.splitter = splitter
        self.max_bins = max_bins
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.scoring = scoring
        self.oob_importance = oob_importance
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members, and predict each row with those that left it out.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target; or several, which count alike whatever their units.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        groups : array-like of shape (n_samples,), optional
            Members draw whole groups, so that out-of-bag results hold for new groups.

        Returns
        -------
        self
        """
        _fit(self, FitArgs(X, y, sample_weight, groups=groups, takes_several=True), "predict")
        return self

    def apply(self, X: Any) -> Array:
        """Return the number of the leaf that each row reaches in each tree."""
        return leaves_of(self, X).T

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Return sparse rows × nodes, with a 1 on each row's paths; and where each tree starts."""
        return paths_of(self, X)

    def nearest_rows(self, X: Any, among: Any = None, n_neighbors: int = 5) -> tuple[Array, Array]:
        """Find the rows with the highest proximity: the share of trees in which they share a leaf.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows whose neighbours are wanted.
        among : data frame, array or sparse matrix, optional
            The rows to search. By default, the other rows of X.
        n_neighbors : int, default=5
            How many to find for each row.

        Returns
        -------
        proximities : ndarray of shape (n_samples, n_neighbors)
            From the highest down.
        positions : ndarray of shape (n_samples, n_neighbors)
            The neighbours' positions among the rows searched.
        """
        return nearest_rows(self, X, among, n_neighbors)
