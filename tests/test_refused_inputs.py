"""Bad input gets an error that names the cause, in every estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from skensemble import NewtonBoost
from tests.common import (
    REGRESSORS,
    SEVERAL,
    SUPERVISED,
    UNSUPERVISED,
    WEIGHING,
    each,
    numbers,
    output,
    quick,
    raw_frame,
)


def with_first(values, first):
    return [first, *values[1:]]


@each(SUPERVISED)
def test_bad_targets_weights_and_lengths(cls):
    X, y = numbers(cls, 40)
    ones = np.ones(40)
    cases = [
        ("y is missing", X, with_first(y, np.nan), None),
        ("y is missing", X, with_first(y, None), None),
        ("y is missing", X, pd.Series(with_first(y, pd.NA), dtype="Float64"), None),
        ("infinite", X, with_first(y, np.inf), None),
        ("Negative values in sample_weight", X, y, with_first(ones, -1)),
        ("sample_weight is missing", X, y, with_first(ones, np.nan)),
        ("sample_weight is infinite", X, y, with_first(ones, np.inf)),
        ("sample_weight is zero", X, y, 0 * ones),
        ("X has 40 rows, y has 39", X, y[1:], None),
        ("X has 40 rows, sample_weight has 39", X, y, ones[1:]),
        ("0 sample", X[:0], y[:0], None),
        ("y should be a 1d array", X, np.ones((40, 2, 2) if cls in SEVERAL else (40, 2)), None),
    ]
    for message, table, target, weight in cases:
        model = quick(cls)
        with pytest.raises(ValueError, match=message):
            model.fit(table, target, sample_weight=weight)
        assert vars(model).keys() == vars(quick(cls)).keys()
        with pytest.raises(NotFittedError):
            model.predict(X)


@each(SUPERVISED)
def test_a_failed_fit_leaves_the_last_one_whole(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    expected = output(model, X)
    with pytest.raises(TypeError, match="column 'odd'"):
        model.fit(pd.DataFrame({"odd": [[1], [2], [3], [4]] * 3}), [5, 6] * 6)
    assert_array_equal(output(model, X), expected)


@each(SUPERVISED + UNSUPERVISED)
def test_changed_columns_at_predict(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    cases = [
        ("- town", X.rename(columns={"city": "town"})),
        ("same order", X[X.columns[::-1]]),
        ("missing:\n- flag", X.drop(columns="flag")),
        ("'size' held numbers at fit, but now holds text such as 'big'", X.assign(size="big")),
        ("'size' held numbers at fit, but now holds text such as '1,5'", X.assign(size="1,5")),
        ("'when' held dates at fit, but now holds numbers", X.assign(when=5)),
        ("'city' held text at fit, but now holds numbers", X.assign(city=1)),
    ]
    for message, table in cases:
        with pytest.raises(ValueError, match=message):
            model.predict(table)


@each(SUPERVISED)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_array_that_could_hold_codes(cls):
    X = pd.DataFrame({"store": pd.Categorical([3, 1, 2] * 20), "x": np.arange(60.0)})
    model = quick(cls).fit(X, [0, 1, 1] * 20)
    with pytest.raises(ValueError, match="codes and values could be confused"):
        model.predict(X.to_numpy(float))


@each(WEIGHING)
def test_bad_labels_and_class_weights(cls):
    X, y = numbers(cls, 40)
    with pytest.raises(ValueError, match="y is missing"):
        quick(cls).fit(X, with_first(["a", "b"] * 20, np.nan))
    with pytest.raises(ValueError, match="mixes text"):
        quick(cls).fit(X, ["a", 1] * 20)
    with pytest.raises(ValueError, match=r"class_weight has the keys \['1'\]"):
        quick(cls, class_weight={"1": 2}).fit(X, y)
    with pytest.raises(ValueError, match="class_weight must be finite and not negative"):
        quick(cls, class_weight={1: -2}).fit(X, y)
    with pytest.raises(ValueError, match="20000 classes, and the limit is 10000"):
        quick(cls).fit(np.zeros((20_000, 1)), np.arange(20_000))


@each(REGRESSORS)
def test_targets_that_are_not_numbers_or_too_large(cls):
    with pytest.raises(ValueError, match="y must hold numbers"):
        quick(cls).fit(np.eye(4), list("abab"))
    with pytest.raises(ValueError, match="Rescale"):
        quick(cls).fit(np.eye(4), [0, 1, 2, 1e200])


def test_sizes_past_the_limits():
    with pytest.raises(ValueError, match="rows, and the limit is"):
        NewtonBoost().fit(np.broadcast_to(0.0, (2**31, 1)), [0, 1])
    with pytest.raises(ValueError, match="'max_depth' parameter"):
        NewtonBoost(max_depth=10**9).fit(np.eye(2), [0, 1])
