"""The methods with which forests and bagged ensembles predict."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from skensemble._bagging.bootstrap import samples_of
from skensemble._estimator.base import BaseEnsemble, check_fitted, with_several_targets
from skensemble._estimator.predicting import log_of, predict_interval, predict_quantiles, raw_scores
from skensemble._estimator.tree_views import (
    count_members,
    each_member,
    member_at,
    members_of,
    template_of,
)
from skensemble._model.links import IDENTITY, labels_of, probabilities_of, squeezed
from skensemble._runtime.jit import Array


class BaggedClassifier(ClassifierMixin, BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True}
    classes_: Array

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return probabilities_of(raw_scores(self, X), IDENTITY, self.classes_)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_of(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        return labels_of(raw_scores(self, X), self.classes_, 0.5)

    @property
    def estimators_(self) -> list[Any]:
        """The members. As in scikit-learn, our own trees predict positions in `classes_`."""
        check_fitted(self)
        sizes = self.n_classes_
        positions = [*map(np.arange, sizes)] if isinstance(sizes, list) else np.arange(sizes)
        return members_of(self, classes=positions, gives_shares=True)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew."""
        return samples_of(self)

    estimator_ = property(template_of)
    __len__, __getitem__, __iter__ = count_members, member_at, each_member

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())


class BaggedRegressor(RegressorMixin, BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True}

    def predict(self, X: Any) -> Array:
        """Return the mean of the members' predictions."""
        return squeezed(raw_scores(self, X))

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
            With several targets, an axis for them follows the first.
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
            The lower and upper ends. With several targets, an axis for them follows the first.
        """
        return predict_interval(self, X, coverage)

    @property
    def estimators_(self) -> list[Any]:
        """The members."""
        return members_of(self)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew."""
        return samples_of(self)

    estimator_ = property(template_of)
    __len__, __getitem__, __iter__ = count_members, member_at, each_member

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())
