"""Weighted means of members: equal, best, Bayesian or greedy."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from sklearn.ensemble import VotingClassifier

from skensemble._estimator.base import Classifier, Regressor
from skensemble._estimator.members import MemberData, check_task
from skensemble._estimator.parameters import DICT, LIST, NONE, estimator, fitted, one_of, whole
from skensemble._runtime.jit import Array
from skensemble._stacking.blends import (
    Likelihood,
    ensemble_selection,
    model_averaging,
    model_combination,
)
from skensemble._stacking.defaults import merged_rows
from skensemble._stacking.out_of_fold import OutOfFold

_MEANING = """How members are weighed. "mean": equally. {}"best": all to the best by `scoring`.
    "bma": Bayesian model averaging. "bmc": Bayesian model combination. "greedy": ensemble
    selection by `scoring`."""


@estimator
class _Blender(OutOfFold):
    method: Annotated[str, one_of("mean", "best", "bma", "bmc", "greedy"), _MEANING.format("")] = (
        "greedy"
    )
    prior: Annotated[
        Any,
        LIST | DICT | NONE,
        """A number for each member, in order or by name; None is 1 for all. For "bma" these are
        the prior odds, and for "bmc" the Dirichlet's parameters. Unused by other methods.""",
    ] = None
    n_draws: Annotated[
        int, whole(1), 'How many weight vectors "bmc" draws. Unused by other methods.'
    ] = 2000
    n_steps: Annotated[
        int, whole(1), 'How many times "greedy" adds a member. Unused by other methods.'
    ] = 50

    weights_: Array = fitted("ndarray", "The weight of each of `estimators_`. They sum to 1.")

    def _check_members(self) -> None:
        super()._check_members()
        for name, member in self._active().items():
            check_task(self, member, f"The member {name!r}")
        self._prior()

    def _prior(self) -> Array:
        given, names = self.prior, list(self._named())
        if given is not None and not isinstance(given, Mapping):
            fitting = [who for who in (names, list(self._active())) if len(who) == len(given)]
            if not fitting:
                raise ValueError(f"prior has {len(given)} entries for the members {names}.")
            given = dict(zip(fitting[0], given))
        given = given or {}
        prior = np.array([given.get(name, 1) for name in self._active()], float)
        if (
            set(given) - set(names)
            or not (prior.any() and np.isfinite(prior).all())
            or prior.min() < 0
        ):
            raise ValueError(
                f"prior must give the members {names} numbers that are not negative, and not all "
                f"zero. Got {self.prior!r}."
            )
        return prior

    def _second_level(
        self, answers: list[Array], data: MemberData, rows: Array, routed: Any
    ) -> None:
        n_distinct = len(data.y) if data.units is None else np.unique(data.units).size
        n_members, judged = len(answers), np.array(answers)
        if not callable(self.scoring):  # Such a scorer may look at X, so its rows stay as given.
            flat, y, weight = merged_rows(np.hstack(answers), data.y, data.weight)
            judged = np.array(np.split(flat, n_members, axis=1))
            data = MemberData(None, y, data.classes, None if (weight == 1).all() else weight)
        weight = np.ones(len(data.y)) if data.weight is None else data.weight
        evidence = weight * (n_distinct / np.sort(weight).sum())  # Weights and copies add none.
        likelihood = Likelihood(judged, data.y, evidence, data.classes is not None)

        if self.method == "bma":
            self.weights_ = model_averaging(likelihood, self._prior())
        elif self.method == "bmc":
            self.weights_ = model_combination(likelihood, self._prior(), self.n_draws, self._seed_)
        elif self.method in ("best", "greedy"):
            n_steps = self.n_steps if self.method == "greedy" else 1
            self.weights_ = ensemble_selection(judged, self._judge(data), n_steps)
        else:
            self.weights_ = np.full(n_members, 1 / n_members)

    def _blend(self, X: Any) -> Array:
        self._read(X)
        members = zip(self.weights_, self._models_, self._methods_.values())
        return np.sum([w * model.answer(method, X) for w, model, method in members if w], axis=0)

    def _sk_visual_block_(self) -> Any:
        """Draw the diagram as scikit-learn draws its own vote."""
        return VotingClassifier(list(self._named().items()))._sk_visual_block_()


@estimator
class KFoldBlender(Classifier, _Blender):
    """A weighted mean of classifiers' probabilities, weighed on out-of-fold predictions.

    A member without probabilities gives all of its weight to the class that it predicts.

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

    method: Annotated[
        str,
        one_of("mean", "vote", "best", "bma", "bmc", "greedy"),
        _MEANING.format('"vote": equally, on their labels. '),
    ] = "greedy"

    def _method(self, name: str, member: Any) -> str:
        has_say = self.method != "vote" and hasattr(member, "predict_proba")
        return "predict_proba" if has_say else "vote"

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return self._blend(X)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        best = self._blend(X).argmax(axis=1)
        return self.classes_[best]


@estimator
class KFoldBlenderRegressor(Regressor, _Blender):
    """A weighted mean of regressors, weighed on out-of-fold predictions.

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

    def predict(self, X: Any) -> Array:
        """Return the weighted mean of the members' predictions."""
        return self._blend(X)[:, 0]
