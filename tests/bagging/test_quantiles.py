import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss

from skensemble import RandomForestOOBRegressor
from skensemble._estimator.inputs import read_rows
from skensemble._runtime.threads import ThreadPool

X = np.random.default_rng(0).normal(size=(8000, 4))


def target(kind):
    rng = np.random.default_rng(1)
    return {
        "spending": (rng.random(8000) < 0.75) * rng.lognormal(4 + 0.5 * X[:, 0], 1.5),
        "either skew": np.sign(X[:, 0]) * rng.exponential(size=8000),
        "counts": rng.poisson(np.exp(X[:, 0] / 2)),
        "little noise": X[:, 0] + X[:, 1] + 0.05 * rng.normal(size=8000),
    }[kind]


@pytest.mark.parametrize("weighted", [False, True])
def test_distributions_are_meinshausens_weighted_targets(weighted):
    rng = np.random.default_rng(0)
    rows, y = X[:300], X[:300, 0] + rng.normal(size=300)
    weight = rng.integers(1, 4, 300) if weighted else np.ones(300)
    settings = {"bootstrap": False, "max_samples": 1.0, "max_features": 2, "min_samples_leaf": 5}
    model = RandomForestOOBRegressor(40, random_state=0, **settings).fit(rows, y, weight)
    shared = (model.apply(rows)[:, None] == model.apply(rows)[None]) * weight[:, None]
    shares = (shared / shared.sum(axis=1, keepdims=True)).mean(axis=2)

    dataset, used = replace(read_rows(model, rows), y=y), np.ones((40, 300), bool)
    found = model._quantiles.node_targets.distributions(
        model._model.trees, dataset, used, 1, np.array([0.9, 0.3]), ThreadPool(1)
    )
    assert abs(found[1][:, 1] - (shares * (y <= y[:, None])).sum(axis=1)).mean() < 0.015
    for level, quantiles in zip([0.9, 0.3], found[0].T):
        assert ((shares * (y < quantiles[:, None])).sum(axis=1) < level + 0.06).all()
        assert ((shares * (y <= quantiles[:, None])).sum(axis=1) > level - 0.06).all()


@pytest.mark.parametrize("kind", ["spending", "either skew", "counts", "little noise"])
def test_quantiles_beat_a_constant_and_intervals_cover(kind):
    y, levels = target(kind), [0.1, 0.5, 0.9]
    model = RandomForestOOBRegressor(random_state=0).fit(X[:4000], y[:4000])
    y, found = y[4000:], model.predict_quantiles(X[4000:], levels)
    assert (np.diff(found) >= 0).all()
    for level, quantiles in zip(levels, found.T):
        constant = np.full(4000, np.quantile(y, level))
        loss, baseline = (mean_pinball_loss(y, q, alpha=level) for q in (quantiles, constant))
        assert loss < 1.02 * baseline
        assert (y < quantiles).mean() - 0.03 < level < (y <= quantiles).mean() + 0.03
    for coverage, slack in [(0.9, 0.025), (0.99, 0.01)]:
        low, high = model.predict_interval(X[4000:], coverage).T
        assert ((low <= y) & (y <= high)).mean() == pytest.approx(coverage, abs=slack)


def test_the_shape_follows_the_row():
    model = RandomForestOOBRegressor(random_state=0).fit(X, target("either skew"))
    quantiles = model.predict_quantiles([[2, 0, 0, 0], [-2, 0, 0, 0]], [0.1, 0.5, 0.9])
    exact = -np.log1p(-np.array([0.1, 0.5, 0.9]))
    assert_allclose(quantiles, [exact, -exact[::-1]], rtol=0.2, atol=0.05)


def test_neither_warm_starts_nor_saving_nor_later_changes_to_X_change_a_bit():
    rows, y = X[:500].copy(), target("spending")[:500]
    whole = RandomForestOOBRegressor(20, random_state=0).fit(rows, y)
    model = pickle.loads(pickle.dumps(clone(whole).set_params(n_estimators=9).fit(rows, y)))
    model.set_params(warm_start=True, n_estimators=20, n_jobs=2).fit(rows, y)
    rows[:] = 0
    assert whole._quantiles.forest.value
    assert_array_equal(model.predict_interval(X[:99]), whole.predict_interval(X[:99]))


@pytest.mark.parametrize(("array", "value"), [("codes", 2000), ("starts", 10**9), ("starts", -1)])
def test_unsound_node_targets_are_refused_on_loading(array, value):
    model = RandomForestOOBRegressor(5).fit(X[:100], X[:100, 0])
    model.predict_interval(X[:1])
    getattr(model._quantiles.node_targets, array)[1] = value
    with pytest.raises(ValueError, match="model is damaged"):
        pickle.loads(pickle.dumps(model))
