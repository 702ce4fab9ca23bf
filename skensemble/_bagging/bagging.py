"""Bagging of any estimator."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks
from sklearn.utils.metaestimators import available_if

from skensemble._bagging.base import BaggedClassifier, BaggedRegressor
from skensemble._bagging.bootstrap import column_draws, features_of
from skensemble._bagging.learners import EstimatorLearner, Learner, TreeConfig, TreeLearner
from skensemble._bagging.loop import BaggingConfig, bag
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.base import narrowed_to
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_rows, read_training
from skensemble._estimator.members import check_task
from skensemble._runtime.jit import Array


@with_callbacks
def _fit(bagger: "BaggingOOB | BaggingOOBRegressor", args: FitArgs, method: str) -> None:
    with fitting(bagger, args) as fit:
        train = read_training(bagger, args, config_from(InputConfig, bagger), fit)
        columns = column_draws(bagger)
        if fit.earlier and joblib.hash(columns) != joblib.hash(vars(bagger).get("_column_draws")):
            raise ValueError(
                "With warm_start, the settings for drawing columns must stay the same."
            )
        if bagger.estimator is None:
            config = config_from(TreeConfig, bagger, max_features=None)  # That is per member here.
            learner: Learner = TreeLearner(train, config, method, fit.pool, columns)
        else:
            check_task(bagger.estimator, args.has_classes, "estimator")
            learner = EstimatorLearner(train, bagger.estimator, method, columns)
        bag(bagger, learner, train, config_from(BaggingConfig, bagger), fit)


class BaggingOOB(BaggedClassifier):
    """Bagging of any classifier, with out-of-bag scores and importances.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The member to copy, which gets its rows of X unchanged. None uses our own trees, and
        only those use the parameters for depth, leaves and categories.
    n_estimators : int in [1, 10000000] or "auto", default=100
        The number of members. "auto" adds them until the out-of-bag curve is flat, up to 2,000.
    voting : {"soft", "hard"}, default="soft"
        Whether members' probabilities are averaged, or their votes counted. Members without
        probabilities always vote.
    balance_classes : bool, default=False
        Whether each member draws equally many rows of each class. `max_samples` then counts
        from a table in which every class is as small as the smallest.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement. Otherwise a member has all rows, so that none
        is out of bag, unless `max_samples` is lower.
    max_samples : int in [1, 2147483648] or float in (0, 100] or None, default=None
        How many rows, or groups, each member draws: a number or a share. None is as many as
        there are. Only with `bootstrap` can it be more.
    max_features : int in [1, 10000000] or float in (0, 1], default=1.0
        How many columns each member draws: a number or a share. Fewer than all make random
        subspaces, or with fewer rows too, random patches.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement. A member gets each of them once.
    oob_score : bool or callable, default=True
        Whether members are tested on the rows that they left out, for the attributes that start
        with "oob" and for quantiles. A ``metric(y_true, y_pred)`` gives `oob_score_`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer for `oob_score_`. None is accuracy or R².
    oob_importance : bool, default=False
        Whether to measure `oob_importances_`.
    max_depth : int in [1, 10000000] or None, default=None
        The most splits from a root to a leaf.
    min_samples_leaf : int in [1, 10000000], default=1
        The fewest training rows in a leaf.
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
    estimator_ : estimator
        An unfitted member. For our own trees, that is an ensemble of one, on all rows.
    estimators_ : list
        The fitted copies of `estimator`, or views of our own trees.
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
    estimators_features_ : list of ndarray
        The positions of the columns that each member has. Our own trees still take all of X.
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
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import BaggingOOB
    >>> X, y = load_iris(return_X_y=True)
    >>> BaggingOOB(GaussianNB(), n_estimators=20, random_state=0).fit(X, y).oob_score_ > 0.9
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
        estimator: Any = None,
        n_estimators: int | Literal["auto"] = 100,
        *,
        voting: Literal["soft", "hard"] = "soft",
        balance_classes: bool = False,
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        max_features: int | float = 1.0,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = True,
        scoring: str | Callable[..., float] | None = None,
        oob_importance: bool = False,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.voting = voting
        self.balance_classes = balance_classes
        self.class_weight = class_weight
        self.n_estimators = n_estimators
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap_features = bootstrap_features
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
        has_probabilities = self.estimator is None or hasattr(self.estimator, "predict_proba")
        method = "predict_proba" if self.voting == "soft" and has_probabilities else "vote"
        _fit(
            self,
            FitArgs(X, y, sample_weight, groups=groups, has_classes=True, takes_several=True),
            method,
        )
        return self

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Return the mean of the members' `decision_function`."""
        table, stages = read_rows(self, X).features(), self._model.stages()
        total = sum(stage.terms[0].response("decision_function", table) for stage in stages)
        scores = np.divide(total, self.n_estimators_)
        return scores[:, 1] if self.n_outputs_ == 1 and self.n_classes_ == 2 else scores

    @property
    def estimators_features_(self) -> list[Array]:
        """The positions of the columns that each member has."""
        return features_of(self)

    def __sklearn_tags__(self) -> Any:
        return narrowed_to([self.estimator], super().__sklearn_tags__())


class BaggingOOBRegressor(BaggedRegressor):
    """Bagging of any regressor, with out-of-bag scores, importances and intervals.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The member to copy, which gets its rows of X unchanged. None uses our own trees, and
        only those use the parameters for depth, leaves and categories.
    n_estimators : int in [1, 10000000] or "auto", default=100
        The number of members. "auto" adds them until the out-of-bag curve is flat, up to 2,000.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement. Otherwise a member has all rows, so that none
        is out of bag, unless `max_samples` is lower.
    max_samples : int in [1, 2147483648] or float in (0, 100] or None, default=None
        How many rows, or groups, each member draws: a number or a share. None is as many as
        there are. Only with `bootstrap` can it be more.
    max_features : int in [1, 10000000] or float in (0, 1], default=1.0
        How many columns each member draws: a number or a share. Fewer than all make random
        subspaces, or with fewer rows too, random patches.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement. A member gets each of them once.
    oob_score : bool or callable, default=True
        Whether members are tested on the rows that they left out, for the attributes that start
        with "oob" and for quantiles. A ``metric(y_true, y_pred)`` gives `oob_score_`.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer for `oob_score_`. None is accuracy or R².
    oob_importance : bool, default=False
        Whether to measure `oob_importances_`.
    max_depth : int in [1, 10000000] or None, default=None
        The most splits from a root to a leaf.
    min_samples_leaf : int in [1, 10000000], default=1
        The fewest training rows in a leaf.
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
    estimator_ : estimator
        An unfitted member. For our own trees, that is an ensemble of one, on all rows.
    estimators_ : list
        The fitted copies of `estimator`, or views of our own trees.
    oob_prediction_ : ndarray of shape (n_samples,)
        Each training row's prediction by the members that left it out; NaN if none did.
        Several targets add a last axis.
    estimators_features_ : list of ndarray
        The positions of the columns that each member has. Our own trees still take all of X.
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
    >>> from sklearn.linear_model import Ridge
    >>> from skensemble import BaggingOOBRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BaggingOOBRegressor(Ridge(0.1), n_estimators=20, random_state=0).fit(X, y)
    >>> print(f"{model.oob_score_:.1f}")
    0.5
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
        estimator: Any = None,
        n_estimators: int | Literal["auto"] = 100,
        *,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        max_features: int | float = 1.0,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = True,
        scoring: str | Callable[..., float] | None = None,
        oob_importance: bool = False,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap_features = bootstrap_features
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

    @property
    def estimators_features_(self) -> list[Array]:
        """The positions of the columns that each member has."""
        return features_of(self)

    def __sklearn_tags__(self) -> Any:
        return narrowed_to([self.estimator], super().__sklearn_tags__())
