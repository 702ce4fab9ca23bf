"""
Claims per year of exposure
===========================

A policy that ran twice as long has twice the claims, so the log of its years is an offset. As a
column of X, it goes with each row through the search and its scorer. The price must not rise with
the years without a claim.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV

from skensemble import NewtonBoostRegressor

rng, n = np.random.default_rng(0), 12_000
X = pd.DataFrame(
    {
        "age": rng.integers(18, 85, n),
        "claim_free_years": rng.integers(0, 15, n),
        "area": rng.choice(["city", "town", "country"], n),
        "log_years": np.log(rng.uniform(0.05, 1, n)),
    }
)


def true_rate(X):
    young, city = np.exp((18 - X["age"]) / 8), X["area"] == "city"
    return 0.3 * np.exp(1.2 * young + 0.4 * city - 0.06 * X["claim_free_years"])


claims = rng.poisson(true_rate(X) * np.exp(X["log_years"]))
model = NewtonBoostRegressor(
    loss="poisson",
    offset_column="log_years",
    monotonic_cst={"claim_free_years": -1},
    random_state=0,
)
search = GridSearchCV(model, {"max_depth": [1, 3]}, scoring="neg_mean_poisson_deviance", cv=3)
search.fit(X, claims)
print(search.best_params_, f"deviance {-search.best_score_:.3f}")

one_year = pd.DataFrame(
    {"age": range(18, 85), "claim_free_years": 3, "area": "city", "log_years": 0}
)
plt.plot(one_year["age"], search.predict(one_year), label="predicted")
plt.plot(one_year["age"], true_rate(one_year), "k--", label="true")
plt.gca().set(xlabel="age", ylabel="claims per year")
plt.legend()
plt.show()
