"""Members that get only some of the columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

import skensemble as ske
from tests.common import each, numbers, output, raw_frame

NAMES = list("abcd")
CONTAINERS = [
    np.asarray,
    np.ndarray.tolist,
    sparse.coo_array,
    lambda X: pd.DataFrame(X, columns=NAMES),
    lambda X: pl.DataFrame(X, NAMES),
]


@pytest.mark.parametrize("container", CONTAINERS)
def test_each_member_is_fitted_to_its_patch(container, tmp_path):
    X, y = numbers(ske.BaggingOOBRegressor)
    settings = {"max_features": 0.5, "max_samples": 0.5, "oob_importance": True, "random_state": 0}
    model = ske.BaggingOOBRegressor(Ridge(tol=1e-12), n_estimators=6, **settings).fit(
        container(X), y
    )
    ske.io.save(model, tmp_path / "model")
    model = ske.io.load(tmp_path / "model")
    patches = zip(model.estimators_samples_, model.estimators_features_)
    expected = [Ridge().fit(X[rows][:, own], y[rows]).predict(X[:, own]) for rows, own in patches]
    assert_allclose(model.predict(container(X)), np.mean(expected, axis=0), atol=1e-6)
    assert {own.size for own in model.estimators_features_} == {2}
    assert len({tuple(own) for own in model.estimators_features_}) > 2


@pytest.mark.parametrize("settings", [{"max_features": 1}, {"bootstrap_features": True}])
@each([ske.BaggingOOB, ske.BaggingOOBRegressor])
def test_our_trees_split_only_on_their_columns(cls, settings):
    X, y = raw_frame(cls)
    model = cls(n_estimators=12, random_state=0, **settings).fit(X, y)
    for tree, own in zip(model, model.estimators_features_, strict=True):
        assert set(np.flatnonzero(tree.feature_importances_)) <= set(own)
    assert min(map(len, model.estimators_features_)) < X.shape[1]
    in_steps = cls(n_estimators=5, random_state=0, warm_start=True, **settings).fit(X, y)
    assert_array_equal(output(in_steps.set_params(n_estimators=12).fit(X, y), X), output(model, X))
    with pytest.raises(ValueError, match="drawing columns must stay the same"):
        in_steps.set_params(max_features=2, n_estimators=13).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("member", [LogisticRegression(), LinearSVC()])
def test_the_decision_function_is_the_mean_of_the_members(member, n_classes):
    X, y = numbers(ske.BaggingOOB, n_classes=n_classes)
    model = ske.BaggingOOB(member, 4, max_features=3).fit(X, y)
    members = zip(model, model.estimators_features_)
    expected = np.mean([own.decision_function(X[:, columns]) for own, columns in members], axis=0)
    assert_allclose(model.decision_function(X), expected)
    assert not hasattr(ske.BaggingOOB(), "decision_function")
