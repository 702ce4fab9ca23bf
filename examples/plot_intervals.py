"""
Intervals that follow the noise
===============================

The noise grows from left to right, and so does the predicted interval. On new rows, intervals
cover what they say. Without early stopping there are no held-out rows to calibrate them on.
"""

import matplotlib.pyplot as plt
import numpy as np

from skensemble import NaturalBoostRegressor

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (6000, 3))
y = np.sin(X[:, 0]) + (0.05 + 0.08 * X[:, 0]) * rng.normal(size=6000)
X_test, y_test = X[1000:], y[1000:]
models = {
    "defaults": NaturalBoostRegressor(random_state=0),
    "300 rounds, no early stopping": NaturalBoostRegressor(n_estimators=300, early_stopping=False),
}

_, (band, calibration) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
levels = np.linspace(0.05, 0.95, 19)
for name, model in models.items():
    model.fit(X[:1000], y[:1000])
    intervals = [model.predict_interval(X_test, level).T for level in levels]
    covered = [((low <= y_test) & (y_test <= high)).mean() for low, high in intervals]
    calibration.plot(levels, covered, "o-", markersize=4, label=name)
calibration.axline((0, 0), slope=1, color="k", linestyle="--", linewidth=1)
calibration.set(xlabel="coverage asked for", ylabel="share of new rows covered")
calibration.legend()

grid = np.column_stack([np.linspace(0, 10, 300), np.full((300, 2), 5)])
band.scatter(X[:1000, 0], y[:1000], s=4, color="0.6")
band.fill_between(
    grid[:, 0], *models["defaults"].predict_interval(grid).T, alpha=0.3, label="90% interval"
)
band.plot(grid[:, 0], models["defaults"].predict(grid), label="mean")
band.set(xlabel="x", ylabel="y")
band.legend()
plt.show()
