import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor

from skensemble import (
    GradientBoostingTree,
    GradientBoostingTreeRegressor,
    NewtonBoostRegressor,
    losses,
)
from tests.common import each, numbers

REGRESSORS = [GradientBoostingTreeRegressor, NewtonBoostRegressor]


def weighted_rows(cls, n_classes=2):
    """Continuous weights remove ties, and float32 is all that scikit-learn's trees see."""
    X, y = numbers(cls, 400, n_classes, noise=1)
    return X.astype(np.float32), y, np.random.default_rng(0).uniform(1, 2, 400)


class TiesCountAsAbove(losses.Quantile):
    """scikit-learn's convention for a residual of exactly zero."""

    def derivatives(self, y, raw):
        return (y < raw) - self.quantile, np.ones(len(y))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"ccp_alpha": 0.01}, {"ccp_alpha": 0.01}),
        (
            {"max_leaf_nodes": 6, "min_samples_leaf": 9},
            {"max_leaf_nodes": 6, "min_samples_leaf": 9},
        ),
        ({"min_weight_fraction_leaf": 0.1}, {"min_weight_fraction_leaf": 0.1}),
        ({"loss": "huber", "quantile": 0.8}, {"loss": "huber", "alpha": 0.8}),
        ({"loss": TiesCountAsAbove(0.5)}, {"loss": "absolute_error"}),
        ({"loss": TiesCountAsAbove(0.7)}, {"loss": "quantile", "alpha": 0.7}),
    ],
)
def test_regression_matches_scikit_learn(ours, theirs):
    X, y, weight = weighted_rows(GradientBoostingTreeRegressor)
    model = GradientBoostingTreeRegressor(n_estimators=20, max_bins=None, **ours).fit(X, y, weight)
    # Without a least decrease, it splits nodes of equal gradients on their rounding errors.
    peer = GradientBoostingRegressor(n_estimators=20, min_impurity_decrease=1e-12, **theirs)
    peer.set_params(random_state=0).fit(X, y, weight)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-6)
    assert_allclose(model.feature_importances_, peer.feature_importances_, atol=0.01)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 4), ("exponential", 2)]
)
def test_classification_matches_scikit_learn(loss, n_classes):
    X, y, weight = weighted_rows(GradientBoostingTree, n_classes)
    model = GradientBoostingTree(n_estimators=20, max_bins=None, loss=loss).fit(X, y, weight)
    peer = GradientBoostingClassifier(n_estimators=20, loss=loss, random_state=0).fit(X, y, weight)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)


def test_one_line_search_for_the_whole_tree():
    X, y, weight = weighted_rows(GradientBoostingTreeRegressor)
    y, loss = np.exp(y / 4), losses.Poisson()
    settings = {"n_estimators": 1, "learning_rate": 1, "max_bins": None, "line_search": "tree"}
    model = GradientBoostingTreeRegressor(loss=loss, **settings).fit(X, y, weight)
    mean = np.average(y, weights=weight)
    fit = DecisionTreeRegressor(max_depth=3).fit(X, y - mean, weight).predict(X)
    rho = minimize_scalar(lambda rho: weight @ loss.value(y, np.log(mean) + rho * fit)).x
    factors = np.exp(rho * fit)  # The intercept then balances the total.
    assert_allclose(model.predict(X), mean * factors / np.average(factors, 0, weight), rtol=1e-6)


def test_the_line_search_serves_many_classes():
    X, y = numbers(GradientBoostingTree, n_classes=3)
    model = GradientBoostingTree(line_search="tree", subsample=0.8, random_state=0).fit(X, y)
    assert model.score(*numbers(GradientBoostingTree, n_classes=3, seed=1)) > 0.8


def test_rows_left_out_show_when_rounds_stop_helping():
    X, y = numbers(GradientBoostingTreeRegressor, 500, noise=1)
    model = GradientBoostingTreeRegressor(subsample=0.5, n_estimators=200, random_state=0).fit(X, y)
    assert model.oob_improvement_.shape == (200,)
    assert model.oob_improvement_[:10].min() > 0 > model.oob_improvement_[100:].mean()
    assert model._model.trees.cover[0] == 250
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_improvement_")


def test_max_features_makes_stumps_use_weak_columns():
    X, y = numbers(GradientBoostingTreeRegressor)
    for max_features, n_used in ((None, 1), (1, 4)):
        settings = {"max_features": max_features, "max_depth": 1, "learning_rate": 0.001}
        model = GradientBoostingTreeRegressor(random_state=0, **settings).fit(X, y)
        assert np.count_nonzero(model.feature_importances_) == n_used


@each(REGRESSORS)
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_links_recover_means_of_very_different_sizes(cls, loss):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 3000, p=[0.1, 0.88, 0.02])
    y = np.array([0.5, 5, 5000])[kind] * rng.gamma(5, 1 / 5, 3000)
    predicted = (
        cls(loss=loss, n_estimators=300, random_state=0)
        .fit(kind[:, None], y)
        .predict([[0], [1], [2]])
    )
    assert_allclose(predicted, np.bincount(kind, y) / np.bincount(kind), rtol=0.05)


@each(REGRESSORS)
@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_robust_losses_learn_a_target_that_is_mostly_zero(cls, loss):
    x = np.arange(400.0)[:, None]
    model = cls(loss=loss, n_estimators=100, early_stopping=False, random_state=0)
    model.fit(x, 10.0 * (x[:, 0] >= 380))
    assert_allclose(model.predict([[100], [390]]), [0, 10], atol=0.1)


class LogCosh(losses.Loss):
    def __init__(self, width=1.0):
        self.width = width

    def value(self, y, raw):
        return np.logaddexp((raw - y) / self.width, (y - raw) / self.width) * self.width

    def derivatives(self, y, raw):
        slope = np.tanh((raw - y) / self.width)
        return slope, (1 - slope**2) / self.width


class Absolute(losses.Loss):
    has_hessian = False

    def value(self, y, raw):
        return abs(y - raw)

    def derivatives(self, y, raw):
        return np.sign(raw - y), np.ones(len(y))


@each(REGRESSORS)
def test_a_users_loss_is_tuned_and_pickled(cls):
    X, y = numbers(cls)
    search = GridSearchCV(cls(loss=LogCosh(), random_state=0), {"loss__width": [2.0, 5.0]}, cv=2)
    model = search.fit(X, y).best_estimator_
    assert search.best_score_ > 0.85
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@each(REGRESSORS)
def test_a_users_loss_without_a_hessian_gets_line_searched_leaves(cls):
    X, y = numbers(cls)
    assert (
        cls(loss=Absolute(), n_estimators=40, learning_rate=0.2, max_depth=3).fit(X, y).score(X, y)
        > 0.9
    )


@pytest.mark.parametrize("rate", [0.1, 0.6, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_steps_on_a_rare_class_do_not_overshoot(rate, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 5))
    is_rare = X[:, 0] + rng.normal(size=4000) > 3.65
    y = np.where(is_rare, 9, (X[:, 1] > 0) * (n_classes - 2))
    model = GradientBoostingTree(learning_rate=rate).fit(X, y)
    assert abs(model.decision_function(X)).max() < 100
    assert model.train_score_[-1] > -0.01


def test_a_categorical_column_of_noise_costs_little():
    (X, y), noise = numbers(GradientBoostingTreeRegressor, 4000, noise=1), np.arange(4000) % 40
    errors = []
    for table, categories in [(X, None), (np.column_stack([X, noise]), [4])]:
        model = GradientBoostingTreeRegressor(categorical_features=categories)
        errors.append(1 - model.fit(table[:800], y[:800]).score(table[800:], y[800:]))
    assert errors[1] < 1.04 * errors[0]
