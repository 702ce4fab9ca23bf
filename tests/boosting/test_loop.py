"""What every booster gets from the loop."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skensemble import GradientBoostingTree, NewtonBoost, NewtonBoostRegressor
from tests.common import (
    BAGGERS,
    BOOSTERS,
    CLASSIFIERS,
    each,
    numbers,
    output,
    quick,
    raw_frame,
    target_for,
)

RESUMABLE = [cls for cls in BOOSTERS if hasattr(cls(), "warm_start")]


def fixed(cls, **params):
    """Return a booster whose rounds depend neither on their number nor on a validation set."""
    return quick(cls, **{"early_stopping": False, "learning_rate": 0.3, "n_estimators": 8} | params)


@each(BOOSTERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_stage_is_the_model_of_that_many_rounds(cls, n_classes):
    X, y = numbers(cls, n_classes=n_classes)
    model = fixed(cls).fit(X, y)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            stages = list(getattr(model, f"staged_{method}")(X))
            assert len(stages) == 8
            assert_array_equal(stages[-1], getattr(model, method)(X))
            assert_array_equal(stages[2], getattr(fixed(cls, n_estimators=3).fit(X, y), method)(X))


@each(BOOSTERS)
def test_stopping_on_given_rows_keeps_the_best_round(cls):
    (X, y), (X_val, y_val) = numbers(cls, noise=2), numbers(cls, seed=1, noise=2)
    model = fixed(cls, n_estimators=500, early_stopping="auto", n_iter_no_change=4)
    scores = model.fit(X, y, X_val=X_val, y_val=y_val).validation_score_
    assert model.n_estimators_ == scores.argmax() + 1
    assert len(scores) <= model.n_estimators_ + 4 < 500
    shorter = fixed(cls, n_estimators=model.n_estimators_).fit(X, y)
    assert_array_equal(model.predict(X_val), shorter.predict(X_val))


@each(BOOSTERS)
def test_any_scorer_sees_the_staged_predictions(cls):
    (X, y), (X_val, y_val) = raw_frame(cls), raw_frame(cls, seed=1)
    scoring = "neg_median_absolute_error"
    if cls in CLASSIFIERS:
        scoring, y, y_val = "roc_auc", np.array(["no", "yes"])[y], np.array(["no", "yes"])[y_val]
    weight = np.random.default_rng(0).uniform(1, 2, len(y))
    model = fixed(cls, scoring=scoring).fit(
        X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight
    )
    assert len(model.validation_score_) == model.n_estimators_
    expected = get_scorer(scoring)(model, X_val, y_val, sample_weight=weight)
    assert model.validation_score_[-1] == pytest.approx(expected)


def test_default_scores_are_minus_the_loss():
    (X, y), (X_val, y_val) = numbers(NewtonBoost), numbers(NewtonBoost, seed=1)
    model = fixed(NewtonBoost).fit(X, y, X_val=X_val, y_val=y_val)
    assert_allclose(model.train_score_, [-log_loss(y, p) for p in model.staged_predict_proba(X)])
    assert model.validation_score_[-1] == pytest.approx(
        -log_loss(y_val, model.predict_proba(X_val))
    )


def test_the_training_score_of_a_large_table_sees_every_class():
    X, y = numbers(NewtonBoost, 30_000, n_classes=3)
    y = 2 * y
    y[0] = 1
    model = fixed(NewtonBoost, scoring="neg_log_loss").fit(X, y)
    assert model.train_score_[-1] == pytest.approx(-log_loss(y, model.predict_proba(X)), rel=0.05)


@each([NewtonBoost, NewtonBoostRegressor])
def test_groups_keep_near_copies_from_prolonging_the_fit(cls):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 8)
    X = rng.normal(size=(200, 5))[groups] + rng.normal(0, 1e-3, (1600, 5))
    y = target_for(cls, rng.normal(size=200)[groups])
    models = [fixed(cls, n_estimators=100, early_stopping=True, random_state=k) for k in range(5)]
    assert np.median([m.fit(X, y, groups=groups.astype(str)).n_estimators_ for m in models]) < 10
    # Oblique splits would learn the near copies by heart in fewer rounds.
    assert min(m.set_params(oblique_splits=False).fit(X, y).n_estimators_ for m in models) > 50


def test_a_pipeline_can_transform_the_validation_rows():
    (X, y), (X_val, y_val) = numbers(NewtonBoost), numbers(NewtonBoost, seed=1)
    with config_context(enable_metadata_routing=True):
        booster = fixed(NewtonBoost).set_fit_request(X_val=True, y_val=True)
        steps = [("scale", StandardScaler()), ("boost", booster)]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(
            X + 9, y, X_val=X_val + 9, y_val=y_val
        )
    expected = -log_loss(y_val, pipeline.predict_proba(X_val + 9))
    assert booster.validation_score_[-1] == pytest.approx(expected)


@each(RESUMABLE)
def test_a_warm_start_gives_the_model_of_one_fit(cls):
    X, y = raw_frame(cls)
    whole = fixed(cls, subsample=0.7, n_estimators=12).fit(X, y)
    model = clone(whole).set_params(warm_start=True, n_estimators=5).fit(X, y)
    for warning in (contextlib.nullcontext(), pytest.warns(match="added nothing")):
        with warning:
            model.set_params(n_estimators=12).fit(X, y)
        assert_array_equal(output(model, X), output(whole, X))
        assert_array_equal(model.train_score_, whole.train_score_)
    with pytest.raises(ValueError, match="may not be less than the 12"):
        model.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="the loss must stay"):
        model.set_params(
            n_estimators=20, loss="exponential" if cls in CLASSIFIERS else "huber"
        ).fit(X, y)
    assert_array_equal(output(model, X), output(whole, X))


@each(BOOSTERS)
def test_progress_is_shown_only_when_asked(cls, capsys):
    X, y = numbers(cls)
    fixed(cls).fit(X, y)
    assert capsys.readouterr() == ("", "")
    fixed(cls, verbose=1).fit(X, y)
    assert "8/8" in capsys.readouterr().err


def test_bad_validation_rows_are_named():
    X, y = numbers(NewtonBoost)
    for arguments, message in [
        ({"X_val": X}, "X_val and y_val go together"),
        ({"sample_weight_val": y}, "need X_val"),
        ({"X_val": X, "y_val": y + 1}, "y_val holds 2, which is not a class"),
        ({"X_val": X[:, :2], "y_val": y}, "X has 2 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            NewtonBoost().fit(X, y, **arguments)


@each(BOOSTERS)
@pytest.mark.parametrize(
    "setting", [{"n_iter_no_change": 10}, {"validation_fraction": 0.3}], ids=str
)
def test_a_stopping_parameter_turns_stopping_on(cls, setting):
    X, y = numbers(cls, noise=20)
    model = fixed(cls, n_estimators=300, early_stopping="auto", **setting).fit(X, y)
    assert 0 < model.validation_score_.size < 300
    assert not model.set_params(early_stopping=False).fit(X, y).validation_score_.size


@each([NewtonBoost, NewtonBoostRegressor])
def test_under_the_auto_preset_the_number_of_rounds_is_a_cap(cls):
    X, y = numbers(cls, 1000, noise=3)
    assert_array_equal(
        output(quick(cls, n_estimators=5000).fit(X, y), X), output(quick(cls).fit(X, y), X)
    )
    assert quick(cls, n_estimators=3).fit(X, y).n_estimators_ == 3
    assert quick(cls, n_estimators=300, preset="plain").fit(X, y).n_estimators_ == 300


@each(RESUMABLE + BAGGERS)
def test_a_warm_start_that_adds_nothing_says_so(cls):
    X, y = numbers(cls)
    model = quick(cls, warm_start=True, n_estimators=4).fit(X, y)
    with pytest.warns(UserWarning, match="added nothing.*n_estimators was not raised"):
        model.fit(X, y)


def test_scores_stay_aligned_with_the_rounds_when_a_warm_start_changes_settings():
    X, y = numbers(GradientBoostingTree)
    model = fixed(GradientBoostingTree, warm_start=True, n_estimators=2).fit(X, y)
    model.set_params(n_estimators=5, subsample=0.5).fit(X, y, X_val=X, y_val=y)
    model.set_params(n_estimators=6, subsample=1.0).fit(X, y)
    for scores in (model.oob_improvement_, model.validation_score_):
        assert np.isfinite(scores).tolist() == [False, False, True, True, True, False]
