"""
Tune and compare five estimators
================================

Each is tuned in a pipeline on the Wisconsin breast cancer data (Wolberg, Street and Mangasarian),
which scikit-learn ships, and then scored on rows that it has not seen.
"""

import time

from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from skensemble import (
    AdaBoostStumps,
    GradientBoostingTree,
    KFoldStacker,
    NewtonBoost,
    RandomForestOOB,
)

X, y = load_breast_cancer(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

candidates = [
    (AdaBoostStumps(), "n_estimators", [50, 200]),
    (GradientBoostingTree(), "subsample", [0.5, 1.0]),
    (NewtonBoost(), "max_depth", [3, 6]),
    (RandomForestOOB(), "max_features", ["sqrt", 0.5]),
    (KFoldStacker(cv="oob"), "forest__max_features", [0.2, 0.5]),
]

print(f"{'estimator':22}{'best setting':28}{'log loss':>9}{'accuracy':>10}{'seconds':>9}")
for model, name, values in candidates:
    pipeline = Pipeline(
        [("select", VarianceThreshold()), ("model", model.set_params(random_state=0))]
    )
    search = GridSearchCV(pipeline, {f"model__{name}": values}, scoring="neg_log_loss", cv=3)
    began = time.perf_counter()
    search.fit(X, y)
    seconds = time.perf_counter() - began
    setting = f"{name}={search.best_params_[f'model__{name}']}"
    loss, accuracy = -search.score(X_test, y_test), search.best_estimator_.score(X_test, y_test)
    print(f"{type(model).__name__:22}{setting:28}{loss:9.3f}{accuracy:10.3f}{seconds:9.1f}")
