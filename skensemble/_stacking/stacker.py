"""Stacked generalisation: a meta-learner on the members' out-of-fold predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import joblib
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.callback import with_callbacks
from sklearn.ensemble import StackingClassifier
from sklearn.utils.metaestimators import available_if

from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._data.prepare import FitArgs
from skensemble._data.table import count_rows
from skensemble._estimator.base import with_several_targets
from skensemble._estimator.fitting import fitting
from skensemble._estimator.inputs import count_targets, input_names, read_rows
from skensemble._estimator.members import MemberData, check_task, fit_member, parts_of
from skensemble._estimator.predicting import log_of
from skensemble._model.estimators import FittedPerTarget
from skensemble._model.links import IDENTITY, labels_of, probabilities_of, squeezed
from skensemble._model.stack import Stack, informative_columns
from skensemble._runtime.jit import Array
from skensemble._stacking.base import BaseStack
from skensemble._stacking.out_of_fold import SecondLevel, fit_first_level
from skensemble._stacking.pools import LinearPool, LogPool

_METHODS = ("predict_proba", "decision_function", "predict")


@with_callbacks
def _fit(
    stacker: "KFoldStacker | KFoldStackerRegressor", args: FitArgs, metadata: Any, method: str
) -> None:
    """Have each member predict each fold after fitting on the others, then learn from those."""
    with fitting(stacker, args, needs_later=stacker._members.needs_later) as fit:
        stacker._members.check(reserved=stacker.get_params(deep=False))
        if stacker.final_estimator is not None:
            check_task(stacker.final_estimator, args.has_classes, "final_estimator")
        methods = {n: _method(n, member, method) for n, member in stacker._members.active.items()}
        fit_first_level(stacker, args, metadata, methods, _fit_meta_learner, fit)


def _method(name: str, member: Any, wanted: str) -> str:
    options = _METHODS if wanted == "auto" else (wanted,)
    for method in options:
        if hasattr(member, method):
            return method
    raise ValueError(f"The member {name!r} has no {options[-1]}, which stack_method asks for.")


def _fit_meta_learner(stacker: Any, level: SecondLevel) -> None:
    n_targets = level.data.n_targets
    widths = [informative_columns(own, n_targets).shape[1] for own in level.responses]
    columns = [
        f"{type(stacker).__name__.lower()}_{member.name}{k if width > 1 else ''}"
        for member, width in zip(level.members, widths)
        for k in range(width)
    ]
    stack = Stack(
        level.members,
        [*stacker._members.named],
        None,
        columns,
        bool(stacker.passthrough),
        n_targets,
    )
    data = replace(level.data, X=stack.features(level.responses, level.data.X))

    def fit(data: MemberData) -> Any:
        final = level.config.seeded(_meta_learner(stacker, level, data), "final_estimator")
        return fit_member(clone(final), data, key=0)

    if n_targets > 1 and stacker.final_estimator is None and not stacker.passthrough:
        parts = [replace(data, X=data.X[:, k::n_targets], y=y) for k, y in enumerate(data.y.T)]
        stacker._model = replace(stack, final=FittedPerTarget([*map(fit, parts)], True))
    else:
        stacker._model = replace(stack, final=fit(data))


def _meta_learner(stacker: Any, level: SecondLevel, data: MemberData) -> Any:
    classes = data.classes
    if stacker.final_estimator is not None:
        return stacker.final_estimator
    if stacker.passthrough:
        booster = NewtonBoostRegressor if classes is None else NewtonBoost
        return booster(max_depth=3, n_jobs=stacker.n_jobs)
    if classes is None:
        parts = (part for member in stacker._members.active.values() for part in parts_of(member))
        return LinearPool(any(getattr(part, "offset_column", None) is not None for part in parts))
    methods = tuple(member.method for member in level.members)
    return LogPool(methods, len(classes), tuple(np.unique(data.y).tolist()))


def _transform(stacker: Any, X: Any) -> Any:
    read_rows(stacker, X)
    return stacker._model.transform(X)


def _respond(stacker: Any, method: str, X: Any) -> Array:
    """Our own meta-learners need no response from a member that has no weight."""
    read_rows(stacker, X)
    stack = stacker._model
    if not isinstance(pool := stack.final.estimator, LinearPool | LogPool):
        return stack.final.response(method, stack.transform(X))
    responses = [
        member.response(X) if weight else np.zeros((count_rows(X), width))
        for member, weight, width in zip(stack.members, pool.coef_, pool.widths)
    ]
    return stack.final.response(method, stack.features(responses, X))


def _predict_with(stacker: Any, X: Any, keywords: dict[str, Any]) -> Any:
    features = _transform(stacker, X)
    if isinstance(stacker._model.final, FittedPerTarget):
        raise TypeError(
            f"Each target has its own meta-learner, so predict cannot take {[*keywords]}."
        )
    return stacker.final_estimator_.predict(features, **keywords)


def _feature_names(stacker: Any, given: Any) -> Array:
    given = input_names(stacker, given)
    return np.array(
        [*stacker._model.columns, *(given if stacker._model.passthrough else ())], object
    )


def _diagram(stacker: Any) -> Any:
    """Draw it as scikit-learn draws its own stack."""
    final = "weighted pool" if stacker.final_estimator is None else stacker.final_estimator
    return StackingClassifier([*stacker._members.named.items()], final)._sk_visual_block_()


def _has_probabilities(stacker: Any) -> bool:
    return stacker.final_estimator is None or hasattr(stacker.final_estimator, "predict_proba")


def _has_scores(stacker: Any) -> bool:
    if stacker.final_estimator is None:
        return count_targets(stacker) == 1
    return hasattr(stacker.final_estimator, "decision_function")


class KFoldStacker(ClassifierMixin, TransformerMixin, BaseStack):
    """Stacking of any classifiers, on out-of-fold predictions.

    Each member predicts each fold after fitting on the others. The meta-learner is fitted to
    those predictions, and the members are then fitted again on all rows.

    Parameters
    ----------
    estimators : list of (str, estimator) or None, default=None
        The named members, which get X unchanged. One that is set to "drop" is left out. None is
        a `NewtonBoost`, two forests, a kernel ridge regression and neural networks.
    final_estimator : estimator or None, default=None
        The meta-learner. None learns a weight for each member, not negative; or with
        `passthrough` it is a `NewtonBoost`.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        How members are asked. "auto" takes the first of these methods that each has.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
    passthrough : bool, default=False
        Whether the meta-learner gets X too. A data frame stays one, with its columns' types.
    cv : int in [2, 10000000] or splitter or list or {"oob", "prefit", "insample"} or None, \
            default=None
        How members' predictions for the training rows are made. A number makes that many
        shuffled folds, stratified by class, that keep `groups` and copies of a row together;
        None is 5, or 10 for the default members on up to 2,500 rows. Any splitter or list of
        (train, test) rows also serves. "oob" takes out-of-bag predictions from members that have
        them, and those folds for the others. "prefit" takes members that were fitted on other rows.
        "insample" predicts the rows just fitted, and overfits. With a number, our own estimators
        spare most fits: forests give out-of-bag predictions, and a `NewtonBoost` tunes itself once.
    refit : bool, default=True
        Whether each member is fitted again on all rows. Otherwise its fold models are averaged.
        Unused where there are no folds.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer for out-of-fold predictions. None is R²; or for classes minus
        log loss, and accuracy if a member gives no probabilities.
    memory : path or joblib.Memory or None, default=None
        Where to cache the members' fits, by the member's parameters and the content of the
        rows.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    stack_method_ : list of str
        How each member is asked.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several targets, a list of those of each.
    final_estimator_ : estimator
        The fitted meta-learner.
    estimators_ : list
        The fitted members. With ``refit=False``, each entry holds its fold models as its own
        `estimators_`.
    named_estimators_ : Bunch
        The same by name, with "drop" for dropped ones.
    oof_predictions_ : ndarray of shape (n_samples, n_columns)
        The members' out-of-fold predictions side by side: the mean if a row was predicted more
        than once, and NaN if never. Two classes take one column per member, and several
        targets one each.
    oof_feature_names_ : ndarray of str
        The name of each of those columns: its member's, and its class or target if there are more.
    oof_results_ : dict
        A table for `pandas.DataFrame`: each member's "name", its out-of-fold "score", and the
        "fit_time" of all its fits in seconds.
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import KFoldStacker, RandomForestOOB
    >>> X, y = load_wine(return_X_y=True)
    >>> stack = KFoldStacker([("bayes", GaussianNB()), ("forest", RandomForestOOB())]).fit(X, y)
    >>> stack.oof_predictions_.shape
    (178, 6)
    """

    classes_: Array
    oof_predictions_: Array
    oof_results_: dict[str, Any]
    n_outputs_: int

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        final_estimator: Any = None,
        *,
        stack_method: Literal["auto", "predict_proba", "decision_function", "predict"] = "auto",
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        passthrough: bool = False,
        cv: Any = None,
        refit: bool = True,
        scoring: str | Callable[..., float] | None = None,
        memory: str | Path | joblib.Memory | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.stack_method = stack_method
        self.class_weight = class_weight
        self.passthrough = passthrough
        self.cv = cv
        self.refit = refit
        self.scoring = scoring
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    _has_classes = True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **metadata: Any
    ) -> Self:
        """Fit the members, and learn to combine them from their out-of-fold predictions.

        Parameters
        ----------
        X : anything that the members take, with n_samples rows
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target; or several, which share two labels such as 0 and 1.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row, at both levels. Rows are repeated or resampled for a member
            that takes no weights.
        groups : array-like of shape (n_samples,), optional
            Passed to `cv`, and to every estimator whose `fit` takes it.
        **metadata
            Anything else, for the estimators that request it through metadata routing.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, groups=groups, has_classes=True, takes_several=True)
        _fit(self, args, metadata, self.stack_method)
        return self

    @property
    def stack_method_(self) -> list[str]:
        """How each member is asked."""
        return [member.method for member in self._model.members]

    def predict(self, X: Any, **keywords: Any) -> Any:
        """Return the meta-learner's label for each row; or with keywords, whatever it returns."""
        if keywords:
            return _predict_with(self, X, keywords)
        positions = _respond(self, "predict", X)
        if self._model.n_targets > 1:
            return labels_of(positions, self.classes_, 0.5)
        return self.classes_[positions[:, 0].astype(np.intp)]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return the meta-learner's probability of each class in `classes_`."""
        return probabilities_of(_respond(self, "predict_proba", X), IDENTITY, self.classes_)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_of(self.predict_proba(X))

    @available_if(_has_scores)
    def decision_function(self, X: Any) -> Array:
        """Return the meta-learner's scores: one per row for two classes, and else one per class."""
        scores = _respond(self, "decision_function", X)
        return squeezed(informative_columns(scores, self._model.n_targets))

    @property
    def final_estimator_(self) -> Any:
        """The fitted meta-learner."""
        return self._model.final.estimator

    def transform(self, X: Any) -> Any:
        """Return what the meta-learner sees: the members' predictions, and X with `passthrough`.

        For the training rows these are not out-of-fold; see `oof_predictions_`.
        """
        return _transform(self, X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`."""
        return _feature_names(self, input_features)

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())  # The mixin resets some.

    _sk_visual_block_ = _diagram


class KFoldStackerRegressor(RegressorMixin, TransformerMixin, BaseStack):
    """Stacking of any regressors, on out-of-fold predictions.

    Each member predicts each fold after fitting on the others. The meta-learner is fitted to
    those predictions, and the members are then fitted again on all rows.

    Parameters
    ----------
    estimators : list of (str, estimator) or None, default=None
        The named members, which get X unchanged. One that is set to "drop" is left out. None is
        a `NewtonBoost`, two forests, a kernel ridge regression and neural networks.
    final_estimator : estimator or None, default=None
        The meta-learner. None learns a weight for each member, not negative; or with
        `passthrough` it is a `NewtonBoost`.
    passthrough : bool, default=False
        Whether the meta-learner gets X too. A data frame stays one, with its columns' types.
    cv : int in [2, 10000000] or splitter or list or {"oob", "prefit", "insample"} or None, \
            default=None
        How members' predictions for the training rows are made. A number makes that many
        shuffled folds, stratified by class, that keep `groups` and copies of a row together;
        None is 5, or 10 for the default members on up to 2,500 rows. Any splitter or list of
        (train, test) rows also serves. "oob" takes out-of-bag predictions from members that have
        them, and those folds for the others. "prefit" takes members that were fitted on other rows.
        "insample" predicts the rows just fitted, and overfits. With a number, our own estimators
        spare most fits: forests give out-of-bag predictions, and a `NewtonBoost` tunes itself once.
    refit : bool, default=True
        Whether each member is fitted again on all rows. Otherwise its fold models are averaged.
        Unused where there are no folds.
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer for out-of-fold predictions. None is R²; or for classes minus
        log loss, and accuracy if a member gives no probabilities.
    memory : path or joblib.Memory or None, default=None
        Where to cache the members' fits, by the member's parameters and the content of the
        rows.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    stack_method_ : list of str
        How each member is asked, which is always "predict".
    final_estimator_ : estimator
        The fitted meta-learner.
    estimators_ : list
        The fitted members. With ``refit=False``, each entry holds its fold models as its own
        `estimators_`.
    named_estimators_ : Bunch
        The same by name, with "drop" for dropped ones.
    oof_predictions_ : ndarray of shape (n_samples, n_columns)
        The members' out-of-fold predictions side by side: the mean if a row was predicted more
        than once, and NaN if never. Two classes take one column per member, and several
        targets one each.
    oof_feature_names_ : ndarray of str
        The name of each of those columns: its member's, and its class or target if there are more.
    oof_results_ : dict
        A table for `pandas.DataFrame`: each member's "name", its out-of-fold "score", and the
        "fit_time" of all its fits in seconds.
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import RidgeCV
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> from skensemble import KFoldStackerRegressor, RandomForestOOBRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> members = [("ridge", RidgeCV()), ("forest", RandomForestOOBRegressor())]
    >>> KFoldStackerRegressor(members, cv=TimeSeriesSplit()).fit(X, y).predict(X).shape
    (442,)
    """

    oof_predictions_: Array
    oof_results_: dict[str, Any]
    n_outputs_: int

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        final_estimator: Any = None,
        *,
        passthrough: bool = False,
        cv: Any = None,
        refit: bool = True,
        scoring: str | Callable[..., float] | None = None,
        memory: str | Path | joblib.Memory | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.passthrough = passthrough
        self.cv = cv
        self.refit = refit
        self.scoring = scoring
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    _has_classes = False

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **metadata: Any
    ) -> Self:
        """Fit the members, and learn to combine them from their out-of-fold predictions.

        Parameters
        ----------
        X : anything that the members take, with n_samples rows
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target; or several, which count alike whatever their units.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row, at both levels. Rows are repeated or resampled for a member
            that takes no weights.
        groups : array-like of shape (n_samples,), optional
            Passed to `cv`, and to every estimator whose `fit` takes it.
        **metadata
            Anything else, for the estimators that request it through metadata routing.

        Returns
        -------
        self
        """
        _fit(
            self,
            FitArgs(X, y, sample_weight, groups=groups, takes_several=True),
            metadata,
            "predict",
        )
        return self

    @property
    def stack_method_(self) -> list[str]:
        """How each member is asked."""
        return [member.method for member in self._model.members]

    def predict(self, X: Any, **keywords: Any) -> Any:
        """Return the meta-learner's prediction for each row. It gets keywords like `return_std`."""
        if keywords:
            return _predict_with(self, X, keywords)
        return squeezed(_respond(self, "predict", X))

    @property
    def final_estimator_(self) -> Any:
        """The fitted meta-learner."""
        return self._model.final.estimator

    def transform(self, X: Any) -> Any:
        """Return what the meta-learner sees: the members' predictions, and X with `passthrough`.

        For the training rows these are not out-of-fold; see `oof_predictions_`.
        """
        return _transform(self, X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`."""
        return _feature_names(self, input_features)

    _sk_visual_block_ = _diagram
