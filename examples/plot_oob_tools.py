"""
The out-of-bag curve and two kinds of importance
================================================

One fit gives the error after each tree, and each column's permutation importance. A column of
noise is added to the diabetes data (Efron, Hastie, Johnstone and Tibshirani). Impurity gives it
credit, because its many values offer many splits. Permuting it costs nothing.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from skensemble import RandomForestOOBRegressor

X, y = load_diabetes(return_X_y=True, as_frame=True)
X["noise"] = np.random.default_rng(0).random(len(X))
forest = RandomForestOOBRegressor(300, oob_importance=True, random_state=0).fit(X, y)

_, (curve, impurity, permutation) = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
curve.plot(np.arange(1, 301), np.sqrt(forest.oob_error_curve_))
curve.set(xlabel="trees", ylabel="out-of-bag RMSE")

order = np.argsort(forest.oob_importances_)
names = X.columns[order]
colours = np.where(names == "noise", "tab:red", "tab:blue")
errors = forest.oob_importances_std_[order] / np.sqrt(forest.n_estimators_)
impurity.barh(names, forest.feature_importances_[order], color=colours)
impurity.set_xlabel("share of the fall in impurity")
permutation.barh(names, forest.oob_importances_[order], xerr=2 * errors, color=colours)
permutation.set_xlabel("rise in squared error when permuted")
plt.show()
