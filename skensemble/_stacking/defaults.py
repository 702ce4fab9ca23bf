"""The members that are used when none are given."""

from typing import Any

from skensemble._bagging.forest import RandomForestOOB, RandomForestOOBRegressor
from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._stacking.neural import NeuralNetworks, NeuralNetworksRegressor
from skensemble._stacking.nystroem import NystroemRidge, NystroemRidgeRegressor


def default_members(*, regression: bool = False) -> list[tuple[str, Any]]:
    """Return the members of a default stack or blend, so that you can add your own.

    Parameters
    ----------
    regression : bool, default=False
        Whether to return regressors, or else classifiers.

    Returns
    -------
    list of (str, estimator)

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import KFoldStacker, default_members
    >>> stack = KFoldStacker([*default_members(), ("bayes", GaussianNB())])
    >>> list(stack.named_estimators)
    ['booster', 'forest', 'extra_trees', 'smoother', 'network', 'bayes']
    """
    booster = NewtonBoostRegressor if regression else NewtonBoost
    forest = RandomForestOOBRegressor if regression else RandomForestOOB
    return [
        ("booster", booster()),
        ("forest", forest(max_features=0.33)),
        ("extra_trees", forest(max_features=0.6, splitter="random")),
        ("smoother", NystroemRidgeRegressor() if regression else NystroemRidge()),
        ("network", NeuralNetworksRegressor() if regression else NeuralNetworks()),
    ]
