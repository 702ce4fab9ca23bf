"""Which categories are learned, which are matched, and which never reach a file."""

import pickle
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import skensemble as ske
from skensemble import disk, io
from skensemble._boosting import tuning
from skensemble._data.categories import splittable
from skensemble._data.holdout import split_off
from tests.common import STUMPS, SUPERVISED, TREE_SUMS, each, output, quick, target_for
from tests.distributed.common import cut

DAYS = pd.date_range("2020-01-01", periods=3)


def indices(n_rows, n_places=600):
    rng = np.random.default_rng(0)
    place = rng.integers(n_places, size=n_rows)
    X = pd.DataFrame({"zip": [f"z{k}" for k in place], "x": rng.normal(size=n_rows)})
    return X, place, rng


@each(SUPERVISED)
def test_many_categories_are_learned_as_after_a_target_encoder(cls):
    X, place, rng = indices(9000)
    y = target_for(cls, rng.normal(size=600)[place] + X["x"] / 2 + 0.3 * rng.normal(size=9000))
    encoder = TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))
    columns = make_column_transformer((encoder, ["zip"]), remainder="passthrough")
    ours, theirs = (
        model.fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])
        for model in (quick(cls), make_pipeline(columns, quick(cls)))
    )
    assert ours > theirs - (0.1 if cls in STUMPS else 0.03)


@pytest.mark.parametrize("n_classes", [12, 30])
@each([ske.NewtonBoost, ske.RandomForestOOB])
def test_with_many_classes(cls, n_classes):
    X, place, _ = indices(7000)
    y = place % n_classes
    model = cls(n_estimators=15, random_state=0).fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.9


@each([ske.NewtonBoostRegressor, ske.GradientBoostingTreeRegressor, ske.RandomForestOOBRegressor])
def test_with_a_warm_start(cls):
    X, place, rng = indices(7000)
    y, model = rng.normal(size=600)[place], cls(n_estimators=5, warm_start=True, random_state=0)
    model.fit(X[:6000], y[:6000]).set_params(n_estimators=100).fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.95


def test_an_offset_does_as_well_as_a_rate_with_weights():
    X, place, rng = indices(18_000)
    years = np.exp(1.5 * rng.normal(size=600)[place])
    y = rng.poisson(years * np.exp(0.5 * rng.normal(size=600)[place] - 1))
    train, test, model = (
        slice(12_000),
        slice(12_000, None),
        ske.NewtonBoostRegressor(loss="poisson"),
    )

    def deviance(target, **more):
        rates = model.fit(X[train], target[train], **more).predict(X[test])
        return mean_poisson_deviance(y[test], rates * years[test])

    rate = deviance(y / years, sample_weight=years[train])
    assert deviance(y, offset=np.log(years[train])) < 1.03 * rate


@pytest.mark.parametrize(
    ("seen", "later"),
    [
        (["1.0", "2.0", "x"], [1.0, 2.0]),
        ([1234, 2139, 90210], ["01234", "02139"]),
        (["01234", "02139", "90210"], [1234, 2139]),
        (["1", "01", "001"], ["1", "01"]),
        (["a", "b ", "c"], [" a", "b"]),
        (["false", "true", "?"], [False, True]),
        (DAYS.as_unit("ns"), DAYS[:2].as_unit("s")),
        (DAYS, DAYS[:2].tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (DAYS, DAYS[:2].date),
        (DAYS.strftime("%Y-%m-%d %H:%M:%S.000"), DAYS[:2]),
        (pd.to_timedelta([1, 2, 30], "h"), pd.to_timedelta([1, 2], "h").as_unit("ms")),
    ],
    ids=lambda values: str(values[1]),
)
def test_categories_match_however_a_file_was_parsed(seen, later):
    code = np.repeat([0, 1, 2], [30, 30, 60])
    model = ske.GradientBoostingTreeRegressor(categorical_features=["z"])
    model.fit(pd.DataFrame({"z": pd.Series(seen).iloc[code].to_numpy()}), code)
    assert_allclose(model.predict(pd.DataFrame({"z": later})), [0, 1], atol=1e-3)


def test_folders_named_for_timestamps(tmp_path):
    X = pd.DataFrame({"day": DAYS.repeat(40), "x": np.arange(120) % 7})
    X.assign(y=np.arange(120) // 40).to_parquet(tmp_path, partition_cols="day")
    model = disk.fit(ske.NewtonBoostRegressor(preset="plain"), tmp_path, target="y")
    assert_allclose(model.predict(X[model.feature_names_in_]), np.arange(120) // 40, atol=0.01)


def test_a_batch_without_one_known_category_gets_a_warning():
    X, place, _ = indices(300, n_places=5)
    X["unused"] = "same"
    model = ske.RandomForestOOBRegressor(5).fit(X, place)
    with pytest.warns(UserWarning, match="Column 'zip' holds no category that the model knows"):
        model.predict(X.assign(zip=X["zip"].str.upper()))
    with warnings.catch_warnings(action="error"):
        for table in (X[:5].assign(zip="new"), X.assign(zip=None), X.assign(unused="other")):
            model.predict(table)


def people(cls):
    rng = np.random.default_rng(0)
    email = [None, *(f"user{k}@example.com" for k in [1, 1, 2, 2, *range(5, 600)])]
    town = [*rng.choice(["Ames", "Bath"], 599), "Hermitage"]
    X = pd.DataFrame({"email": email, "town": town, "age": rng.random(600)})
    return X, target_for(cls, X["age"].to_numpy() + (X["town"] == "Ames").to_numpy())


def assert_holds_no_names(data):
    assert b"Ames" in data
    assert b"@example.com" not in data
    assert b"Hermitage" not in data


@each(SUPERVISED)
def test_identifiers_and_categories_of_one_row_are_in_no_model(cls):
    X, y = people(cls)
    model = quick(cls).fit(X, y)
    assert_holds_no_names(pickle.dumps(model))
    assert_allclose(output(model, X.assign(email=None)), output(model, X))
    if cls in TREE_SUMS:
        assert_holds_no_names(io.to_onnx(model, X).SerializeToString())


def test_nor_in_one_from_disk():
    model = disk.fit(ske.NewtonBoost(), cut(*people(ske.NewtonBoost)))
    assert_holds_no_names(pickle.dumps(model))
    assert model.feature_types_.tolist() == ["ignored", "categories", "numbers"]


def visits(seed, n_rows=4000):
    """Five columns of many categories tell who a row is about. Each person has about four rows."""
    rng = np.random.default_rng(seed)
    who = rng.integers(n_rows // 4, size=4 * n_rows)
    X = pd.DataFrame(rng.integers(400, size=(n_rows // 4, 5))[who]).astype(str).radd("k")
    y = rng.normal(size=n_rows // 4)[who] + rng.normal(size=who.size)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_out_of_bag_errors_with_target_encodings_are_those_of_new_rows(splitter):
    ratios = []
    for X, y, X_new, y_new in map(visits, range(3)):
        forest = ske.RandomForestOOBRegressor(splitter=splitter, random_state=0).fit(X, y)
        ratios.append((1 - forest.oob_score_) / (1 - forest.score(X_new, y_new)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.035)


@pytest.mark.parametrize("has_groups", [False, True])
def test_no_held_out_target_is_in_a_training_rows_encoding(has_groups, monkeypatch):
    X, y, *_ = visits(0)
    monkeypatch.setattr(tuning, "split_off", spy := mock.Mock(wraps=tuning.split_off))
    groups = np.arange(len(y)) // 3 if has_groups else None
    ske.NewtonBoostRegressor(n_estimators=2).fit(X, y, groups=groups)
    rest, held_out = split_off(*spy.call_args.args)
    assert len(held_out) == pytest.approx(800, abs=3)
    assert rest.turns[rest.rows].max() < rest.turns[held_out.rows].min()


@pytest.mark.parametrize(
    ("size", "n_rare", "n_split_on"), [(30, 0, 61), (30, 60, 61), (30, 62, 1), (200, 62, 61)]
)
def test_with_a_long_tail_only_large_categories_are_split_on(size, n_rare, n_split_on):
    counts = np.array([300, *[size] * 60, *[3] * n_rare])
    assert splittable(counts, counts.sum(), has_statistics=True).sum() == n_split_on
    assert splittable(counts, counts.sum(), has_statistics=False).all()
