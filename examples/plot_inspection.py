"""
Looking inside models
=====================

Each display, on made-up rents with a text column and gaps.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import skensemble as ske
from skensemble.inspection import (
    CurveDisplay,
    ImportanceDisplay,
    IntervalDisplay,
    StackDisplay,
    TreeDisplay,
)

rng = np.random.default_rng(0)
prices = pd.Series({"Old Town": 19, "Harbour": 17, "Campus": 13, "Hillside": 11, "Airport": 9})
X = pd.DataFrame(
    {
        "district": rng.choice(prices.index, 1200),
        "area": rng.integers(25, 140, 1200),
        "floor": np.where(rng.random(1200) < 0.1, np.nan, rng.integers(0, 12, 1200)),
        "door number": rng.integers(1, 200, 1200),
    }
)
y = (
    X["district"].map(prices)
    * X["area"]
    * (1 + X["floor"].fillna(0) / 40)
    * rng.lognormal(0, 0.1, 1200)
)
X, X_test, y, y_test = X[:1000], X[1000:], y[:1000], y[1000:]

booster = ske.GradientBoostingTreeRegressor(early_stopping=True, n_estimators=300, random_state=0)
CurveDisplay.from_estimator(booster.fit(X, y))
TreeDisplay.from_estimator(booster, tree=0)

# %%
forest = ske.RandomForestOOBRegressor(oob_importance=True, random_state=0).fit(X, y)
ImportanceDisplay.from_estimator(forest)
IntervalDisplay.from_estimator(forest, X_test, y_test)

# %%
members = [("booster", booster), ("forest", forest), ("stumps", ske.AdaBoostStumpsRegressor())]
StackDisplay.from_estimator(ske.KFoldStackerRegressor(members, random_state=0).fit(X, y))
plt.show()
