"""
Several outputs from one fit
============================

Made-up daily sales: twelve products in one model, and then three quantiles of one product.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.multioutput import MultiOutputRegressor

import skensemble as ske

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "temperature": rng.uniform(0, 35, 3000),
        "day": rng.choice(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], 3000),
        "rain": rng.exponential(size=3000),
    }
)
footfall = (1 + 0.6 * X["day"].isin(["Sat", "Sun"])) / (1 + X["rain"] / 4)
warmth = 1 / (1 + np.exp((20 - X["temperature"]) / 3))
mix = 1 + np.outer(warmth, np.linspace(-0.7, 2, 12))
Y = footfall.to_numpy()[:, None] * mix * np.geomspace(1, 1000, 12) * rng.gamma(8, 1 / 8, (3000, 12))
X, X_test, Y, Y_test = X[:600], X[600:], Y[:600], Y[600:]

# %%
# The products share their causes, so trees that serve all of them see through more of the noise.
# Their sales differ a thousandfold, which makes no difference.
booster = ske.NewtonBoostRegressor(random_state=0)
_, axes = plt.subplots(layout="constrained")
for name, model in [("one model", booster), ("a model each", MultiOutputRegressor(booster))]:
    scores = r2_score(Y_test, model.fit(X, Y).predict(X_test), multioutput="raw_values")
    axes.plot(range(1, 13), scores, "o", label=f"{name}: {scores.mean():.3f}")
axes.set(xlabel="product", ylabel="R² on new days")
axes.legend()

# %%
model = ske.NewtonBoostRegressor(loss="quantile", quantile=[0.1, 0.5, 0.9], random_state=0)
low, _, high = model.fit(X, Y[:, -1]).predict(X_test).T
inside = np.mean((low <= Y_test[:, -1]) & (Y_test[:, -1] <= high))

days = pd.DataFrame({"temperature": np.linspace(0, 35, 100), "day": "Sat", "rain": 0.5})
low, median, high = model.predict(days).T
_, axes = plt.subplots(layout="constrained")
axes.fill_between(days["temperature"], low, high, alpha=0.3, label="10% to 90%")
axes.plot(days["temperature"], median, label="median")
axes.set(
    xlabel="temperature",
    ylabel="sales on a Saturday",
    title=f"{inside:.0%} of new days fall inside",
)
axes.legend()
plt.show()
