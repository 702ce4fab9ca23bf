import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skensemble import GradientBoostingTreeRegressor, NewtonBoost, NewtonBoostRegressor
from tests.common import each, numbers, output, raw_frame
from tests.tree.plain import random_table

METHODS = {
    "hist": {},
    "exact": {"tree_method": "exact"},
    "global": {"tree_method": "approx"},
    "fine global": {"tree_method": "approx", "sketch_eps": 0.002},
    "local": {"tree_method": "approx", "sketch": "local", "sketch_eps": 0.1},
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def plain(cls, **params):
    return cls(
        **{"preset": "plain", "n_estimators": 15, "learning_rate": 0.3, "random_state": 0} | params
    )


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "penalties", [{}, {"reg_alpha": 0.7, "gamma": 0.8, "reg_lambda": 3, "min_child_weight": 4}]
)
def test_it_matches_xgboost(tree_method, n_classes, penalties):
    cls, peer = NewtonBoost, xgboost.XGBClassifier
    if not n_classes:
        cls, peer = NewtonBoostRegressor, xgboost.XGBRegressor
    X, y = numbers(cls, 600, n_classes, noise=1)
    rng = np.random.default_rng(1)
    X = (X.round(1) if tree_method == "hist" else X).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    weight = rng.uniform(1, 2, 600).astype(np.float32)
    same = {"n_estimators": 10, "learning_rate": 0.3, "max_depth": 4, "tree_method": tree_method}
    ours = plain(cls, **same, **penalties).fit(X, y, sample_weight=weight)
    theirs = peer(**same, **penalties).fit(X, y, sample_weight=weight)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-4)


def test_growth_by_best_leaf_matches_lightgbm():
    X, y = numbers(NewtonBoostRegressor, 2000, noise=1)
    X = X.round(1)
    ours = plain(NewtonBoostRegressor, max_leaf_nodes=20, min_samples_leaf=10).fit(X, y)
    settings = {"num_leaves": 20, "min_child_samples": 10, "min_data_in_bin": 1, "verbose": -1}
    theirs = lightgbm.LGBMRegressor(n_estimators=15, learning_rate=0.3, reg_lambda=1, **settings)
    assert_allclose(ours.predict(X), theirs.fit(X, y).predict(X), atol=1e-4)


def test_exact_prunes_after_growing_and_hist_stops_at_once():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 20), np.array([0, 1, 1, 0.1] * 20)
    assert plain(NewtonBoostRegressor, gamma=1, tree_method="exact").fit(X, y).score(X, y) > 0.8
    assert plain(NewtonBoostRegressor, gamma=1).fit(X, y).score(X, y) == pytest.approx(0)


@each_method
def test_every_method_takes_raw_frames_and_sparse_matrices(method):
    X, y = raw_frame(NewtonBoost, 1000)
    model = plain(NewtonBoost, subsample=0.8, **method).fit(X, y)
    assert model.score(*raw_frame(NewtonBoost, seed=1)) > 0.85
    X, y = numbers(NewtonBoost, 500)
    X[abs(X) < 0.7], X[::9, 0] = 0, np.nan
    dense, compact = (
        plain(NewtonBoost, **method).fit(table, y) for table in (X, sparse.csr_array(X))
    )
    assert_array_equal(compact.predict_proba(X), dense.predict_proba(X))


@each_method
def test_every_method_is_the_same_on_any_threads(method):
    X, y = numbers(NewtonBoost, 40_000)
    one, two = (plain(NewtonBoost, n_estimators=2, n_jobs=n, **method).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@each_method
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_predictions_obey_monotonic_constraints(method, loss, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(random_table(rng, 200), columns=list("abcd"))
    constraints = {"monotonic_cst": {"b": 1, "d": -1}, "categorical_features": ["a"]}
    model = plain(NewtonBoostRegressor, loss=loss, **constraints, **method)
    model.fit(X, rng.gamma(2, size=200) + X["b"].fillna(0).clip(0))
    for name, sign in constraints["monotonic_cst"].items():
        curves = np.array([model.predict(X.assign(**{name: v})) for v in np.linspace(-3, 3, 13)])
        assert (sign * np.diff(curves, axis=0) >= -1e-12).all()
    assert model.feature_importances_[1] > 0


def branches(model):
    """Yield the set of features on each path from a root to a leaf."""
    trees = model._model.trees
    todo = [(root, root, frozenset()) for root in trees.starts[:-1]]
    while todo:
        root, at, used = todo.pop()
        if left := trees.nodes["left"][at]:
            todo += [(root, root + left + k, used | {trees.nodes["feature"][at]}) for k in (0, 1)]
        else:
            yield used


@each_method
@pytest.mark.parametrize(
    ("constraint", "allowed"),
    [
        ([["a", "b"], ["b", 2]], [{0, 1}, {1, 2}, {3}]),
        ("no_interactions", [{k} for k in range(4)]),
        ("pairwise", [{j, k} for j in range(4) for k in range(j)]),
    ],
)
def test_branches_obey_interaction_constraints(method, constraint, allowed):
    X, y = numbers(NewtonBoostRegressor, noise=3)
    model = plain(NewtonBoostRegressor, interaction_cst=constraint, n_estimators=40, **method)
    found = set(branches(model.fit(pd.DataFrame(X, columns=list("abcd")), y)))
    assert all(any(used <= group for group in allowed) for used in found)
    assert max(map(len, found)) == max(map(len, allowed))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, "'town', which is not a column"),
        ({"monotonic_cst": {"city": 1}}, "'city' is categorical"),
        ({"monotonic_cst": {"size": 2}}, "only -1, 0 and 1"),
        ({"monotonic_cst": [1]}, "1 entries, but X has 6"),
        ({"interaction_cst": ["size"]}, "list of lists"),
    ],
)
def test_bad_constraints_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        NewtonBoost(**params).fit(*raw_frame(NewtonBoost))


def test_what_needs_one_score_per_row_is_refused_for_many_classes():
    X, y = numbers(NewtonBoost, n_classes=3)
    with pytest.raises(ValueError, match="monotonic_cst needs one score"):
        NewtonBoost(monotonic_cst={0: 1}).fit(X, y)
    with pytest.raises(ValueError, match="offset needs one score"):
        NewtonBoost().fit(X, y, offset=X[:, 0])


@pytest.mark.parametrize(
    ("name", "per_tree", "per_level"),
    [("colsample_bytree", 2, 2), ("colsample_bylevel", 8, 2), ("colsample_bynode", 8, 4)],
)
def test_columns_are_drawn_per_tree_level_or_node(name, per_tree, per_level):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    model = plain(NewtonBoostRegressor, n_estimators=40, **{name: 0.25}).fit(X, X.sum(axis=1))
    found = []
    for tree in (stage.trees for stage in model._model.stages()):
        depth = np.zeros(tree.nodes.size, int)
        splits = np.flatnonzero(tree.nodes["left"])
        for node in splits:
            depth[tree.nodes["left"][node] + np.arange(2)] = depth[node] + 1
        features = tree.nodes["feature"][splits]
        found.append([len(set(features)), len(set(features[depth[splits] == 2]))])
    assert np.max(found, axis=0).tolist() == [per_tree, per_level]
    assert model.feature_importances_.min() > 0.05


@each([NewtonBoostRegressor, GradientBoostingTreeRegressor])
def test_an_offset_is_an_exposure(cls):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=4000)
    exposure = rng.uniform(0.1, 1, 4000) * (1 + 9 * kind)
    y = rng.poisson(exposure * np.array([3, 0.5])[kind])
    X, offset = kind[:, None], np.log(exposure)
    model = cls(loss="poisson", early_stopping=False, random_state=0).fit(X, y, offset=offset)
    rates = np.bincount(kind, y) / np.bincount(kind, exposure)
    assert_allclose(model.predict([[0], [1]]), rates, rtol=0.01)
    assert_allclose(model.predict(X, offset=offset), model.predict(X) * exposure)
    assert model.score(X, y, offset=offset) > model.score(X, y)
    with pytest.raises(ValueError, match="offset and offset_val go together"):
        model.fit(X, y, offset=offset, X_val=X, y_val=y)


@pytest.mark.parametrize(("limit", "step"), [(None, 1), (0.5, 0.5), (0, 9)])
def test_a_max_delta_step_of_zero_is_no_limit(limit, step):
    X, y = [[0]] * 90 + [[1]] * 10, [0] * 90 + [10] * 10
    settings = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "preset": "plain"}
    model = NewtonBoostRegressor(loss="poisson", max_delta_step=limit, **settings).fit(X, y)
    assert model._model.trees.values.max() == pytest.approx(step)
