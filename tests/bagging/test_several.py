"""Out-of-bag results for several targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, hamming_loss, r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import skensemble as ske
from tests.common import outputs, several_targets

REGRESSORS = [
    ske.RandomForestOOBRegressor(50),
    ske.BaggingOOBRegressor(Ridge(), n_estimators=30),
    ske.BaggingOOBRegressor(SVR(), n_estimators=30),
]
CLASSIFIERS = [
    ske.RandomForestOOB(50),
    ske.RandomForestOOB(50, voting="hard", criterion="entropy"),
    *(
        ske.BaggingOOB(own, n_estimators=30)
        for own in (KNeighborsClassifier(), LogisticRegression(), SVC())
    ),
    ske.BaggingOOB(DecisionTreeClassifier(), n_estimators=30, voting="hard"),
]


def table(model, n_rows=400, seed=0):
    """Each of two targets follows a column of its own. The last column is noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    Y = X[:, :2] + 0.3 * rng.normal(size=(n_rows, 2))
    return X, (Y > 0).astype(int) if is_classifier(model) else Y


@pytest.mark.parametrize("model", REGRESSORS + CLASSIFIERS, ids=repr)
def test_scores_and_importances_follow_from_the_predictions(model):
    X, Y = table(model)
    model.set_params(oob_importance=True, random_state=0).fit(X, Y)
    if is_classifier(model):
        assert model.oob_decision_function_.shape == (400, 2, 2)
        labels = model.oob_decision_function_.argmax(axis=1)
        score, error = accuracy_score(Y, labels), hamming_loss(Y, labels)
    else:
        score = r2_score(Y, model.oob_prediction_)
        error = 1 - score
    assert_allclose([model.oob_score_, model.oob_error_curve_[-1]], [score, error])
    assert score == pytest.approx(model.score(*table(model, 2000, seed=1)), abs=0.05)
    # A shuffle takes one target of two from nearly right to a guess.
    expected = 0.17 if is_classifier(model) else 0.85
    assert_allclose(model.oob_importances_ / expected, [1, 1, 0], atol=0.25)


def test_a_scorer_of_labels():
    X, Y = table(ske.RandomForestOOB())
    model = ske.RandomForestOOB(scoring="f1_macro", random_state=0).fit(X, Y)
    labels = model.oob_decision_function_.argmax(axis=1)
    assert model.oob_score_ == pytest.approx(f1_score(Y, labels, average="macro"))


@pytest.mark.parametrize("model", REGRESSORS[:2], ids=repr)
def test_each_target_has_intervals_in_its_own_unit(model):
    (X, Y), (X_new, Y_new), units = table(model, 1500), table(model, 3000, 1), [1e-3, 1e6]
    intervals = model.set_params(random_state=0).fit(X, Y * units).predict_interval(X_new, 0.8)
    low, high = intervals.transpose(2, 0, 1) / units
    assert_allclose(((low <= Y_new) & (Y_new <= high)).mean(axis=0), 0.8, atol=0.035)
    assert model.predict_quantiles(X_new, [0.1, 0.5, 0.9]).shape == (3000, 2, 3)
    assert model.predict_quantiles(X_new, 0.5).shape == (3000, 2)
    shown = ske.inspection.IntervalDisplay.from_estimator(
        model, X_new, Y_new, coverage=0.8, target=1
    )
    assert_array_equal(shown.intervals, intervals[:, 1])


@pytest.mark.parametrize("cls", [ske.RandomForestOOB, ske.RandomForestOOBRegressor])
def test_a_warm_start_gives_the_forest_of_one_fit(cls):
    X, Y = several_targets(cls, 3)
    whole, model = cls(20, random_state=0).fit(X, Y), cls(8, random_state=0, warm_start=True)
    model.fit(X, Y).set_params(n_estimators=20).fit(X, Y)
    assert_array_equal(outputs(model, X), outputs(whole, X))
    if hasattr(model, "predict_interval"):
        assert_array_equal(model.predict_interval(X), whole.predict_interval(X))


def test_balanced_draws_need_one_target():
    with pytest.raises(ValueError, match="balance_classes needs y to be one target"):
        ske.RandomForestOOB(balance_classes=True).fit(*table(ske.RandomForestOOB()))
