import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skensemble import RandomForestOOBRegressor
from skensemble._data.encoder import find_columns
from skensemble._data.parsed_table import ParsedTable
from skensemble._data.table import Table

NAN = np.nan


def encoded(fit, predict=None, categorical=()):
    rows = np.arange(Table(fit).shape[0])
    encoder, matrix = ParsedTable.of(Table(fit), rows, np.array(categorical, int)).finish(
        rows, False
    )
    values = (matrix if predict is None else encoder.encode(Table(predict))).unwrap()
    return values.toarray() if sparse.issparse(values) else values


def column(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


@pytest.mark.parametrize(
    ("fit", "predict", "expected"),
    [
        (column(["b", "a", "a", "b", "once"]), None, [1, 0, 0, 1, NAN]),
        (column([1, "1", "a", "a"], object), column([1.0, 2.0]), [0, NAN]),
        (column([10, 10, 2, 2], "category"), column([2.0, NAN, 10.0]), [1, NAN, 0]),
        (column([1.5, 2.5]), column([2, 1], "category"), [2, 1]),
        (column([True, None, False], object), None, [1, NAN, 0]),
        (column([1.0] * 200 + ["a", "a"], object), column(["a", 1], object), [1, 0]),
        (column([None, None], object), column(["a", 1], object), [NAN, NAN]),
        (column([1.5, None], "Float32"), column([None], "string"), [NAN]),
        (column([0, 2.5], pd.SparseDtype(float, 0)), None, [0, 2.5]),
        (column(pd.to_timedelta([1, None, 3], "min")), None, [0, NAN, 120]),
        (column(pd.cut([1, 1, 9, 9], [0, 5, 10])), None, [0, 0, 1, 1]),
        (
            column(pd.PeriodIndex(["2020-02"] * 2 + ["2020-01"] * 2, freq="M")),
            None,
            [31 * 86400] * 2 + [0, 0],
        ),
        (column([dt.time(0, 1), dt.time(0, 3)]), None, [0, 120]),
        (column(["007", "007", "010", "010"]), column([10, 7]), [1, 0]),
        (column(np.array(["1970-01-01", "9999-01-01"], "M8[s]")), None, [0, 253370764800]),
        (column([2**62 + 1, 2**62 + 2, None], "Int64"), column([2**62 + 3]), [3]),
        (pl.DataFrame({"x": [1.0, None, NAN]}), None, [1, NAN, NAN]),
        (pl.DataFrame({"x": ["b", "a"] * 2}, {"x": pl.Enum(["b", "a"])}), None, [1, 0, 1, 0]),
        (pl.DataFrame({"x": [None, None]}), None, [NAN, NAN]),
        (pl.DataFrame({"x": [1, 2]}).cast(pl.Decimal(5, 2)), None, [1, 2]),
        (np.ma.masked_equal([[1], [9]], 9), None, [1, NAN]),
        (np.array([[b"a"], [b"a"]]), [["a"]], [0]),
    ],
)
def test_columns_are_read_by_value(fit, predict, expected):
    assert_array_equal(encoded(fit, predict).ravel(), expected)


def test_a_list_keeps_its_numbers_among_text():
    assert_array_equal(encoded([[1.5, "a"], [2.5, "a"]]), [[1.5, 0], [2.5, 0]])


def test_numbers_that_are_declared_categorical():
    X = np.array([[7, 1.5], [0, 0], [7, 0], [0, 2.5]])
    for table in (X, sparse.csr_array(X), pd.DataFrame(X)):
        assert_array_equal(encoded(table, categorical=[0]), [[1, 1.5], [0, 0], [1, 0], [0, 2.5]])
    assert X[0, 0] == 7


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert_array_equal(encoded(X), [[2, 5]])
    assert X.indices.tolist() == [1, 0, 1]


def test_frequent_categories_are_kept_among_very_many():
    values = [f"rare{k // 3}" for k in range(3000)] + ["common"] * 50
    assert_array_equal(encoded(column(values)).ravel(), [NAN] * 3000 + [0] * 50)


def test_columns_are_found_by_name_position_or_mask():
    for selection in (["b", 2], [1, 2], [False, True, True], pd.Index(["b", "c"])):
        assert find_columns(selection, "abc", 3, "p").tolist() == [1, 2]
    for selection, message in ((["z"], "'z'"), ([3], "under 3"), ([True], "1 flags")):
        with pytest.raises(ValueError, match=message):
            find_columns(selection, "abc", 3, "p")


def test_reordered_columns_are_refused_when_names_are_numbers():
    X = pd.DataFrame(np.eye(3))
    with pytest.raises(ValueError, match="at fit it had"):
        RandomForestOOBRegressor(2).fit(X, [1, 2, 3]).predict(X[[2, 1, 0]])


def test_one_category_too_many_costs_only_that_category():
    assert np.isnan(encoded(column([f"k{k}" for k in range(256)] * 4))).sum() == 4
