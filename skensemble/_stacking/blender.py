"""Weighted means of members: equal, best, Bayesian or greedy."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.callback import with_callbacks
from sklearn.ensemble import VotingClassifier

from skensemble._data.prepare import FitArgs
from skensemble._estimator.base import with_several_targets
from skensemble._estimator.fitting import fitting
from skensemble._estimator.inputs import read_rows
from skensemble._estimator.members import MemberData, check_task
from skensemble._estimator.predicting import log_of
from skensemble._model.links import IDENTITY, labels_of, probabilities_of, squeezed
from skensemble._model.stack import Stack
from skensemble._runtime.jit import Array
from skensemble._stacking.base import BaseStack, NamedEstimators
from skensemble._stacking.blends import (
    Likelihood,
    ensemble_selection,
    model_averaging,
    model_combination,
)
from skensemble._stacking.out_of_fold import SecondLevel, fit_first_level
from skensemble._stacking.pools import merged_rows


@with_callbacks
def _fit(blender: "KFoldBlender | KFoldBlenderRegressor", args: FitArgs, metadata: Any) -> None:
    """Have each member predict each fold after fitting on the others, then weigh them by that."""
    with fitting(blender, args, needs_later=blender._members.needs_later) as fit:
        members, methods = blender._members, {}
        members.check(reserved=blender.get_params(deep=False))
        for name, member in members.active.items():
            check_task(member, args.has_classes, f"The member {name!r}")
            has_probabilities = blender.method != "vote" and hasattr(member, "predict_proba")
            methods[name] = (
                ("predict_proba" if has_probabilities else "vote")
                if args.has_classes
                else "predict"
            )
        prior = _read_prior(blender.prior, members)

        def combine(blender: Any, level: SecondLevel) -> None:
            blender.weights_ = _weights(blender, level, prior[: len(level.members)])
            blender._model = Stack(level.members, [*members.named], n_targets=level.data.n_targets)

        fit_first_level(blender, args, metadata, methods, combine, fit)


def _weights(blender: Any, level: SecondLevel, prior: Array) -> Array:
    data, responses, n_members = level.data, np.array(level.responses), len(level.members)
    n_distinct = len(data.y) if data.units is None else np.unique(data.units).size
    if not callable(blender.scoring):  # Such a scorer may look at X, so its rows stay as given.
        flat, y, weight = merged_rows(np.hstack(level.responses), data.y, data.weight)
        responses = np.array(np.split(flat, n_members, axis=1))
        data = MemberData(None, y, data.classes, None if (weight == 1).all() else weight)
    weight = np.ones(len(data.y)) if data.weight is None else data.weight
    evidence = weight * (n_distinct / np.sort(weight).sum())  # Weights and copies add none.
    likelihood = Likelihood(responses, data.y, evidence, data.classes is not None)

    if blender.method == "bma":
        return model_averaging(likelihood, prior)
    if blender.method == "bmc":
        return model_combination(likelihood, prior, blender.n_draws, level.config.seed)
    if blender.method in ("best", "greedy"):
        n_steps = blender.n_steps if blender.method == "greedy" else 1
        return ensemble_selection(responses, level.scorer(data), n_steps)
    return np.full(n_members, 1 / n_members)


def _read_prior(given: Any, members: NamedEstimators) -> Array:
    by_name, names, active = given, [*members.named], [*members.active]
    if given is not None and not isinstance(given, Mapping):
        if len(given) not in (len(names), len(active)):
            raise ValueError(f"prior has {len(given)} entries for the members {names}.")
        by_name = dict(zip(names if len(given) == len(names) else active, given))
    prior = np.array([(by_name or {}).get(name, 1) for name in active], float)
    is_valid = prior.any() and np.isfinite(prior).all() and prior.min() >= 0
    if set(by_name or ()) - set(names) or not is_valid:
        raise ValueError(
            f"prior must give the members {names} numbers that are not negative, and not all "
            f"zero. Got {given!r}."
        )
    return prior


def _blend(blender: Any, X: Any) -> Array:
    read_rows(blender, X)
    members = zip(blender.weights_, blender._model.members)
    return np.sum([weight * member.response(X) for weight, member in members if weight], axis=0)


def _diagram(blender: Any) -> Any:
    """Draw it as scikit-learn draws its own vote."""
    return VotingClassifier([*blender._members.named.items()])._sk_visual_block_()


class KFoldBlender(ClassifierMixin, BaseStack):
    """A weighted mean of classifiers' probabilities, weighed on out-of-fold predictions.

    A member without probabilities gives all of its weight to the class that it predicts.

    Parameters
    ----------
    estimators : list of (str, estimator) or None, default=None
        The named members, which get X unchanged. One that is set to "drop" is left out. None is
        a `NewtonBoost`, two forests, a kernel ridge regression and neural networks.
    method : {"mean", "vote", "best", "bma", "bmc", "greedy"}, default="greedy"
        How members are weighed. "mean": equally. "vote": equally, on their labels. "best": all
        to the best by `scoring`. "bma": Bayesian model averaging. "bmc": Bayesian model
        combination. "greedy": ensemble selection by `scoring`.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
    prior : list or dict or None, default=None
        A number for each member, in order or by name; None is 1 for all. For "bma" these are
        the prior odds, and for "bmc" the Dirichlet's parameters. Unused by other methods.
    n_draws : int in [1, 10000000], default=2000
        How many weight vectors "bmc" draws. Unused by other methods.
    n_steps : int in [1, 10000000], default=50
        How many times "greedy" adds a member. Unused by other methods.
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
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several targets, a list of those of each.
    weights_ : ndarray
        The weight of each of `estimators_`. They sum to 1.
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
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import KFoldBlender
    >>> X, y = load_wine(return_X_y=True)
    >>> members = [("bayes", GaussianNB()), ("dummy", DummyClassifier())]
    >>> KFoldBlender(members, method="bma").fit(X, y).weights_.round(3)
    array([1., 0.])
    """

    classes_: Array
    weights_: Array
    oof_predictions_: Array
    oof_results_: dict[str, Any]
    n_outputs_: int

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        *,
        method: Literal["mean", "vote", "best", "bma", "bmc", "greedy"] = "greedy",
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        prior: ArrayLike | Mapping[Any, Any] | None = None,
        n_draws: int = 2000,
        n_steps: int = 50,
        cv: Any = None,
        refit: bool = True,
        scoring: str | Callable[..., float] | None = None,
        memory: str | Path | joblib.Memory | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.class_weight = class_weight
        self.prior = prior
        self.n_draws = n_draws
        self.n_steps = n_steps
        self.cv = cv
        self.refit = refit
        self.scoring = scoring
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    _has_classes = True
    _sk_visual_block_ = _diagram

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
        _fit(
            self,
            FitArgs(X, y, sample_weight, groups=groups, has_classes=True, takes_several=True),
            metadata,
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return probabilities_of(_blend(self, X), IDENTITY, self.classes_)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_of(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        return labels_of(_blend(self, X), self.classes_, 0.5)

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())  # The mixin resets some.


class KFoldBlenderRegressor(RegressorMixin, BaseStack):
    """A weighted mean of regressors, weighed on out-of-fold predictions.

    Parameters
    ----------
    estimators : list of (str, estimator) or None, default=None
        The named members, which get X unchanged. One that is set to "drop" is left out. None is
        a `NewtonBoost`, two forests, a kernel ridge regression and neural networks.
    method : {"mean", "best", "bma", "bmc", "greedy"}, default="greedy"
        How members are weighed. "mean": equally. "best": all to the best by `scoring`. "bma":
        Bayesian model averaging. "bmc": Bayesian model combination. "greedy": ensemble
        selection by `scoring`.
    prior : list or dict or None, default=None
        A number for each member, in order or by name; None is 1 for all. For "bma" these are
        the prior odds, and for "bmc" the Dirichlet's parameters. Unused by other methods.
    n_draws : int in [1, 10000000], default=2000
        How many weight vectors "bmc" draws. Unused by other methods.
    n_steps : int in [1, 10000000], default=50
        How many times "greedy" adds a member. Unused by other methods.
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
    weights_ : ndarray
        The weight of each of `estimators_`. They sum to 1.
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
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import RidgeCV
    >>> from skensemble import KFoldBlenderRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> members = [("ridge", RidgeCV()), ("dummy", DummyRegressor())]
    >>> KFoldBlenderRegressor(members, method="best").fit(X, y).weights_
    array([1., 0.])
    """

    weights_: Array
    oof_predictions_: Array
    oof_results_: dict[str, Any]
    n_outputs_: int

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        *,
        method: Literal["mean", "best", "bma", "bmc", "greedy"] = "greedy",
        prior: ArrayLike | Mapping[Any, Any] | None = None,
        n_draws: int = 2000,
        n_steps: int = 50,
        cv: Any = None,
        refit: bool = True,
        scoring: str | Callable[..., float] | None = None,
        memory: str | Path | joblib.Memory | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.prior = prior
        self.n_draws = n_draws
        self.n_steps = n_steps
        self.cv = cv
        self.refit = refit
        self.scoring = scoring
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    _has_classes = False
    _sk_visual_block_ = _diagram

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
        _fit(self, FitArgs(X, y, sample_weight, groups=groups, takes_several=True), metadata)
        return self

    def predict(self, X: Any) -> Array:
        """Return the weighted mean of the members' predictions."""
        return squeezed(_blend(self, X))
