import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from skensemble import NewtonBoostRegressor
from skensemble._data.bins import apply_bins, learn_bins
from skensemble._data.matrix import Matrix
from skensemble._runtime.threads import ThreadPool
from tests.common import SUPERVISED, each, quick


def binned(X, max_bins=255, weight=None):
    matrix = Matrix.of(X)
    with ThreadPool(2) as pool:
        bins = learn_bins(matrix, np.arange(X.shape[0]), weight, {}, max_bins, pool)
        return bins, *apply_bins(matrix, bins, pool)


@given(arrays(float, st.integers(1, 60)), st.integers(2, 40))
def test_bins_keep_the_order_and_tell_few_values_apart(x, max_bins):
    bins, codes, _ = binned(x[:, None], max_bins)
    present = ~np.isnan(x)
    assert_array_equal(codes == 0, ~present)
    assert_array_equal(codes[present], 1 + np.searchsorted(bins.edges[1:], x[present]))
    assert codes.max() <= max_bins
    if len(np.unique(x[present])) <= max_bins:
        assert_array_equal(codes[present], 1 + np.unique(x[present], return_inverse=True)[1])


def test_bins_hold_equal_weight():
    x = np.random.default_rng(0).random(50_000)
    weight = 0.1 + 10 * x
    totals = np.bincount(binned(x[:, None], 20, weight)[1], weight)[1:]
    assert totals == pytest.approx(weight.sum() / 20, rel=0.01)


def test_a_heavy_value_has_its_own_bin_and_the_rest_share_the_others():
    x = np.append(np.full(9000, 0.5), np.random.default_rng(0).random(1000))
    codes = binned(x[:, None], 21)[1]
    assert (codes == codes[0]).sum() == 9000
    assert codes.max() == 21
    assert np.bincount(codes[9000:]).max() < 80


def test_rare_flags_among_a_million_rows_keep_their_bins():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(10**6), np.zeros(10**6), 2.0 * rng.integers(2, size=10**6)])
    X[:20, 1], X[20, 2] = 1, 1
    assert np.diff(binned(X)[0].starts).tolist() == [256, 3, 4]
    model = NewtonBoostRegressor(preset="plain", n_estimators=1, learning_rate=1, reg_lambda=0)
    assert_array_equal(model.fit(X, X[:, 1]).predict(X[:40]).round(6), X[:40, 1])


def test_the_sample_behind_the_bins_follows_content_not_order_or_layout():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250_000, 2)).astype(np.float32).clip(0)
    bins, _, keys = binned(X)
    for other in (X[::-1].astype(float), sparse.csr_array(X[::-1])):
        other_bins, _, other_keys = binned(other)
        assert_array_equal(other_bins.edges, bins.edges)
        assert_array_equal(other_keys[::-1], keys)


@each([cls for cls in SUPERVISED if hasattr(cls(), "n_estimators")])
def test_sparse_input_is_never_densified(cls):
    X = sparse.random_array((20_000, 2000), density=0.001, format="csr", rng=0)
    y = (X[:, :100].sum(axis=1) > 0).astype(int)
    model = quick(cls, n_estimators=2, **({"max_depth": 4} if hasattr(cls(), "max_depth") else {}))
    model.fit(X[:50], y[:50]).predict(X[:50])  # Compile.
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1]  # Not even a byte per cell.


TAILS = {
    "right": lambda rng, n: rng.lognormal(0, 1.5, n),
    "left": lambda rng, n: -rng.lognormal(0, 1.5, n),
    "both": lambda rng, n: rng.standard_t(2, n),
    "mostly zero": lambda rng, n: rng.lognormal(0, 1.5, n) * (rng.random(n) < 0.2),
    "counts": lambda rng, n: np.floor(rng.lognormal(2, 2, n)),
}


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
@pytest.mark.parametrize("sentinel", [None, 1e15, -np.inf])
def test_bins_keep_nearly_all_the_variance_of_a_long_tail(tail, sentinel):
    x = tail(np.random.default_rng(0), 50_000)
    codes = binned(np.append(x, [sentinel] * 3 if sentinel else [])[:, None])[1][: x.size]
    means = np.bincount(codes, x) / np.maximum(np.bincount(codes), 1)
    assert np.var(x - means[codes]) < 0.002 * np.var(x)
