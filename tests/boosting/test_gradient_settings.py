"""Settings and attributes of gradient boosting that scikit-learn's has too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor

from skensemble import GradientBoostingTree, GradientBoostingTreeRegressor
from tests.common import numbers

X, Y = numbers(GradientBoostingTreeRegressor, 240, noise=1)
X = X.astype(np.float32)


@pytest.mark.parametrize("max_bins", [None, 255])
@pytest.mark.parametrize(
    "limit",
    [
        {"min_impurity_decrease": 0.05},
        {"min_impurity_decrease": 0.3},
        {"min_samples_split": 70, "min_samples_leaf": 1},
        {"min_samples_split": 0.3},
        {"min_samples_leaf": 0.11},
    ],
)
def test_trees_are_limited_as_scikit_learns_are(limit, max_bins):
    settings = {"n_estimators": 8, "min_samples_leaf": 5} | limit
    weight = np.linspace(0.5, 7, len(Y))
    ours = GradientBoostingTreeRegressor(max_bins=max_bins, **settings).fit(X, Y, weight)
    peer = GradientBoostingRegressor(**settings).fit(X, Y, weight)
    assert_allclose(ours.predict(X), peer.predict(X), atol=1e-5)
    assert min(tree.get_n_leaves() for tree in ours.estimators_.flat) < 8


@pytest.mark.parametrize("tol", [0, 0.01, 0.2])
def test_the_fit_ends_once_no_round_has_gained_tol(tol):
    model = GradientBoostingTreeRegressor(n_estimators=500, n_iter_no_change=3, tol=tol)
    scores = model.fit(X[:160], Y[:160], X_val=X[160:], y_val=Y[160:]).validation_score_
    best = np.maximum.accumulate(scores)
    gains = best[3:] - best[:-3]
    assert gains[-1] <= tol
    assert tol == 0 or (best[6:] - best[:-6] > tol)[:-1].all()


def test_oob_scores_are_the_loss_on_a_random_half_of_the_rows():
    X, y = numbers(GradientBoostingTree, 4000, n_classes=3, noise=1)
    model = GradientBoostingTree(n_estimators=20, subsample=0.5, max_depth=1, random_state=0)
    staged = model.fit(X, y).staged_predict_proba(X)
    losses = [-np.log(chances[np.arange(4000), y]).mean() for chances in staged]
    assert_allclose(model.oob_scores_, losses, rtol=0.02)
    assert (model.oob_score_, model.n_trees_per_iteration_) == (model.oob_scores_[-1], 3)
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_score_")


@pytest.mark.parametrize("loss", ["quantile", "huber"])
def test_alpha_is_the_quantile(loss):
    by_alpha, by_quantile, usual = (
        GradientBoostingTreeRegressor(loss=loss, n_estimators=5, **level).fit(X, Y).predict(X)
        for level in ({"alpha": 0.3}, {"quantile": 0.3}, {})
    )
    assert_allclose(by_alpha, by_quantile)
    assert not np.allclose(by_alpha, usual)
