"""The members that are used when none are given."""

from typing import Any

from skensemble._bagging.forest import RandomForestOOB, RandomForestOOBRegressor
from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._stacking.nystroem import NystroemRidge, NystroemRidgeRegressor


def default_members(for_classes: bool) -> list[tuple[str, Any]]:
    booster = NewtonBoost if for_classes else NewtonBoostRegressor
    forest = RandomForestOOB if for_classes else RandomForestOOBRegressor
    return [
        ("booster", booster()),
        ("forest", forest(max_features=0.33)),
        ("extra_trees", forest(max_features=0.6, splitter="random")),
        ("smoother", NystroemRidge() if for_classes else NystroemRidgeRegressor()),
    ]
