"""
Global against local sketches
=============================

A global sketch proposes thresholds once per tree. A local one proposes them again in each node,
from that node's rows, so it stays close to the exact method with far fewer candidates.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error

from skensemble import NewtonBoostRegressor

X, y = make_friedman1(8000, n_features=6, noise=0.3, random_state=0)


def error(**params):
    model = NewtonBoostRegressor(preset="plain", **params).fit(X[:4000], y[:4000])
    return root_mean_squared_error(y[4000:], model.predict(X[4000:]))


steps = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3]
_, axes = plt.subplots(layout="constrained")
for sketch in ("global", "local"):
    errors = [error(tree_method="approx", sketch=sketch, sketch_eps=eps) for eps in steps]
    axes.plot(steps, errors, "o-", label=sketch)
axes.axhline(error(tree_method="exact"), color="k", linestyle="--", linewidth=1, label="exact")
axes.set(xscale="log", xlabel="sketch_eps", ylabel="test RMSE")
axes.set_xticks(steps, steps)
axes.legend()
plt.show()
