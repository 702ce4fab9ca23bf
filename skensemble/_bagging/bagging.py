"""Bagging of any estimator."""

from typing import Annotated, Any

from skensemble._bagging.bagger import Bagger
from skensemble._bagging.tasks import BaggedClassifier, BaggedRegressor
from skensemble._estimator.parameters import ESTIMATOR, NONE, estimator, fitted, positional


@estimator
class _Bagging(Bagger):
    estimator: Annotated[
        Any,
        ESTIMATOR | NONE,
        """The member to copy, which gets its rows of X unchanged. None uses our own trees, and only
        those use the parameters for depth, leaves and categories.""",
    ] = positional(None)

    estimators_: list[Any] = fitted("list", "The fitted copies of `estimator`, if it is given.")

    def _members(self) -> list[Any]:
        return [] if self.estimator is None else [self.estimator]


@estimator
class BaggingOOB(_Bagging, BaggedClassifier):
    """Bagging of any classifier, with out-of-bag scores and importances.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import BaggingOOB
    >>> X, y = load_iris(return_X_y=True)
    >>> BaggingOOB(GaussianNB(), n_estimators=20, random_state=0).fit(X, y).oob_score_ > 0.9
    True
    """


@estimator
class BaggingOOBRegressor(_Bagging, BaggedRegressor):
    """Bagging of any regressor, with out-of-bag scores, importances and intervals.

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
