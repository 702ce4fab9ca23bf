"""Monotonic constraints on categories that have an order."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skensemble as ske
from tests.common import each

GRADES = ["poor", "fair", "unused", "good", "excellent"]
RNG = np.random.default_rng(0)
CODES = RNG.choice([-1, 0, 1, 3, 4], 600)
X = pd.DataFrame({"grade": pd.Categorical.from_codes(CODES, GRADES, ordered=True)})
X["size"] = RNG.normal(size=600)
Y = np.array([0, 2, 0, 1, 4, 3])[CODES] + X["size"] + RNG.normal(size=600)
SETTINGS = {"monotonic_cst": {"grade": 1}, "n_estimators": 20, "random_state": 0}
MODELS = [ske.NewtonBoostRegressor, ske.RandomForestOOBRegressor]


@each(MODELS)
def test_predictions_rise_with_the_grade_however_it_is_passed(cls):
    model = cls(**SETTINGS).fit(X, Y)
    steps = np.diff([model.predict(X.assign(grade=grade)) for grade in GRADES], axis=0)
    assert steps.min() >= -1e-12
    assert steps.sum(axis=0).mean() > 2
    assert model.feature_types_.tolist() == ["ranks", "numbers"]
    assert_array_equal(model.predict(X.to_dict("records")), model.predict(X))


@pytest.mark.parametrize(
    "table",
    [X, pl.DataFrame(X).cast({"grade": pl.String}).cast({"grade": pl.Enum(GRADES)})],
    ids=["pandas", "polars"],
)
@each(MODELS)
def test_it_is_the_model_of_their_ranks(cls, table):
    ranks = X.assign(grade=np.where(CODES < 0, np.nan, CODES))
    expected = cls(**SETTINGS).fit(ranks, Y).predict(ranks)
    assert_array_equal(cls(**SETTINGS).fit(table, Y).predict(table), expected)


@each(MODELS)
def test_it_is_continued_saved_shown_and_exported(cls, tmp_path):
    ske.io.save(cls(**SETTINGS, warm_start=True).fit(X, Y), tmp_path / "model")
    model, text = ske.io.load(tmp_path / "model"), X.astype({"grade": object})
    model.set_params(n_estimators=25).fit(text, Y)
    assert "grade <= good" in "".join(ske.inspection.export_text(model, k) for k in range(5))
    session = onnxruntime.InferenceSession(ske.io.to_onnx(model, X).SerializeToString())
    feed = {name: text[[name]].fillna("").to_numpy() for name in X}
    assert_allclose(session.run(None, feed)[0][:, 0], model.predict(X), atol=1e-9)


@each(MODELS)
def test_categories_without_an_order_are_refused(cls):
    with pytest.raises(ValueError, match="has no order"):
        cls(**SETTINGS).fit(X.assign(grade=X["grade"].cat.as_unordered()), Y)
