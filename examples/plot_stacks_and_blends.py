"""
Members, blends and stacks
==========================

Four members are combined in each way on the diabetes data (Efron, Hastie, Johnstone and
Tibshirani). A stack that learns from in-sample predictions trusts the member that memorises, and
does worse than any other combination. ``memory`` lets all the combinations share the members' fits.
"""

import tempfile

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from skensemble import (
    GradientBoostingTreeRegressor,
    KFoldBlenderRegressor,
    KFoldStackerRegressor,
    RandomForestOOBRegressor,
)

X, y = load_diabetes(return_X_y=True)
members = [
    ("ridge", RidgeCV()),
    ("neighbours", KNeighborsRegressor(15)),
    ("forest", RandomForestOOBRegressor(max_features=0.33, random_state=0)),
    ("boosting", GradientBoostingTreeRegressor(max_depth=4, subsample=0.5, random_state=0)),
]

_, axes = plt.subplots(layout="constrained")
with tempfile.TemporaryDirectory() as cache:
    families = {
        "members": dict(members),
        "blends": {
            method: KFoldBlenderRegressor(members, method=method, memory=cache)
            for method in ("mean", "best", "bma", "bmc", "greedy")
        },
        "stacks": {
            "5 folds": KFoldStackerRegressor(members, memory=cache),
            "in-sample": KFoldStackerRegressor(members, cv="insample", memory=cache),
        },
    }
    folds = KFold(4, shuffle=True, random_state=0)
    for family, models in families.items():
        scores = [cross_val_score(model, X, y, cv=folds) for model in models.values()]
        axes.plot(np.mean(scores, axis=1), list(models), "o", label=family)
axes.set_xlabel("cross-validated R²")
axes.invert_yaxis()
axes.grid(axis="y", color="0.9")
axes.legend()
plt.show()
