"""
Squared, absolute and Huber loss under outliers
===============================================

One target in twenty is far too high. Squared error chases those rows. The other two losses cap
how hard a row can pull, and stay with the curve.
"""

import matplotlib.pyplot as plt
import numpy as np

from skensemble import GradientBoostingTreeRegressor

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 600)
y = np.sin(x) + rng.normal(0, 0.15, 600) + (rng.random(600) < 0.05) * rng.uniform(3, 8, 600)
grid = np.linspace(0, 10, 500)

_, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for axes, loss in zip(panels, ["squared_error", "absolute_error", "huber"]):
    model = GradientBoostingTreeRegressor(loss=loss, min_samples_leaf=10).fit(x[:, None], y)
    predicted = model.predict(grid[:, None])
    miss = np.sqrt(np.mean((predicted - np.sin(grid)) ** 2))
    axes.scatter(x, y, s=5, color="0.7")
    axes.plot(grid, np.sin(grid), "k--", linewidth=1, label="true curve")
    axes.plot(grid, predicted, color="tab:red", label="prediction")
    axes.set(title=f"{loss}: off by {miss:.2f}", xlabel="x")
panels[0].set_ylabel("y")
panels[-1].legend(loc="upper right")
plt.show()
