"""Boosting for several targets, quantiles and many classes."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from sklearn.datasets import load_digits
from sklearn.metrics import d2_pinball_score, log_loss

import skensemble as ske
from skensemble.losses import Quantile
from tests.common import each, numbers, outputs, several_targets

NEWTON = [ske.NewtonBoost, ske.NewtonBoostRegressor]
REGRESSORS = [ske.NewtonBoostRegressor, ske.GradientBoostingTreeRegressor]
VECTOR, APART = "multi_output_tree", "one_output_per_tree"
strategies = pytest.mark.parametrize("strategy", [VECTOR, APART])
LEVELS = [0.1, 0.5, 0.9]


def strategy_of(model):
    (strategy,) = {own["multi_strategy"] for own in model.settings_ if own["weight"]}
    return strategy


@pytest.mark.parametrize(
    ("cls", "loss"),
    [(ske.NewtonBoost, "log_loss"), (ske.NewtonBoost, "exponential")]
    + [(ske.NewtonBoostRegressor, loss) for loss in ("squared_error", "huber", "absolute_error")],
)
def test_plain_is_a_separate_fit_for_each_target(cls, loss):
    X, Y = several_targets(cls, 3)
    X, model = X[["size", "a", "b"]], cls(preset="plain", loss=loss, n_estimators=8, max_depth=2)
    raw = "decision_function" if cls is ske.NewtonBoost else "predict"
    apart = np.column_stack([getattr(model.fit(X, y), raw)(X) for y in Y.T])
    assert_allclose(getattr(model.fit(X, Y), raw)(X), apart, atol=1e-9)
    assert strategy_of(model) == APART


@each(NEWTON)
def test_vector_leaves_are_xgboosts(cls):
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(900, 4)).astype(float)
    Y = np.sin(X[:, :3]) + X[:, 3:] / 6 + rng.normal(size=(900, 3))
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    settings = {"multi_strategy": VECTOR, "n_estimators": 6, "max_depth": 3, "learning_rate": 0.3}
    if cls is ske.NewtonBoost:
        Y = (np.median(Y, axis=0) < Y).astype(int)
        expected = xgboost.XGBClassifier(base_score=0.5, **settings).fit(X, Y).predict_proba(X)
    else:
        expected = xgboost.XGBRegressor(base_score=0, **settings).fit(X, Y).predict(X)
    assert_allclose(outputs(cls(preset="plain", **settings).fit(X, Y), X), expected, atol=1e-5)


@strategies
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber", "absolute_error"])
def test_any_loss_is_free_of_units(loss, strategy):
    X, Y = several_targets(ske.NewtonBoostRegressor, 3)
    Y, units = np.exp(Y / 3), 2.0 ** np.array([-20, 0, 20])
    model = ske.NewtonBoostRegressor(
        loss=loss, multi_strategy=strategy, preset="plain", max_depth=2, random_state=0
    )
    expected = model.fit(X, Y).predict(X)
    assert model.score(X, Y) > 0.7
    assert_allclose(model.fit(X, Y * units).predict(X) / units, expected, rtol=1e-6)
    if loss in ("poisson", "gamma", "tweedie"):
        assert_allclose(expected.sum(axis=0), Y.sum(axis=0))


@pytest.mark.parametrize("n_targets", [2, 6])
def test_a_clean_target_loses_little_beside_a_noisy_one(n_targets):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 6))
    signals = (X * np.roll(X, 1, axis=1) + np.sin(2 * np.roll(X, 2, axis=1)))[:, :n_targets]
    Y = signals + rng.normal(size=signals.shape) * np.resize([0.05, 4], n_targets)

    def errors(y):
        model = ske.NewtonBoostRegressor(random_state=0).fit(X[:3000], y[:3000])
        return np.sqrt(np.square(model.predict(X[3000:]) - y[3000:]).mean(axis=0))

    assert_array_less(errors(Y)[:2] / [errors(y) for y in Y.T[:2]], [1.1, 1.02])


def test_the_default_shares_trees_among_targets_only_if_that_pays():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2, 1500, 12))
    related, unrelated = np.sin(2 * X[:, :1]) + X[:, 1:2] * X[:, 2:3] + 2 * noise, X**2 + noise / 50
    model = ske.NewtonBoostRegressor(n_estimators=100, random_state=0)
    assert strategy_of(model.fit(X, related)) == VECTOR
    assert strategy_of(model.fit(X, unrelated)) == APART


def test_the_default_shares_trees_among_many_classes():
    X, y = load_digits(return_X_y=True)
    model = ske.NewtonBoost(random_state=0).fit(X[::3], y[::3])
    assert strategy_of(model) == VECTOR
    assert log_loss(y[1::3], model.predict_proba(X[1::3])) < 0.2
    model.set_params(n_estimators=2)
    assert strategy_of(model.fit(X, y % 3)) == APART
    assert strategy_of(model.set_params(tree_method="exact").fit(X[::9], y[::9])) == APART


@pytest.mark.parametrize("setting", [{"tree_method": "exact"}, {"monotonic_cst": {"size": 1}}])
def test_what_vector_leaves_cannot_do_is_refused(setting):
    X, Y = several_targets(ske.NewtonBoostRegressor, 5)
    with pytest.raises(ValueError, match=f"{next(iter(setting))}.* needs multi_strategy"):
        ske.NewtonBoostRegressor(multi_strategy=VECTOR, **setting).fit(X, Y)


def test_a_monotonic_constraint_holds_for_every_target():
    X, Y = several_targets(ske.NewtonBoostRegressor, 5)
    model = ske.NewtonBoostRegressor(monotonic_cst={"size": 1}, random_state=0).fit(X, Y)
    curves = [model.predict(X.assign(size=size)) for size in np.linspace(-2, 2, 9)]
    assert np.diff(curves, axis=0).min() >= 0 < np.diff(curves, axis=0).max()


@strategies
@each(NEWTON)
def test_a_warm_start_and_stages_give_the_model_of_one_fit(cls, strategy):
    X, Y = several_targets(cls, 6)
    settings = {"preset": "plain", "subsample": 0.7, "random_state": 0, "warm_start": True}
    whole = cls(n_estimators=8, multi_strategy=strategy, **settings).fit(X, Y)
    model = cls(n_estimators=3, multi_strategy=strategy, **settings).fit(X, Y)
    assert_array_equal(model.predict(X), list(whole.staged_predict(X))[2])
    model.set_params(n_estimators=8, multi_strategy="auto").fit(X, Y)
    assert_allclose(outputs(model, X), outputs(whole, X))
    with pytest.raises(ValueError, match="must still hold 6"):
        model.fit(X, Y[:, :2])
    with pytest.raises(ValueError, match="warm_start needs multi_strategy"):
        model.set_params(multi_strategy=({VECTOR, APART} - {strategy}).pop()).fit(X, Y)


@pytest.mark.parametrize("scoring", [None, "own"])
@strategies
@each(NEWTON)
def test_validation_rows_and_sampling_by_gradient(cls, strategy, scoring):
    (X, Y), (X_val, Y_val) = (several_targets(cls, 6, 1000, seed) for seed in range(2))
    scoring = scoring and ("average_precision" if cls is ske.NewtonBoost else "r2")
    model = cls(
        multi_strategy=strategy,
        sampling_method="gradient_based",
        scoring=scoring,
        n_estimators=60,
        random_state=0,
    )
    assert model.fit(X, Y, X_val=X_val, y_val=Y_val).score(X_val, Y_val) > 0.6
    assert model.validation_score_[-1] > model.validation_score_[0]
    with pytest.raises(ValueError, match="y has 6 columns, but y_val has 2"):
        model.fit(X, Y, X_val=X_val, y_val=Y_val[:, :2])
    with pytest.raises(ValueError, match="offset needs one score"):
        model.fit(X, Y, offset=np.zeros(1000))


@each(REGRESSORS)
@given(st.lists(st.floats(0.02, 0.98), min_size=1, max_size=6))
def test_quantiles_come_in_the_order_asked_and_never_cross(cls, levels):
    X, y = numbers(cls, 60, noise=2)
    model = cls(loss="quantile", quantile=levels, n_estimators=8, learning_rate=1, random_state=0)
    for predicted in (model.fit(X, y).predict(3 * X), *model.staged_predict(3 * X)):
        assert predicted.shape == (60, len(levels))
        assert (np.diff(predicted[:, np.argsort(levels, kind="stable")]) >= 0).all()


def test_plain_quantiles_are_separate_fits_sorted():
    cls = ske.GradientBoostingTreeRegressor
    (X, y), settings = numbers(cls), {"n_estimators": 5, "max_depth": 1}
    apart = [cls(loss=Quantile(q), **settings).fit(X, y).predict(X) for q in LEVELS]
    model = cls(loss=Quantile(LEVELS), **settings).fit(X, y)
    assert_allclose(model.predict(X), np.sort(np.transpose(apart)))
    scores = [d2_pinball_score(y, own, alpha=q) for own, q in zip(model.predict(X).T, LEVELS)]
    assert model.score(X, y) == pytest.approx(np.mean(scores))


@strategies
def test_default_quantiles_hold_their_shares_of_new_rows(strategy):
    cls = ske.NewtonBoostRegressor
    (X, y), (X_new, y_new) = numbers(cls, 2400, noise=0.2), numbers(cls, 20_000, seed=1, noise=0.2)
    model = cls(loss="quantile", quantile=LEVELS, multi_strategy=strategy, random_state=0).fit(X, y)
    assert_allclose((y_new[:, None] <= model.predict(X_new)).mean(axis=0), LEVELS, atol=0.025)


@pytest.mark.parametrize("levels", [[], [0.5, 1.0], ["0.5"], [[0.1, 0.9]]])
@each(REGRESSORS)
def test_bad_quantiles_are_refused(cls, levels):
    with pytest.raises(ValueError, match="quantile"):
        cls(loss="quantile", quantile=levels).fit(*numbers(cls))


def test_several_quantiles_of_several_targets_are_refused():
    X, Y = several_targets(ske.NewtonBoostRegressor, 3)
    with pytest.raises(ValueError, match="need y to be one target"):
        ske.NewtonBoostRegressor(loss="quantile", quantile=LEVELS).fit(X, Y)


def test_a_list_of_quantiles_needs_its_loss():
    with pytest.raises(ValueError, match='needs loss="quantile"'):
        ske.NewtonBoostRegressor(quantile=LEVELS).fit(*numbers(ske.NewtonBoostRegressor))


@each([ske.BaggingOOBRegressor, ske.AdaBoostStumpsRegressor, ske.KFoldBlenderRegressor])
def test_a_member_may_not_predict_several_quantiles(cls):
    member = ske.NewtonBoostRegressor(loss="quantile", quantile=LEVELS)
    model = cls([("only", member)]) if cls is ske.KFoldBlenderRegressor else cls(estimator=member)
    with pytest.raises(ValueError, match="predicts several quantiles"):
        model.fit(*numbers(cls))


def test_an_idle_warm_start_keeps_the_quantiles_shifts():
    cls = ske.GradientBoostingTreeRegressor
    (X, y), settings = numbers(cls, 900), {"early_stopping": True, "warm_start": True}
    model = cls(loss="quantile", quantile=LEVELS, n_estimators=20, random_state=0, **settings)
    before = model.fit(X, y).predict(X)
    with pytest.warns(UserWarning, match="added nothing"):
        assert_array_equal(model.fit(X, y).predict(X), before)


def test_a_rare_label_does_not_turn_the_scorer_off():
    X, Y = several_targets(ske.NewtonBoost, 3)
    Y[:, 2] = np.arange(len(Y)) == 5
    model = ske.NewtonBoost(scoring="f1_micro", random_state=0).fit(X, Y)
    assert 0.7 < model.validation_score_.max() <= 1


def test_validation_targets_must_have_the_same_names():
    X, Y = several_targets(ske.NewtonBoostRegressor, 2)
    Y = pd.DataFrame(Y, columns=["a", "b"])
    with pytest.raises(ValueError, match="y has the columns"):
        ske.NewtonBoostRegressor().fit(X, Y, X_val=X, y_val=Y[["b", "a"]])
