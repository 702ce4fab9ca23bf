import itertools
import math

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skensemble import (
    AdaBoostStumpsRegressor,
    BaggingOOBRegressor,
    KFoldStackerRegressor,
    NaturalBoostRegressor,
    NewtonBoostRegressor,
    RandomForestOOB,
)
from skensemble._estimator.inputs import read_rows
from skensemble.inspection import shap_values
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
from tests.tree.plain import path_of, random_table


def expectation(trees, root, at, row, known):
    """Follow the row where a feature is known, and otherwise both children by their cover."""
    node = trees.nodes[at]
    if not node["left"]:
        return trees.values[at]
    if node["feature"] in known:
        single = type(trees)(trees.nodes.copy(), *list(vars(trees).values())[1:])
        single.nodes[root] = node
        single.nodes["left"][root + node["left"] + np.arange(2)] = 0
        return expectation(trees, root, path_of(single, row, root)[1], row, known)
    children = root + node["left"] + np.arange(2)
    return sum(
        trees.cover[c] / trees.cover[at] * expectation(trees, root, c, row, known) for c in children
    )


def brute_force(model, X):
    total = model._model
    trees, sources, n = total.trees, total.encoder.sources, X.shape[1]
    found = np.zeros((len(X), n, total.baseline.size))
    for row, values in zip(read_rows(model, X).matrix.unwrap(), found):
        worth = {}
        for players in itertools.product([False, True], repeat=n):
            worth[players], known = (
                np.zeros(total.baseline.size),
                np.flatnonzero(np.array(players)[sources]),
            )
            for root, first in zip(trees.starts, trees.outputs):
                value = expectation(trees, root, root, row, known)
                worth[players][first : first + value.size] += value
        for players, j in itertools.product(worth, range(n)):
            if not players[j]:
                gain = worth[(*players[:j], True, *players[j + 1 :])] - worth[players]
                values[j] += total.scale * gain / (n * math.comb(n - 1, sum(players)))
    return found


@each([cls for cls in TREE_SUMS if hasattr(cls(), "n_estimators")])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_values_are_the_brute_force_shapley_values(cls, n_classes):
    rng = np.random.default_rng(n_classes)
    X = random_table(rng, 80)
    y = target_for(cls, np.nansum(X, axis=1) + rng.normal(size=80), n_classes)
    single = {"early_stopping": False} if hasattr(cls(), "early_stopping") else {}
    model = quick(cls, n_estimators=2, categorical_features=[0], **single).fit(X, y)
    rows = np.vstack([X[:2], [[9, np.nan, np.inf, 0]]])
    assert_allclose(
        shap_values(model, rows).values.reshape(3, 4, -1), brute_force(model, rows), atol=1e-12
    )


def test_target_statistics_are_credited_to_their_column():
    X, y = many_categories(NewtonBoostRegressor)
    model = NewtonBoostRegressor(n_estimators=3, max_depth=4, random_state=0).fit(X, y)
    assert model._model.trees.nodes["feature"].max() >= X.shape[1]
    assert_allclose(
        shap_values(model, X[:3]).values, brute_force(model, X[:3])[:, :, 0], atol=1e-12
    )


@each(TREE_SUMS)
def test_values_add_up_to_the_raw_prediction_on_a_raw_frame(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    found = shap_values(model, X)
    name = "predict_parameters" if cls is NaturalBoostRegressor else "decision_function"
    raw = getattr(model, name)(X) if hasattr(model, name) else output(model, X)
    assert_allclose(found.base_values + found.values.sum(axis=1), raw, atol=1e-9)
    assert found.feature_names == list(X)


def test_it_matches_xgboosts_contributions():
    X, y = numbers(NewtonBoostRegressor, 500)
    X = X.astype(np.float32)
    same = {"n_estimators": 10, "learning_rate": 0.3, "max_depth": 5, "tree_method": "exact"}
    weight = np.random.default_rng(0).uniform(1, 2, 500)
    model = NewtonBoostRegressor(preset="plain", min_child_weight=20, **same).fit(X, y, weight)
    peer = (
        xgboost.XGBRegressor(min_child_weight=20, **same)
        .fit(X, y, sample_weight=weight)
        .get_booster()
    )
    found = shap_values(model, sparse.csr_array(X))
    expected = peer.predict(xgboost.DMatrix(X), pred_contribs=True)
    assert_allclose(np.column_stack([found.values, found.base_values]), expected, atol=1e-4)


def test_a_model_without_splits_is_all_base_value():
    found = shap_values(
        RandomForestOOB(3, bootstrap=False).fit(np.zeros((9, 2)), [1] * 9), np.eye(2)
    )
    assert (found.base_values == 1).all()
    assert not found.values.any()


def test_a_search_over_a_pipeline_is_explained_after_its_transformers():
    X, y = numbers(NewtonBoostRegressor)
    X = pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), NewtonBoostRegressor(n_estimators=5)
    )
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    found = shap_values(search, X)
    assert_allclose(found.base_values + found.values.sum(axis=1), search.predict(X))
    assert found.feature_names == list("abcd")


def test_shaps_plots_take_the_explanation():
    import shap

    X, y = raw_frame(NewtonBoostRegressor, 60)
    explanation = shap_values(NewtonBoostRegressor(n_estimators=5).fit(X, y), X).to_explanation()
    assert explanation[0, "city"].data == X["city"][0]
    shap.plots.beeswarm(explanation, show=False)
    labels = [
        t.get_text()
        for t in shap.plots.waterfall(explanation[0], show=False).figure.axes[0].get_yticklabels()
    ]
    assert any(X["city"][0] in label for label in labels)


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostStumpsRegressor(),
        BaggingOOBRegressor(Ridge(), n_estimators=2),
        KFoldStackerRegressor([("a", Ridge())]),
        Ridge(),
    ],
    ids=repr,
)
def test_what_is_no_sum_of_trees_is_refused(model):
    X, y = numbers(NewtonBoostRegressor)
    with pytest.raises(TypeError, match="sum or mean of skensemble's own trees"):
        shap_values(model.fit(X, y), X)
