"""The settings of a forest's trees, against scikit-learn's trees on the same rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skensemble import RandomForestOOB, RandomForestOOBRegressor

RNG = np.random.default_rng(0)
X, WEIGHT = RNG.normal(size=(240, 3)).astype(np.float32), RNG.uniform(0.5, 1.5, 240)
SIGNAL = X[:, 0] + np.sin(3 * X[:, 1]) + 0.5 * RNG.normal(size=240)
TARGETS = {
    "numbers": SIGNAL,
    "rates": np.exp(SIGNAL) * (SIGNAL > -1),
    "two": SIGNAL > 0,
    "three": np.digitize(SIGNAL, [-1, 1]),
    "labels": np.column_stack([SIGNAL > 0, X[:, 2] > SIGNAL]).astype(int),
}
CASES = [("numbers", "squared_error"), ("rates", "poisson")]
CASES += [(name, c) for name in ("two", "three", "labels") for c in ("gini", "log_loss")]


def both(name, **settings):
    """Return the predictions of one tree of ours on all rows, and of scikit-learn's."""
    has_classes = name not in ("numbers", "rates")
    ours = (RandomForestOOB if has_classes else RandomForestOOBRegressor)(1, max_features=None)
    ours.set_params(bootstrap=False, max_samples=1.0, random_state=0, **settings)
    peer = (DecisionTreeClassifier if has_classes else DecisionTreeRegressor)(**settings)
    models = [model.fit(X, TARGETS[name], WEIGHT) for model in (ours, peer)]
    return [getattr(model, "predict_proba", model.predict)(X) for model in models]


@pytest.mark.parametrize("amount", [0.008, 0.03])
@pytest.mark.parametrize("setting", ["min_impurity_decrease", "ccp_alpha"])
@pytest.mark.parametrize(("name", "criterion"), CASES)
def test_trees_are_limited_as_scikit_learns_are(name, criterion, setting, amount):
    ours, peer = both(name, criterion=criterion, min_samples_leaf=6, **{setting: amount})
    assert_allclose(ours, peer, atol=1e-5)
    assert np.unique(peer).size > 1


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 0.07}, {"min_samples_split": 0.3}])
def test_the_least_rows_can_be_a_share(limit):
    assert_allclose(*both("numbers", **limit), atol=1e-5)


@pytest.mark.parametrize("signs", [[1, 0, 0], [-1, 1, 0], [-1, -1, 1]])
@pytest.mark.parametrize(("name", "criterion"), CASES[:4])
def test_a_constrained_stump_is_scikit_learns(name, criterion, signs):
    assert_allclose(*both(name, criterion=criterion, max_depth=1, monotonic_cst=signs), atol=1e-5)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(("name", "criterion"), CASES[:4])
def test_predictions_are_monotonic(name, criterion, splitter):
    cls, table = RandomForestOOB if name == "two" else RandomForestOOBRegressor, X.copy()
    table[::7, 0] = table[::9, 2] = np.nan
    model = cls(
        8, criterion=criterion, splitter=splitter, monotonic_cst={0: 1, 1: -1}, random_state=0
    )
    predict = getattr(model.fit(table, TARGETS[name]), "predict_proba", model.predict)
    for column, sign in [(0, 1), (1, -1)]:
        moved = [np.where(np.arange(3) == column, x, table) for x in np.linspace(-3, 3, 25)]
        steps = sign * np.diff([predict(rows).reshape(240, -1)[:, -1] for rows in moved], axis=0)
        assert steps.min() >= -1e-12
        assert steps.max() > 0


def test_a_constrained_poisson_forest_is_as_good_as_scikit_learns():
    table = RNG.normal(size=(4000, 3))
    y = RNG.poisson(np.exp(0.5 * table[:, 0] + np.sin(table[:, 1])))
    settings = {"criterion": "poisson", "monotonic_cst": [1, 0, 0], "min_samples_leaf": 5}
    ours, peer = (
        mean_poisson_deviance(
            y[1500:],
            cls(30, random_state=0, **settings).fit(table[:1500], y[:1500]).predict(table[1500:]),
        )
        for cls in (RandomForestOOBRegressor, RandomForestRegressor)
    )
    assert ours < 1.03 * peer


@pytest.mark.parametrize("name", ["two", "three"])
def test_balanced_subsample_gives_the_classes_equal_shares_in_each_tree(name):
    forest = RandomForestOOB(5, class_weight="balanced_subsample").fit(X, TARGETS[name], WEIGHT)
    trees = forest._model.trees
    assert_allclose(trees.values[trees.starts[:-1]], 1 / len(forest.classes_), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (RandomForestOOBRegressor(criterion="poisson"), SIGNAL, "no value below 0"),
        (RandomForestOOBRegressor(criterion="poisson"), 0 * SIGNAL, "some above"),
        (RandomForestOOBRegressor(criterion="poisson"), abs(X), "one target"),
        (RandomForestOOBRegressor(criterion="absolute_error"), X, "one target"),
        (RandomForestOOBRegressor(monotonic_cst=[1, 0, 0]), X, "one score per row"),
        (RandomForestOOB(monotonic_cst=[1, 0, 0]), TARGETS["three"], "one score per row"),
    ],
)
def test_targets_that_a_setting_cannot_serve_are_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["numbers", "two", "three", "labels"])
def test_without_bins_a_tree_is_scikit_learns_on_new_rows(name, layout):
    rng = np.random.default_rng(1)
    table = (rng.normal(size=(12_000, 3)) * (rng.random((12_000, 3)) < 0.8)).astype(np.float32)
    if layout is np.asarray:
        table[::11, 1] = np.nan
    noisy = table[:, 0] + np.nan_to_num(np.sin(3 * table[:, 1]), nan=1) + rng.normal(size=12_000)
    y = {"numbers": noisy, "two": noisy > 0, "three": np.digitize(noisy, [-1, 1])}.get(name)
    y = np.column_stack([noisy > 0, table[:, 2] > noisy]).astype(int) if y is None else y
    classes = RandomForestOOB, DecisionTreeClassifier
    ours, peer = (RandomForestOOBRegressor, DecisionTreeRegressor) if y is noisy else classes
    settings = {"max_depth": 4, "min_samples_leaf": 50, "max_features": None}
    train, test, weight = layout(table[:9000]), layout(table[9000:]), rng.uniform(0.5, 1.5, 9000)
    binned, exact, peer = (
        np.array(getattr(m.fit(train, y[:9000], weight), "predict_proba", m.predict)(test))
        for m in (
            ours(1, bootstrap=False, **settings),
            ours(1, bootstrap=False, max_bins=None, **settings),
            peer(**settings),
        )
    )
    assert_allclose(exact, peer, atol=1e-6)
    assert not np.allclose(binned, peer, atol=1e-6)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_without_bins_a_tree_tells_every_row_apart(splitter):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.normal(size=5000), "kind": rng.choice(["a", "b", None], 5000)})
    y = rng.normal(size=5000)
    tree = RandomForestOOBRegressor(1, bootstrap=False, max_bins=None, splitter=splitter)
    assert_allclose(tree.fit(table, y).predict(table), y)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 1, "monotonic_cst": [-1, 1, 0]},
        {"max_depth": 3, "min_samples_leaf": 6},
        {"max_leaf_nodes": 5, "min_samples_leaf": 6},
        {"min_impurity_decrease": 0.02},
        {"ccp_alpha": 0.02, "min_samples_leaf": 6},
    ],
    ids=str,
)
def test_absolute_error_gives_scikit_learns_tree(settings):
    assert_allclose(*both("numbers", criterion="absolute_error", **settings), atol=1e-5)


@pytest.mark.parametrize("max_bins", [255, None])
@pytest.mark.parametrize("seed", range(8))
def test_a_stump_has_the_least_absolute_error_of_any_split(seed, max_bins):
    rng = np.random.default_rng(seed)
    x = rng.integers(3 + 9 * seed, size=90).astype(float)
    y, x[::7] = rng.standard_cauchy(90).round(seed % 3) + x / 9, np.nan
    stump = RandomForestOOBRegressor(1, criterion="absolute_error", max_depth=1, bootstrap=False)
    stump.set_params(max_bins=max_bins).fit(x[:, None], y, groups=range(90))
    lefts = [(x <= t) | (np.isnan(x) & gap) for t in np.unique(x)[:-1] for gap in (False, True)]
    medians = [np.where(f, np.median(y[f]), np.median(y[~f])) for f in lefts if not f.all()]
    found = stump.predict(x[:, None])
    assert_allclose(abs(y - found).sum(), min(abs(y - own).sum() for own in medians))
    assert_allclose(found, [np.median(y[found == value]) for value in found])
