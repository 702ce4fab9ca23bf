"""What holds for every estimator that takes several targets, and what the others say."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.class_weight import compute_sample_weight

import skensemble as ske
from tests.common import (
    CLASSIFIERS,
    REGRESSORS,
    SEVERAL,
    STACKS,
    SUPERVISED,
    each,
    outputs,
    quick,
    several_targets,
)

LABELS = [cls for cls in SEVERAL if cls in CLASSIFIERS]
NUMBERS = [cls for cls in SEVERAL if cls in REGRESSORS]
widths = pytest.mark.parametrize("n_targets", [2, 6])


def test_the_estimators_that_take_several():
    families = {cls.__name__.removesuffix("Regressor") for cls in SEVERAL}
    assert families == {
        *("NewtonBoost", "RandomForestOOB", "BaggingOOB", "KFoldStacker", "KFoldBlender"),
        "GridSearchOOB",
    }
    assert all(get_tags(cls()).classifier_tags.multi_label for cls in LABELS)


@each([cls for cls in SUPERVISED if cls not in SEVERAL])
def test_the_others_name_a_wrapper_that_works(cls):
    X, Y = several_targets(cls, 2)
    with pytest.raises(ValueError, match="MultiOutputRegressor or MultiOutputClassifier"):
        quick(cls).fit(X, Y)
    wrapper = MultiOutputRegressor if cls in REGRESSORS else MultiOutputClassifier
    assert wrapper(quick(cls)).fit(X, Y).predict(X).shape == Y.shape


@widths
@each(SEVERAL)
def test_each_target_is_learned_from_a_raw_frame(cls, n_targets):
    (X, Y), (X_new, Y_new) = (several_targets(cls, n_targets, 600, seed) for seed in range(2))
    model = quick(cls).fit(X, Y)
    predicted = model.predict(X_new)
    assert predicted.shape == Y_new.shape
    if cls in REGRESSORS:
        assert (np.square(predicted - Y_new).mean(axis=0) < 0.4 * Y_new.var(axis=0)).all()
        return
    assert ((predicted == Y_new).mean(axis=0) > 0.8).all()
    assert_array_equal(outputs(model, X_new) > 0.5, predicted)
    if cls is ske.NewtonBoost:
        assert_array_equal(model.classes_, range(n_targets))
        assert_array_equal(model.decision_function(X_new) > 0, predicted)
    else:
        assert_array_equal(model.classes_, [[0, 1]] * n_targets)
        assert_allclose(np.sum(model.predict_proba(X_new), axis=2), 1)
    assert get_scorer("roc_auc")(model, X_new, Y_new) > 0.9


@widths
@each(NUMBERS)
def test_units_change_nothing(cls, n_targets):
    X, Y = several_targets(cls, n_targets)
    units = 2.0 ** (np.arange(n_targets) % 3 * 20 - 20)
    plain, scaled = quick(cls).fit(X, Y), quick(cls).fit(X, Y * units)
    assert_allclose(scaled.predict(X) / units, plain.predict(X), atol=1e-6)
    if hasattr(plain, "feature_importances_"):
        assert_allclose(scaled.feature_importances_, plain.feature_importances_, atol=1e-6)


@widths
@each(SEVERAL)
def test_threads_row_order_and_saving_change_nothing(cls, n_targets, tmp_path):
    X, Y = several_targets(cls, n_targets, 300 if cls in STACKS else 2500)
    model, order = quick(cls, n_jobs=1).fit(X, Y), np.random.default_rng(0).permutation(len(Y))
    ske.io.save(model, tmp_path / "model")
    for other in (
        quick(cls, n_jobs=2).fit(X.iloc[order], Y[order]),
        pickle.loads(pickle.dumps(model)),
        ske.io.load(tmp_path / "model"),
    ):
        assert_array_equal(outputs(other, X), outputs(model, X))


@each(SEVERAL)
def test_y_may_come_in_any_container(cls):
    X, Y = several_targets(cls, 3, 60)
    frame = pd.DataFrame(Y).add_prefix("y")
    expected = outputs(quick(cls).fit(X, Y), X)
    for given in (
        Y.tolist(),
        frame.set_axis(["y"] * 3, axis=1).convert_dtypes(),
        pl.from_pandas(frame),
        pa.table(frame),
        sparse.csr_array(Y),
    ):
        assert_array_equal(outputs(quick(cls).fit(X, given), X), expected)


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], ["no", "yes"]])
@each(LABELS)
def test_any_two_labels_serve_and_a_target_may_have_only_one(cls, labels):
    X, Y = several_targets(cls, 4, 100)
    Y[:, 1], Y[:, 2] = 0, 1
    expected, named = quick(cls).fit(X, Y), quick(cls).fit(X, np.take(labels, Y))
    assert_array_equal(named.predict(X), np.take(labels, expected.predict(X)))
    assert_array_equal(expected.predict(X)[:, 1:3], Y[:, 1:3])


@each(SEVERAL)
def test_targets_that_are_all_constant(cls):
    X, Y = several_targets(cls, 5, 40)
    Y = np.zeros_like(Y) + (np.arange(5) / 10 if cls in REGRESSORS else 0)
    assert_allclose(quick(cls).fit(X, Y).predict(X), Y, atol=1e-12)


@each(SEVERAL)
def test_rows_of_no_weight_are_as_if_absent(cls):
    X, Y = several_targets(cls, 5, 200)
    kept = np.arange(200) % 4 > 0
    weighted = quick(cls).fit(X, np.where(kept[:, None], Y, 7), kept * 1.0)
    assert_allclose(outputs(weighted, X), outputs(quick(cls).fit(X[kept], Y[kept]), X))


@each(SEVERAL)
def test_a_bad_target_is_named(cls):
    X, Y = several_targets(cls, 3, 40)
    with pytest.raises(ValueError, match=r"y\[:, 2\] is missing .* row 5"):
        quick(cls).fit(X, np.where(np.arange(120).reshape(40, 3) == 17, np.nan, Y))
    if cls in LABELS:
        with pytest.raises(ValueError, match=r"only two labels.*MultiOutputClassifier"):
            quick(cls).fit(X, Y + np.arange(3))


@pytest.mark.parametrize("n_targets", [2, 30])
@each([ske.NewtonBoostRegressor, ske.RandomForestOOBRegressor, ske.NewtonBoost])
def test_many_categories_are_encoded_by_all_targets(cls, n_targets):
    rng = np.random.default_rng(0)
    shop = rng.integers(400, size=4000)
    Y = rng.normal(size=(400, n_targets))[shop] + 0.1 * rng.normal(size=(4000, n_targets))
    Y = Y * 10.0 ** np.arange(n_targets) if cls in REGRESSORS else Y > 0
    X = pd.DataFrame({"shop": [f"shop {k}" for k in shop]})
    model = quick(cls, n_estimators=60).fit(X[:3000], Y[:3000])
    misses = np.square(model.predict(X[3000:]) * 1.0 - Y[3000:]).mean(axis=0)
    assert (misses < Y.var(axis=0)).all()


@each([cls for cls in LABELS if hasattr(cls(), "class_weight")])
def test_class_weights_multiply_as_in_scikit_learn(cls):
    X, Y = several_targets(cls, 2)
    Y[:100, 0] = 0
    weight = compute_sample_weight("balanced", Y)
    found, expected = quick(cls, class_weight="balanced").fit(X, Y), quick(cls).fit(X, Y, weight)
    assert_allclose(outputs(found, X).mean(axis=0), outputs(expected, X).mean(axis=0), atol=0.01)


@each(LABELS)
def test_labels_in_scikit_learns_tools(cls):
    X, Y = several_targets(cls, 3)
    model = quick(cls)
    search = GridSearchCV(
        model, {"random_state": [0]}, scoring="f1_micro", cv=2, error_score="raise"
    )
    assert search.fit(X, Y).best_score_ > 0.7
    found = cross_val_predict(clone(model), X, Y, cv=2, method="predict_proba")
    assert np.shape(found) == (Y.shape if cls is ske.NewtonBoost else (3, len(Y), 2))


@pytest.mark.parametrize("noise", [0, 1e-3, 1e-9])
@pytest.mark.parametrize(
    "model",
    [
        ske.RandomForestOOBRegressor(30),
        ske.NewtonBoostRegressor(),
        ske.NewtonBoostRegressor(multi_strategy="multi_output_tree"),
    ],
    ids=repr,
)
def test_a_target_of_rare_spikes_does_not_swamp_the_others(model, noise):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 4))
    Y = np.column_stack([np.sin(6 * X[:, :2]), (X[:, 2] > 0.95) + noise * rng.normal(size=1500)])
    model.set_params(random_state=0).fit(X[:1000], Y[:1000])
    assert model.score(X[1000:], Y[1000:]) > 0.9
    assert model.feature_importances_[:3].min() > 0.15


@each([ske.RandomForestOOBRegressor, ske.NewtonBoostRegressor])
def test_one_outlier_flattens_neither_its_own_target_nor_the_others(cls):
    X = np.random.default_rng(0).random((1500, 4))
    Y = np.sin(6 * X[:, :3])
    spoilt = np.vstack([[1e6, 0, 0], Y[1:1000]])
    misses = abs(quick(cls).fit(X[:1000], spoilt).predict(X[1000:]) - Y[1000:])
    assert (np.median(misses, axis=0) < 0.15).all()


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
@pytest.mark.parametrize("columns", [0, [0, 1], slice(None)], ids=["one", "two", "six"])
def test_the_default_booster_takes_the_most_extreme_units(columns, unit):
    X, Y = several_targets(ske.NewtonBoostRegressor, 6)
    model, y = ske.NewtonBoostRegressor(random_state=0), Y[:, columns]
    assert_allclose(model.fit(X, y * unit).predict(X) / unit, model.fit(X, y).predict(X), atol=1e-6)
