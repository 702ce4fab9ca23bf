import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

import skensemble as ske
from skensemble.io import encode, register_with_skl2onnx, to_onnx, to_treelite
from tests.common import (
    TREE_SUMS,
    each,
    many_categories,
    numbers,
    output,
    quick,
    raw_frame,
    target_for,
)


def run_onnx(exported, X):
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    if not isinstance(X, pd.DataFrame):
        return session.run(None, {"X": X})
    feed = {}
    for given, name in zip(session.get_inputs(), X, strict=True):
        assert given.name == str(name)
        kind, missing = (object, "") if "string" in given.type else (float, np.nan)
        column = X[name]
        if kind is float and name == "when":
            column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        feed[given.name] = (
            column.astype(object).where(column.notna(), missing).to_numpy(kind)[:, None]
        )
    return session.run(None, feed)


def check_onnx(model, X):
    found = run_onnx(to_onnx(model, X[:1]), X)
    if is_classifier(model):
        assert_allclose(found[1], model.predict_proba(X), atol=1e-6)
        clear = np.ptp(np.sort(found[1])[:, -2:], axis=1) > 1e-6
        assert_array_equal(found[0][clear], model.predict(X)[clear])
    else:
        assert_allclose(found[0][:, 0], model.predict(X), atol=1e-6)
    return found


def check_treelite(model, X):
    found = treelite.gtil.predict(to_treelite(model), encode(model, X))[:, 0]
    # Treelite takes exponentials in single precision.
    assert_allclose(
        found, output(model, X).reshape(len(X), -1)[:, -found.shape[1] :], rtol=1e-6, atol=1e-7
    )


def awkward(cls, n_classes):
    """Return rows to fit and rows to predict, with gaps, unknown levels and extreme values."""
    (X, signal), shops = (
        raw_frame(ske.NewtonBoostRegressor),
        many_categories(ske.NewtonBoostRegressor, 300),
    )
    X = X.assign(shop=shops[0]["shop"], store=pd.Categorical(np.arange(300) % 3 * 10))
    y = target_for(cls, signal + shops[1] + (X["store"] == 10).to_numpy(), n_classes)
    X_new = pd.concat([X, X[:9].assign(city="Rome", shop=None, size=np.inf, store=7)])
    return X, np.array(list("cab"))[y] if y.dtype.kind == "i" else y, X_new


@each(TREE_SUMS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_exports_predict_as_the_model_does(cls, n_classes):
    X, y, X_new = awkward(cls, n_classes)
    model = quick(cls, **({"n_estimators": 5} if hasattr(cls(), "n_estimators") else {})).fit(X, y)
    check_onnx(model, X_new)
    check_treelite(model, X_new)


@pytest.mark.parametrize(
    "model",
    [
        ske.GradientBoostingTreeRegressor(loss="poisson"),
        ske.GradientBoostingTree(loss="exponential"),
        ske.NaturalBoostRegressor(distribution="gamma"),
        ske.NewtonBoostRegressor(gamma=1e9),
        ske.NewtonBoost(categorical_features=[3]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_links_lone_leaves_and_arrays(model, dtype):
    X, y = numbers(type(model))
    X = np.column_stack([X[:, :3], (X[:, 0] + X[:, 3]).round()]).astype(dtype)
    X[::7, 0] = np.nan
    model.set_params(n_estimators=5).fit(X, y if is_classifier(model) else np.exp(y / 3))
    found = check_onnx(model, X)
    check_treelite(model, X)
    if hasattr(model, "predict_parameters"):
        assert_allclose(found[1], model.predict_parameters(X), atol=1e-6)


def test_numbers_dates_and_durations_that_were_text():
    rng = np.random.default_rng(0)
    size, day, minutes = (
        rng.normal(size=300),
        rng.integers(900, size=300),
        rng.integers(99, size=300),
    )
    X = pd.DataFrame(
        {
            "size": np.where(np.arange(300) % 9, [f" {value:.3e}" for value in size], "?"),
            "when": (np.datetime64("2020-01-01") + day).astype(str),
            "wait": pd.to_timedelta(minutes, "min"),
        }
    )
    model = ske.RandomForestOOBRegressor(5).fit(X, size + day / 300 + minutes / 30)
    assert model.feature_importances_.min() > 0.1
    check_onnx(model, X)


DAYS = pd.date_range("2020-01-01", periods=3)


@pytest.mark.parametrize(
    ("seen", "later"),
    [
        (["1.0", "2.5", "x"], [1.0, 2.5, 3.0]),
        (["1.0", "2.5", "x"], ["1", " 2.50", "y"]),
        ([1234, 2139, 90210], ["01234", "2139.0", ""]),
        (["01234", "02139", "90210"], [1234, 2139, 5]),
        (["a b", "c", "d"], [" a b", "c  ", "  "]),
        ([0.1, 0.7, 9.0], [0.1, 0.7, 0.5]),
        (["False", "True", "?"], [False, True]),
        ([False, True, None], ["FALSE", "true"]),
        (DAYS, DAYS[:2].as_unit("s")),
        (DAYS, ["2020-01-01 00:00:00", "2020-01-02T00:00:00.000Z", "2020-01-02 01:00:00"]),
    ],
    ids=str,
)
def test_categories_match_however_they_were_parsed(seen, later):
    code, name = np.repeat([0, 1, 2], [30, 30, 60]), "when" if seen is DAYS else "z"
    model = ske.GradientBoostingTreeRegressor(categorical_features=[name])
    model.fit(pd.DataFrame({name: pd.Series(seen).iloc[code].to_numpy()}), code)
    found = check_onnx(model, pd.DataFrame({name: later}))[0]
    assert_allclose(found[:, 0], range(len(later)), atol=1e-3)


def test_the_ranker():
    X, y = numbers(ske.NewtonBoost, n_classes=3)
    model = ske.NewtonBoostRanker(n_estimators=5).fit(X, y, qid=np.arange(300) % 9)
    check_onnx(model, X)
    check_treelite(model, X)


@pytest.fixture
def skl2onnx():
    """It does not import with every version of scikit-learn."""
    return pytest.importorskip("skl2onnx", exc_type=ImportError)


def test_a_model_exports_without_skl2onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    X, y = raw_frame(ske.NewtonBoost)
    check_onnx(model := ske.NewtonBoost(n_estimators=5).fit(X, y), X)
    onnx.checker.check_model(to_onnx(model, X), full_check=True)
    with pytest.raises(ImportError, match="Only the steps before"):
        to_onnx(make_pipeline(FunctionTransformer(), model), X)


NAMES = ["unit price", "unit_price", "größe/m²", "label"]


def test_inputs_have_the_names_of_the_columns():
    X, y = numbers(ske.NewtonBoost)
    model = ske.NewtonBoost(n_estimators=5).fit(X := pd.DataFrame(X, columns=NAMES), y)
    check_onnx(model, X)
    assert [own.name for own in to_onnx(model, X).graph.output] == ["label1", "probabilities"]


@pytest.mark.parametrize("shift", [1e9, [0, 1e9]], ids=["all", "half"])
def test_large_targets_keep_their_small_differences(shift):
    X, y = numbers(ske.NewtonBoostRegressor)
    model = ske.RandomForestOOBRegressor(20).fit(X, y + np.take(shift, X[:, 2] > 0, mode="clip"))
    assert_allclose(run_onnx(to_onnx(model, X), X)[0][:, 0], model.predict(X), rtol=0, atol=1e-3)


@pytest.mark.usefixtures("skl2onnx")
@pytest.mark.parametrize(
    "options",
    [{}, {"strategy": "median", "add_indicator": True}, {"keep_empty_features": True}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_pipelines_with_imputers(options):
    X, y = numbers(ske.NewtonBoost)
    X[::3, 0], X[:, 2] = np.nan, np.nan
    check_onnx(make_pipeline(SimpleImputer(**options), ske.RandomForestOOB(5)).fit(X, y), X)
    X = pd.DataFrame(X, columns=NAMES).assign(city=np.array(["a", "b", np.nan], object)[y * 2])
    X.loc[::4, "city"] = "b"
    text = make_pipeline(SimpleImputer(strategy="constant", fill_value="none"), OneHotEncoder())
    columns = make_column_transformer((SimpleImputer(**options), NAMES), (text, ["city"]))
    check_onnx(make_pipeline(columns, ske.RandomForestOOB(5)).fit(X, y), X)


@pytest.mark.usefixtures("skl2onnx")
def test_a_step_that_converts_badly_is_refused():
    X, y = numbers(ske.NewtonBoost)
    model = make_pipeline(PolynomialFeatures(), ske.RandomForestOOB(2)).fit(X, y)
    with pytest.raises(ValueError, match="invalid graph"):
        to_onnx(model, X)


def test_pipelines_go_through_skl2onnx(skl2onnx):
    X, y = numbers(ske.NewtonBoost)
    model = make_pipeline(StandardScaler(), ske.NewtonBoost(n_estimators=5)).fit(X, y)
    check_onnx(model, X)
    register_with_skl2onnx()
    exported = skl2onnx.to_onnx(model, X[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    assert_allclose(run_onnx(exported, X)[1], model.predict_proba(X), atol=1e-6)
    frame = pd.DataFrame(X, columns=list("abcd"))
    columns = make_column_transformer((StandardScaler(), ["b", "a"]), ("passthrough", ["c"]))
    check_onnx(make_pipeline(columns, ske.RandomForestOOB(5)).fit(frame, y), frame)


class Squared(ske.losses.SquaredError):
    def inverse_link(self, raw):
        return raw**2


def test_what_has_no_exact_counterpart_is_refused_with_the_reason():
    X, y = raw_frame(ske.NewtonBoostRegressor)
    stamps = pd.DataFrame({"stamp": 2**60 + np.arange(300) % 5})
    for categories in (None, ["stamp"]):
        model = ske.RandomForestOOBRegressor(2, categorical_features=categories).fit(stamps, y)
        with pytest.raises(ValueError, match="'stamp' cannot be exported exactly"):
            to_onnx(model, stamps)
    for model, reason in [
        (ske.NewtonBoostRegressor(loss=Squared(), n_estimators=2), "your own loss"),
        (ske.NaturalBoostRegressor(distribution="lognormal", n_estimators=2), "log-normal mean"),
        (ske.AdaBoostStumpsRegressor(), "R2's median"),
        (quick(ske.KFoldStackerRegressor), "KFoldStackerRegressor is not. Nor are stacks"),
    ]:
        model.fit(X, np.exp(y))
        with pytest.raises((TypeError, ValueError), match=reason):
            to_onnx(model, X)
        with pytest.raises((TypeError, ValueError), match=reason):
            to_treelite(model)


def test_statistics_of_pairs_of_columns():
    rng = np.random.default_rng(0)
    pair = rng.integers(400, size=2000)
    X = pd.DataFrame(rng.integers(120, size=(400, 2))[pair].astype(str), columns=["user", "item"])
    model = ske.NewtonBoostRegressor(n_estimators=5, category_penalty=1e9).fit(
        X, rng.normal(size=400)[pair]
    )
    X = pd.concat([X, X.assign(item=X["item"].shift()), X[:5].assign(user="new")])
    assert "user & item" in ske.inspection.tree_table(model)["feature"]
    found = ske.inspection.shap_values(model, X)
    assert_allclose(
        found.base_values + found.values.sum(axis=1), check_onnx(model, X)[0][:, 0], atol=1e-6
    )
    check_treelite(model, X)
