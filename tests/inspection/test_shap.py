import itertools
import math
from functools import partial

import matplotlib.pyplot as plt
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
from skensemble.inspection import shap_interaction_values, shap_values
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


def worth_of_coalitions(model, X, background=None):
    """Yield, for each row, the expected sum of the trees given each set of known columns."""
    total = model._model
    trees, sources = total.trees, total.encoder.sources
    for row in read_rows(model, X).matrix.unwrap():
        worth = {}
        for players in itertools.product([False, True], repeat=X.shape[1]):
            worth[players], known = np.zeros(total.baseline.size), np.array(players)[sources]
            for root, first in zip(trees.starts, trees.outputs):
                if background is None:
                    value = expectation(trees, root, root, row, np.flatnonzero(known))
                else:
                    mixed = np.where(known, row, read_rows(model, background).matrix.unwrap())
                    value = trees.values[[path_of(trees, own, root)[-1] for own in mixed]].mean(
                        axis=0
                    )
                worth[players][first : first + value.size] += total.scale * value
        yield worth


def joined(players, *others):
    return tuple(is_in or j in others for j, is_in in enumerate(players))


def brute_force(model, X, background=None):
    n = X.shape[1]
    found = np.zeros((len(X), n, model._model.baseline.size))
    for worth, values in zip(worth_of_coalitions(model, X, background), found):
        for players, j in itertools.product(worth, range(n)):
            if not players[j]:
                gain = worth[joined(players, j)] - worth[players]
                values[j] += gain / (n * math.comb(n - 1, sum(players)))
    return found


def brute_force_pairs(model, X):
    n, whole = X.shape[1], brute_force(model, X)
    found = np.zeros((len(X), n, *whole.shape[1:]))
    for worth, values in zip(worth_of_coalitions(model, X), found):
        for players, (i, j) in itertools.product(worth, itertools.permutations(range(n), 2)):
            if not players[i] and not players[j]:
                apart = worth[joined(players, i)] + worth[joined(players, j)]
                gain = worth[joined(players, i, j)] + worth[players] - apart
                values[i, j] += gain / (2 * (n - 1) * math.comb(n - 2, sum(players)))
    found[:, range(n), range(n)] = whole - found.sum(axis=2)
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
    found = shap_values(model, rows, background=X[1:5]).values
    assert_allclose(found.reshape(3, 4, -1), brute_force(model, rows, X[1:5]), atol=1e-12)
    found = shap_interaction_values(model, rows).values
    assert_allclose(found.reshape(3, 4, 4, -1), brute_force_pairs(model, rows), atol=1e-12)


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
    found = shap_values(model, X[:9], background=X[50:60])
    assert_allclose(found.base_values[0], raw[50:60].mean(axis=0))
    assert_allclose(found.base_values + found.values.sum(axis=1), raw[:9], atol=1e-9)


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
    expected = peer.predict(xgboost.DMatrix(X), pred_interactions=True)
    assert_allclose(shap_interaction_values(model, X).values, expected[:, :4, :4], atol=1e-4)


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
    assert explanation[0, "city"].display_data == X["city"][0]
    for plot, shown in [
        *(
            (getattr(shap.plots, name), explanation)
            for name in ("bar", "beeswarm", "heatmap", "violin")
        ),
        *((shap.plots.scatter, explanation[:, name]) for name in X),
        (partial(shap.plots.scatter, color=explanation), explanation[:, "size"]),
        (partial(shap.plots.force, matplotlib=True), explanation[0]),
    ]:
        plot(shown, show=False)
        plt.close("all")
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


def test_a_list_of_dicts_is_explained_as_its_frame_is():
    X, y = raw_frame(RandomForestOOB)
    forest = RandomForestOOB(3).fit(X, y)
    found, expected = (
        shap_values(forest, rows).to_explanation() for rows in (X.to_dict("records"), X)
    )
    assert_allclose(found.values, expected.values)
    assert found.data.shape == X.shape
