"""The default members' own out-of-bag predictions, and a booster that is tuned only once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor

import skensemble as ske
from skensemble._boosting.trials import Candidates
from skensemble._stacking.pools import LinearPool
from skensemble._stacking.shortcuts import as_tuned
from tests.common import many_categories, numbers, output, raw_frame, target_for


def default(name, regression=True):
    return dict(ske.default_members(regression=regression))[name].set_params(random_state=0)


def test_the_network_beats_scikit_learns_on_a_smooth_target():
    X = np.random.default_rng(0).normal(size=(5000, 5))
    y = np.sin(X[:, :3].sum(axis=1)) * np.tanh(X[:, 3] - X[:, 4])
    peer = MLPRegressor(early_stopping=True, random_state=0)
    ours, peer = (
        root_mean_squared_error(y[3000:], model.fit(X[:3000], y[:3000]).predict(X[3000:]))
        for model in (default("network"), peer)
    )
    assert ours < 0.6 * peer


@pytest.mark.parametrize("table", [raw_frame, many_categories])
@pytest.mark.parametrize("regression", [True, False])
@pytest.mark.parametrize("name", ["smoother", "network"])
def test_out_of_bag_predictions_are_about_as_good_as_those_of_new_rows(name, regression, table):
    X, y = table(ske.NewtonBoostRegressor if regression else ske.NewtonBoost, 4000)
    model = default(name, regression).fit(X[:2000], y[:2000])
    own = model.oob_decision_function_[:, 1] if is_classifier(model) else model.oob_prediction_
    new = output(model, X[2000:]).reshape(2000, -1)[:, -1]
    ratio = root_mean_squared_error(y[:2000], own) / root_mean_squared_error(y[2000:], new)
    assert 0.88 < ratio < 1.2


@pytest.mark.parametrize("cls", [ske.KFoldStacker, ske.KFoldStackerRegressor])
def test_only_a_number_of_folds_allows_shortcuts(cls, monkeypatch):
    trials, original = [], Candidates.try_and_refit
    monkeypatch.setattr(Candidates, "try_and_refit", lambda *a: trials.append(1) or original(*a))
    X, y = numbers(cls, 200)
    for cv, n_tuned in [(3, 1), (KFold(3), 4)]:
        trials.clear()
        stack = cls(cv=cv, random_state=0).fit(X, y)
        assert len(trials) == n_tuned
        for column, member in zip(stack.oof_predictions_.T[1:], stack.estimators_[1:]):
            own = (
                member.oob_decision_function_[:, 1]
                if is_classifier(member)
                else member.oob_prediction_
            )
            assert np.array_equal(column, own) == (n_tuned == 1)


@pytest.mark.parametrize("cls", [ske.NewtonBoost, ske.NewtonBoostRegressor])
def test_a_fits_settings_repeat_it_without_trials(cls):
    X, y = raw_frame(cls)
    model = cls(oblique_splits=False, random_state=0).fit(X, y)
    again = clone(model).set_params(preset=model.settings_).fit(X, y)
    assert again.settings_ == model.settings_
    assert_array_equal(output(again, X), output(model, X))
    assert clone(again).set_params(n_estimators=2).fit(X, y).n_estimators_ == 2
    for broken in ([], [3], [{"max_depth": 3}], [model.settings_[0] | {"learning_rate": -1}]):
        with pytest.raises(ValueError, match="settings_"):
            cls(preset=broken).fit(X, y)
    with pytest.raises(ValueError, match="X_val"):
        again.fit(X, y, X_val=X, y_val=y)
    with pytest.raises(ValueError, match="several targets"):
        again.fit(X, np.column_stack([y, y]))


def test_a_pool_follows_its_best_member_unless_it_is_surely_better():
    rng = np.random.default_rng(0)
    y, errors = (
        target_for(ske.KFoldStackerRegressor, rng.normal(size=2000)),
        rng.normal(size=(2000, 2)),
    )
    assert_allclose(LinearPool().fit(y[:, None] + 0.1 * errors, y).coef_, 0.5, atol=0.04)
    errors[:, 1], errors[0] = 2 * errors[:, 0], [60, 0]  # Only one row speaks for the second.
    errors[:, 0] *= 0.9
    X = y[:, None] + 0.1 * errors
    least_squares = np.linalg.lstsq(X, y)[0]
    assert LinearPool().fit(X, y).coef_[1] < 0.8 * least_squares[1]


@pytest.mark.parametrize(
    ("settings", "factor"), [({}, 2), ({"learning_rate": 0.1}, 1), ({"loss": "absolute_error"}, 1)]
)
def test_folds_go_as_far_for_their_rows_in_longer_steps(settings, factor):
    member = ske.NewtonBoostRegressor(random_state=0, **settings)
    X, y = numbers(ske.NewtonBoostRegressor, 300)
    fitted = clone(member).fit(X, y)
    on_fold = as_tuned(member, fitted, 0.8).fit(X[:240], y[:240])
    for own, tuned in zip(on_fold.settings_, fitted.settings_, strict=True):
        assert own["learning_rate"] == factor * tuned["learning_rate"]
        assert own["n_estimators"] == np.ceil(0.8 * tuned["n_estimators"] / factor)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_member_without_weight_is_not_asked(n_classes, monkeypatch):
    X, y = numbers(ske.KFoldStackerRegressor, 300)
    y = np.argsort(np.argsort(y)) * n_classes // 300 if n_classes else y
    cls, linear = (
        (ske.KFoldStacker, LogisticRegression) if n_classes else (ske.KFoldStackerRegressor, Ridge)
    )
    stack = cls([("idle", linear()), ("busy", linear())]).fit(X, y)
    stack.final_estimator_.coef_[0] = 0
    method = "predict_proba" if n_classes else "predict"
    expected = getattr(stack.final_estimator_, method)(stack.transform(X))
    monkeypatch.setattr(stack.estimators_[0], method, None)
    assert_array_equal(getattr(stack, method)(X), expected)
