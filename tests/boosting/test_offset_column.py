"""An offset that travels in X."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import skensemble as ske
from tests.common import each

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.normal(size=900), "exposure": np.log(RNG.uniform(0.1, 3, 900))})
X["town"] = RNG.choice(list("abc"), 900)
RATE = np.exp(0.6 * X["age"] + 0.5 * (X["town"] == "a"))
CLAIMS = RNG.poisson(RATE * np.exp(X["exposure"]))
SETTINGS = {"offset_column": "exposure", "random_state": 0, "n_estimators": 60}
COUNTS = pytest.mark.parametrize(
    "model",
    [
        ske.NewtonBoostRegressor(loss="poisson", **SETTINGS),
        ske.GradientBoostingTreeRegressor(loss="poisson", max_depth=2, **SETTINGS),
        ske.NaturalBoostRegressor(distribution="poisson", **SETTINGS),
        ske.NaturalBoostRegressor(distribution="negative_binomial", **SETTINGS),
    ],
    ids=repr,
)


@each([ske.GradientBoostingTree, ske.GradientBoostingTreeRegressor])
def test_it_is_the_offset_that_fit_takes(cls):
    y, offset, rest = CLAIMS > 1, X["exposure"], X.assign(exposure=0.0)
    found = cls(**SETTINGS).fit(X[:700], y[:700], X_val=X[700:], y_val=y[700:])
    validation = {"X_val": rest[700:], "y_val": y[700:], "offset_val": offset[700:]}
    expected = cls(**SETTINGS | {"offset_column": None})
    expected.fit(rest[:700], y[:700], offset=offset[:700], **validation)
    assert_array_equal(found.validation_score_, expected.validation_score_)
    assert_array_equal(found.predict(X), expected.predict(rest, offset))
    assert found.feature_types_.tolist() == ["numbers", "offset", "categories"]


@COUNTS
def test_predictions_follow_the_exposure(model):
    per_year = model.fit(X, CLAIMS).predict(X.assign(exposure=0))
    assert_allclose(model.predict(X), per_year * np.exp(X["exposure"]))
    assert model.predict(X).sum() == pytest.approx(CLAIMS.sum())
    assert np.corrcoef(per_year, RATE)[0, 1] > 0.9


@COUNTS
def test_a_search_scores_the_same_in_years_and_in_days(model):
    years, days = (
        cross_val_score(model, table, CLAIMS, cv=2, scoring="neg_mean_poisson_deviance")
        for table in (X, X.assign(exposure=X["exposure"] + np.log(365)))
    )
    assert_allclose(days, years, rtol=0.01)
    assert years.mean() > -1.3


@COUNTS
def test_it_is_saved_explained_and_exported(model, tmp_path):
    ske.io.save(model.fit(X, CLAIMS), tmp_path / "model")
    assert_array_equal(ske.io.load(tmp_path / "model").predict(X), model.predict(X))
    found = ske.inspection.shap_values(model, X)
    raw = (found.base_values + found.values.sum(axis=1)).reshape(len(X), -1)[:, 0]
    assert_allclose(np.exp(raw), model.predict(X))
    session = onnxruntime.InferenceSession(ske.io.to_onnx(model, X).SerializeToString())
    exported = session.run(None, {name: X[[name]].to_numpy() for name in X})[0]
    assert_allclose(exported[:, 0], model.predict(X))
    with pytest.raises(ValueError, match="cannot add an offset_column"):
        ske.io.to_treelite(model)


@pytest.mark.parametrize("distribution", ["normal", "gamma", "lognormal", "exponential"])
def test_intervals_move_with_the_offset(distribution):
    noise = RNG.exponential(size=900) if distribution == "exponential" else RNG.gamma(9, 1 / 9, 900)
    y = (
        X["exposure"] + RATE * noise
        if distribution == "normal"
        else RATE * np.exp(X["exposure"]) * noise
    )
    model = ske.NaturalBoostRegressor(distribution=distribution, **SETTINGS).fit(X[:600], y[:600])
    interval, moved = (model.predict_interval(X.assign(exposure=X["exposure"] + k)) for k in (0, 1))
    assert_allclose(moved, interval + 1 if distribution == "normal" else interval * np.e)
    assert ((interval[:, 0] <= y) & (y <= interval[:, 1]))[600:].mean() == pytest.approx(
        0.9, abs=0.06
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_position_serves_and_a_warm_start_does_not_split_on_it(container):
    table = container(X[["age", "exposure"]].to_numpy())
    model = ske.GradientBoostingTreeRegressor(offset_column=1, n_estimators=3, warm_start=True)
    model.fit(table, CLAIMS).set_params(n_estimators=9).fit(table, CLAIMS)
    assert model.feature_importances_.tolist() == [1, 0]
    with pytest.raises(ValueError, match="offset_column must stay the same"):
        model.set_params(offset_column=None).fit(table, CLAIMS)


def test_mistakes_are_named():
    model = ske.NewtonBoostRegressor(**SETTINGS)
    for message, call in [
        ("offset_column names 'exposure'", lambda: model.fit(X[["age"]], CLAIMS)),
        ("Do not pass one as well", lambda: model.fit(X, CLAIMS, offset=CLAIMS)),
        ("Do not pass one as well", lambda: model.fit(X, CLAIMS).predict(X, CLAIMS)),
        ("column 'exposure' is infinite", lambda: model.fit(X.assign(exposure=-np.inf), CLAIMS)),
        ("column 'exposure' is missing", lambda: model.predict(X.assign(exposure=None))),
        ("one score per row", lambda: ske.NewtonBoost(**SETTINGS).fit(X, CLAIMS % 3)),
        (
            "own trees",
            lambda: ske.NaturalBoostRegressor(estimator=Ridge(), **SETTINGS).fit(X, CLAIMS),
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("loss", ["poisson", "squared_error"])
@each([ske.KFoldStackerRegressor, ske.KFoldBlenderRegressor])
def test_a_stack_follows_the_exposure_as_its_members_do(cls, loss):
    members = [
        ("newton", ske.NewtonBoostRegressor(loss=loss, **SETTINGS)),
        ("gradient", ske.GradientBoostingTreeRegressor(loss=loss, **SETTINGS)),
    ]
    stack = cls(members, cv=2, random_state=0).fit(X, CLAIMS)
    before, after = (stack.predict(X.assign(exposure=offset)) for offset in (0, -6))
    assert_allclose(after, before * np.exp(-6) if loss == "poisson" else before - 6)
