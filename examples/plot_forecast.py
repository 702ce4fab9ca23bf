"""
A forecast with honest intervals
================================

Demand follows the week and drifts. Random validation rows lie between training rows, so they
make the drift look predictable. The latest rows show how far off a forecast really is.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.model_selection import TimeSeriesSplit

from skensemble import NaturalBoostRegressor

rng, n = np.random.default_rng(0), 1500
X = pd.DataFrame({"date": pd.date_range("2022-01-01", periods=n)})
drift = lfilter([1], [1, -0.95], rng.normal(size=n))
y = 50 + 8 * (X["date"].dt.day_of_week >= 5) + drift
past, future = slice(None, 1200), slice(1200, None)

splitters = {"random rows": None, "the latest rows": TimeSeriesSplit()}
_, axes = plt.subplots(2, sharex=True, sharey=True, figsize=(11, 5), layout="constrained")
for ax, (name, splitter) in zip(axes, splitters.items()):
    model = NaturalBoostRegressor(validation_splitter=splitter, random_state=0)
    low, high = model.fit(X[past], y[past]).predict_interval(X[future], coverage=0.9).T
    ax.fill_between(X["date"][future], low, high, alpha=0.3)
    ax.plot(X["date"][future], y[future], "k.", markersize=3)
    ax.set_title(f"Validated on {name}: {y[future].between(low, high).mean():.0%} covered")
plt.show()
