"""
Rare classes and a tuned threshold
==================================

Few customers leave, so few have a probability over 0.5. Leave the probabilities as they are, and
tune the threshold to the measure that matters. Explanations see through the wrapper.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

from skensemble import NewtonBoost
from skensemble.inspection import shap_values

rng, n = np.random.default_rng(0), 6000
X = pd.DataFrame(
    {
        "plan": rng.choice(["monthly", "yearly", None], n, p=[0.5, 0.45, 0.05]),
        "region": rng.choice(["north", "south", "east", "west"], n),
        "months": rng.integers(1, 72, n),
        "complaints": rng.poisson(0.5, n),
    }
)
score = -3.5 + 1.4 * (X["plan"] == "monthly") - X["months"] / 40 + X["complaints"]
leaves = score + rng.logistic(size=n) > 0
X_train, X_test, y_train, y_test = train_test_split(X, leaves, stratify=leaves, random_state=0)

tuned = TunedThresholdClassifierCV(NewtonBoost(random_state=0), scoring="f1", cv=3, random_state=0)
tuned.fit(X_train, y_train)
for threshold, model in [(0.5, tuned.estimator_), (tuned.best_threshold_, tuned)]:
    print(f"threshold {threshold:.2f}: F1 {f1_score(y_test, model.predict(X_test)):.2f}")

found = shap_values(tuned, X_test)
plt.barh(found.feature_names, abs(found.values).mean(axis=0))
plt.xlabel("mean effect on the log-odds of leaving")
plt.tight_layout()
plt.show()
