"""Minimal-variance sampling, against its formula and in whole fits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import brentq
from sklearn.datasets import make_friedman1

from skensemble import NewtonBoost, NewtonBoostRanker, NewtonBoostRegressor
from skensemble._boosting import presets, sampling
from skensemble._boosting.sampling import draw_by_gradient
from skensemble._runtime.threads import ThreadPool

BY_GRADIENT = {"sampling_method": "gradient_based", "random_state": 0}


def draw(derivatives, share, key=0, n_threads=1):
    weighted, drawn = derivatives.copy(), np.empty(derivatives.shape[:2], bool)
    with ThreadPool(n_threads) as pool:
        draw_by_gradient(weighted, share, key, drawn, pool)
    return weighted, drawn


def derivatives_of(seed, n_rows, n_outputs=2):
    rng, shape = np.random.default_rng(seed), (n_outputs, n_rows)
    return np.stack([rng.standard_t(2, shape), rng.uniform(0.1, 1, shape)], axis=2)


@given(st.integers(0, 10**6), st.floats(0.15, 0.9), st.sampled_from([1e-9, 1, 1e9]))
def test_a_drawn_row_is_divided_by_the_papers_probability(seed, share, unit):
    derivatives = derivatives_of(seed, 500) * [unit, 1]
    for (g, h), weighted, drawn in zip(derivatives.swapaxes(1, 2), *draw(derivatives, share, seed)):
        size = np.hypot(g / abs(g).mean(), np.sqrt(0.1) * h / h.mean())
        threshold = brentq(lambda mu, r=size: np.minimum(r / mu, 1).mean() - share, 1e-6, 1e6)
        expected = np.column_stack([g, h]) / np.minimum(size / threshold, 1)[:, None]
        assert_allclose(weighted, expected * drawn[:, None], rtol=0.03)


def test_sums_are_unbiased_and_vary_less_than_under_uniform_draws():
    derivatives = derivatives_of(0, 1000, 1)
    samples = [draw(derivatives, 0.2, key) for key in range(1000)]
    sums = np.array([weighted[0].sum(axis=0) for weighted, _ in samples])
    assert (abs(sums.mean(axis=0) - derivatives[0].sum(axis=0)) < 4 * sums.std(axis=0) / 31).all()
    assert np.mean([drawn for _, drawn in samples]) == pytest.approx(0.2, abs=0.005)
    assert sums[:, 0].var() < 0.5 * (1 / 0.2 - 1) * np.square(derivatives[0, :, 0]).sum()


def test_the_draw_does_not_depend_on_how_rows_are_divided(monkeypatch):
    derivatives = derivatives_of(0, 30_000)
    expected = draw(derivatives, 0.1)
    monkeypatch.setattr(sampling, "_CELLS_PER_TASK", 1234)
    for found, own in zip(draw(derivatives, 0.1, n_threads=3), expected):
        assert_array_equal(found, own)
    assert expected[1].mean() == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize(("n_rows", "scale"), [(30, 1), (500, 0)], ids=["tiny", "no gradient"])
def test_all_rows_are_drawn_where_there_is_no_choosing(n_rows, scale):
    derivatives = derivatives_of(0, n_rows) * [scale, 1]
    weighted, drawn = draw(derivatives, 0.01)
    assert drawn.all()
    assert_array_equal(weighted, derivatives)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [{"max_depth": 5}, {"max_depth": 10}, {"tree_method": "exact"}])
def test_rows_that_are_left_out_still_get_their_leaves(container, shape):
    X, y = make_friedman1(2000, random_state=0)
    X[:, 3], X[::7, 0] = np.floor(X[:, 3] * 20), np.nan
    settings = {"preset": "plain", "n_estimators": 10, "categorical_features": [3]}
    model = NewtonBoostRegressor(**settings, **shape, **BY_GRADIENT).fit(container(X), y)
    error = np.mean(np.square(model.predict(X) - y)) / 2
    assert model.train_score_[-1] == pytest.approx(-error)


def test_a_tenth_of_the_rows_learns_a_rare_class_nearly_as_well_as_all():
    X, y = make_friedman1(40_000, noise=1, random_state=0)
    y = y > np.quantile(y, 0.98)

    def loss(**settings):
        model = NewtonBoost(preset="plain", max_depth=4, **settings).fit(X[::2], y[::2])
        return -np.log(model.predict_proba(X[1::2])[np.arange(20_000), 1 * y[1::2]]).mean()

    sampled = loss(subsample=0.1, **BY_GRADIENT)
    assert sampled < 1.03 * loss()
    assert sampled < 0.95 * loss(subsample=0.1, random_state=0)


def test_a_quantiles_leaves_are_not_biased_by_the_draw():
    X, y = make_friedman1(4000, noise=3, random_state=0)
    settings = {"preset": "plain", "loss": "quantile", "quantile": 0.9, "max_depth": 2}
    model = NewtonBoostRegressor(**settings, **BY_GRADIENT).fit(X, y)
    assert np.mean(y <= model.predict(X)) == pytest.approx(0.9, abs=0.01)


def test_the_ranker_learns_from_a_sample():
    X, y = make_friedman1(3000, random_state=0)
    model = NewtonBoostRanker(n_estimators=50, **BY_GRADIENT)
    assert model.fit(X, y // 8, qid=np.arange(3000) // 30).train_score_[-1] > 0.9


@pytest.mark.parametrize(
    ("given", "n_rows", "expected"),
    [
        ({}, 399, ("uniform", 1.0)),
        ({}, 800, ("gradient_based", 0.25)),
        ({"subsample": 0.7}, 800, ("uniform", 0.7)),
        ({"sampling_method": "uniform"}, 800, ("uniform", 1.0)),
        ({"sampling_method": "gradient_based"}, 399, ("gradient_based", 0.25)),
        ({"preset": "plain"}, 800, ("uniform", 1.0)),
    ],
)
def test_the_preset_samples_only_large_tables_and_defers_to_the_user(
    monkeypatch, given, n_rows, expected
):
    monkeypatch.setattr(presets, "SAMPLED_ROWS", 200)
    model = NewtonBoostRegressor(n_estimators=2, early_stopping=False, **given)
    (settings,) = model.fit(*make_friedman1(n_rows, random_state=0)).settings_
    assert (settings["sampling_method"], settings["subsample"]) == expected
