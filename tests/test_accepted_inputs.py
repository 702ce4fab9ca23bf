"""Awkward input gives the result of clean input, in every estimator."""

import datetime as dt
import json
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

from skensemble import BaggingOOB, GridSearchOOB, KFoldStacker, RandomForestOOB
from tests.common import (
    BOOSTERS,
    CLASSIFIERS,
    REGRESSORS,
    STUMPS,
    SUPERVISED,
    each,
    numbers,
    output,
    quick,
    raw_frame,
    target_for,
)


def loss(model, X, y):
    return (log_loss if type(model) in CLASSIFIERS else mean_squared_error)(y, output(model, X))


@each(SUPERVISED)
def test_pandas_polars_and_arrow_give_the_same_model(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    expected = output(model, X)
    assert model.score(*raw_frame(cls, seed=1)) > (0.75 if cls in CLASSIFIERS else 0.3)
    arrow = pa.Table.from_pandas(X)
    others = [
        (pl.from_pandas(X), pl.Series(y)),
        (arrow, pa.chunked_array([y])),
        (arrow.to_pandas(types_mapper=pd.ArrowDtype), pd.Series(y)),
        (X.astype(object), y.tolist()),
    ]
    for table, target in others:
        assert_array_equal(output(model, table), expected)
        assert_array_equal(output(quick(cls).fit(table, target), table), expected)


@each(SUPERVISED)
def test_every_spelling_of_missing_is_missing(cls):
    X, y = raw_frame(cls)
    expected = output(quick(cls).fit(X, y), X)
    objects = X.astype(object)
    for k, (row, column) in enumerate(np.argwhere(X.isna())):
        objects.iloc[row, column] = (None, np.nan, pd.NA, pd.NaT)[k % 4]
    assert_array_equal(output(quick(cls).fit(objects, y), objects), expected)


@each(SUPERVISED)
def test_an_object_column_of_numbers_is_numeric(cls):
    X, y = numbers(cls)
    mixed = pd.DataFrame(X, dtype=object)
    mixed[0] = [Decimal(value) for value in X[:, 0]]
    assert_array_equal(output(quick(cls).fit(mixed, y), X), output(quick(cls).fit(X, y), X))


@each(SUPERVISED)
def test_categories_are_matched_by_value(cls):
    X, y = raw_frame(cls)
    X["city"] = X["city"].astype("category")
    model = quick(cls).fit(X, y)
    expected = output(model, X)
    backwards = X["city"].cat.reorder_categories(X["city"].cat.categories[::-1])
    assert_array_equal(output(model, X.assign(city=backwards)), expected)
    some = X["city"].isin(["Pune", "Lima"]).to_numpy()
    subset = X[some].assign(city=X["city"][some].cat.remove_unused_categories())
    assert_array_equal(output(model, subset), expected[some])


@each(SUPERVISED)
@pytest.mark.filterwarnings("ignore:Column 'city' holds no category")
def test_an_unseen_category_is_missing(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    for blank in (None, np.nan):
        assert_array_equal(
            output(model, X.assign(city="Rome")), output(model, X.assign(city=blank))
        )


@each(SUPERVISED)
@pytest.mark.parametrize("values", [(0.0, 1.0), (1.0, 0.0), ("a", "b"), ("b", "a")])
def test_a_first_missing_value_joins_the_heavier_child(cls, values):
    X = pd.DataFrame({"x": [values[0]] * 160 + [values[1]] * 40})
    model = quick(cls).fit(X, [1] * 160 + [0] * 40)
    assert_array_equal(output(model, pd.DataFrame({"x": [None]})), output(model, X[:1]))


@each(SUPERVISED)
@pytest.mark.parametrize("n_categories", [10_000, 10**12])
def test_very_many_categories_are_not_memorised(cls, n_categories):
    X, y = numbers(cls, 12_000, noise=1)
    X = pd.DataFrame(X, columns=list("abcd"))
    wide = X.assign(
        key=[f"k{k}" for k in np.random.default_rng(1).integers(n_categories, size=len(X))]
    )
    params = {"min_samples_leaf": 10} if "oob_importance" in cls().get_params() else {}
    if cls is GridSearchOOB:
        params = {"estimator": RandomForestOOB(min_samples_leaf=10)}
    plain, keyed = (
        loss(quick(cls, **params).fit(table[:8000], y[:8000]), table[8000:], y[8000:])
        for table in (X, wide)
    )
    assert keyed < 1.03 * plain


@each(SUPERVISED)
def test_the_same_instants_give_the_same_predictions(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    zoned = X["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    dates = [None if pd.isna(t) else dt.date(t.year, t.month, t.day) for t in X["when"]]
    for when in (X["when"].astype("datetime64[s]"), zoned, zoned.astype(object), dates):
        assert_array_equal(output(model, X.assign(when=when)), output(model, X))
    in_polars = pl.from_pandas(X.assign(when=zoned))
    for table in (in_polars, pl.from_pandas(X).with_columns(pl.col("when").dt.date())):
        assert_array_equal(output(model, table), output(model, X))


@each(SUPERVISED)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (5, 1.7e9)])
def test_the_unit_of_X_does_not_matter(cls, scale, shift):
    X, y = numbers(cls)
    moved = X * scale + shift
    assert_allclose(output(quick(cls).fit(moved, y), moved), output(quick(cls).fit(X, y), X))


@each(REGRESSORS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_the_unit_of_y_does_not_matter(cls, scale, shift):
    (X, y), (X_test, y_test) = numbers(cls), numbers(cls, seed=1)
    moved = quick(cls).fit(X, y * scale + shift).score(X_test, y_test * scale + shift)
    assert moved == pytest.approx(quick(cls).fit(X, y).score(X_test, y_test), abs=1e-3)


@each(SUPERVISED)
def test_large_integers_are_told_apart(cls):
    ticks = np.random.default_rng(0).integers(20, size=200)
    y = target_for(cls, ticks.astype(float))
    expected = output(quick(cls).fit(ticks[:, None], y), ticks[:, None])
    stamps = ticks + 1_700_000_000 * 10**9
    for X in (
        stamps[:, None],
        (ticks.astype(np.uint64) + np.uint64(2**64 - 200))[:, None],
        pd.DataFrame({"t": stamps}, dtype="Int64"),
        pd.DataFrame({"t": stamps}, dtype=object),
        pd.DataFrame({"t": stamps.astype("datetime64[ns]")}),
        pl.DataFrame({"t": stamps}),
    ):
        assert_allclose(output(quick(cls).fit(X, y), X), expected)


@each(
    [
        cls
        for cls in REGRESSORS
        if hasattr(cls(), "min_samples_leaf") and "Natural" not in cls.__name__
    ]
)
def test_one_huge_target_does_not_flatten_the_rest(cls):
    X, y = numbers(cls, 1000)
    X, y = np.column_stack([X, np.arange(1000) == 0]), np.where(np.arange(1000), y, 1e6)
    params = {} if cls in BOOSTERS else {"max_samples": 1.0, "bootstrap": False}
    for seed in range(6 if cls in BOOSTERS else 1):  # Some would hold the huge one out.
        assert quick(cls, random_state=seed, **params).fit(X, y).score(X[1:], y[1:]) > 0.95


@each(SUPERVISED)
def test_infinities_are_the_extreme_values(cls):
    X, y = numbers(cls)
    far = np.abs(X) > 1.5
    infinite, large = np.where(far, X * np.inf, X), np.where(far, np.sign(X) * 99, X)
    expected = output(quick(cls).fit(large, y), large)
    assert_allclose(output(quick(cls).fit(infinite, y), infinite), expected, atol=0.02)


@each(SUPERVISED)
def test_sparse_input_gives_the_model_of_its_dense_copy(cls):
    X, y = numbers(cls, n_classes=3)
    X[np.abs(X) < 0.8] = 0
    X[::17, 1] = np.nan
    expected = output(quick(cls).fit(X, y), X)
    wide_indices = sparse.csc_array(X)
    wide_indices.indices = wide_indices.indices.astype(np.int64)
    wide_indices.indptr = wide_indices.indptr.astype(np.int64)
    for table in (sparse.csr_matrix(X), wide_indices, sparse.coo_array(X)):
        assert_array_equal(output(quick(cls).fit(table, y), table), expected)


@each(SUPERVISED)
def test_any_layout_gives_the_same_model_and_is_left_alone(cls, tmp_path):
    X, y = numbers(cls, 120)
    X = np.round(X * 8)
    expected = output(quick(cls).fit(X, y), X)
    np.save(tmp_path / "X.npy", X)
    for table in (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(np.float32),
        X.astype(np.int16),
        X.astype(">f8"),
        X.tolist(),
    ):
        target = y.copy()
        assert_array_equal(output(quick(cls).fit(table, target), table), expected)
        assert_array_equal(table, X)
        assert_array_equal(target, y)


@each(CLASSIFIERS)
@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 7], [0.0, 3.0]])
def test_predictions_keep_the_labels(cls, labels):
    X, y = numbers(cls, 120)
    labels = np.array(labels)
    predicted = quick(cls).fit(X, labels[y]).predict(X)
    assert predicted.dtype == labels.dtype
    assert_array_equal(predicted, labels[quick(cls).fit(X, y).predict(X)])


@each(CLASSIFIERS)
@pytest.mark.parametrize("n_classes", [1, 2])
def test_a_class_with_one_row(cls, n_classes):
    X, y = numbers(cls, 120, n_classes)
    y[7] = 9
    model = quick(cls, **({"early_stopping": True} if cls in BOOSTERS else {})).fit(X, y)
    assert_array_equal(model.classes_, [*range(n_classes), 9])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) > 0.85


@each(REGRESSORS)
@pytest.mark.parametrize("value", [0.0, 0.1, -3e9])
def test_a_constant_target(cls, value):
    X, _ = numbers(cls, 60)
    model = quick(cls, **({"early_stopping": True} if cls in BOOSTERS else {}))
    assert_allclose(model.fit(X, np.full(60, value)).predict(X), value, rtol=1e-12)


@each([cls for cls in SUPERVISED if cls not in STUMPS])
def test_eight_patterns_get_their_frequencies(cls):
    rng = np.random.default_rng(0)
    pattern = rng.integers(8, size=4000)
    X = pattern[:, None] >> np.arange(3) & 1
    y = (rng.random(4000) < np.array([0.1, 0.9, 0.3, 0.6, 0.8, 0.2, 0.5, 0.7])[pattern]).astype(int)
    model = quick(cls, **({"early_stopping": True} if cls in BOOSTERS else {})).fit(X, y)
    predicted = output(model, X).reshape(4000, -1)[:, -1]
    assert_allclose(predicted, (np.bincount(pattern, y) / np.bincount(pattern))[pattern], atol=0.05)


@each(BOOSTERS)
def test_copies_do_not_straddle_the_validation_split(cls):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 5)), target_for(cls, rng.normal(size=1000))
    model = quick(cls, early_stopping=True, n_estimators=500)
    assert model.fit(np.tile(X, (5, 1)), np.tile(y, 5)).n_estimators_ < 50


@each([cls for cls in SUPERVISED if cls not in STUMPS])
@pytest.mark.parametrize("design", ["xor", "parity", "xor beside a main effect"])
def test_balanced_designs_are_learned(cls, design):
    X = np.tile(np.arange(8)[:, None] >> np.arange(3) & 1, (25, 1))
    a, b, c = X.T
    y = {"xor": a ^ b, "parity": a ^ b ^ c}.get(design, (a ^ b) + 2 * c)
    assert quick(cls).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128], ids=str)
def test_integers_of_128_bits(dtype):
    X = pl.DataFrame({"a": [1, 2, None, 3] * 20, "b": [0, 1] * 40})
    found = RandomForestOOB(5, random_state=0).fit(X.cast(dtype), X["b"].cast(dtype))
    expected = RandomForestOOB(5, random_state=0).fit(X, X["b"])
    assert_array_equal(found.predict_proba(X.cast(dtype)), expected.predict_proba(X))
    assert found.classes_.tolist() == [0, 1]
    huge = pl.DataFrame({"a": pl.Series([2**100, 2**101] * 40, dtype=dtype)})
    assert RandomForestOOB(5).fit(huge, X["b"]).score(huge, X["b"]) == 1


@pytest.mark.parametrize("in_pandas", [False, True], ids=["Arrow", "pandas"])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestOOB(5),
        KFoldStacker([("forest", RandomForestOOB(5))]),
        BaggingOOB(RandomForestOOB(2), n_estimators=3, oob_importance=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_arrows_string_view(model, in_pandas):
    def predictions(dtype):
        X = pa.table({"a": pa.array(["u", "v", None, "w"] * 20, dtype), "b": np.arange(80) % 7})
        X = X.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else X
        return clone(model).set_params(random_state=0).fit(X, [0, 1] * 40).predict_proba(X)

    assert_array_equal(predictions(pa.string_view()), predictions(pa.string()))


@each(SUPERVISED)
def test_a_list_of_dicts_is_predicted_by_key(cls):
    X, y = raw_frame(cls)
    model, text = quick(cls).fit(X, y), X.iloc[:, ::-1].assign(other=1)
    parsed = json.loads(text.to_json(orient="records", date_format="iso", double_precision=15))
    with warnings.catch_warnings(action="error"):
        for records in (X.to_dict("records"), parsed):
            assert_allclose(output(model, records), output(model, X))
            singly = [output(model, [record])[0] for record in records[:30]]
            assert_allclose(singly, output(model, X)[:30])
    with pytest.raises(ValueError, match=r"Row 1 of X lacks the keys \['size'\]"):
        model.predict([parsed[0], {k: v for k, v in parsed[1].items() if k != "size"}])
