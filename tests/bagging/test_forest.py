import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skensemble import GridSearchOOB, RandomForestOOB, RandomForestOOBRegressor
from tests.common import numbers, raw_frame


@pytest.mark.parametrize(
    ("ours", "theirs", "load"),
    [
        (RandomForestOOB(), RandomForestClassifier(), load_digits),
        (
            RandomForestOOB(criterion="entropy"),
            RandomForestClassifier(criterion="entropy"),
            load_digits,
        ),
        (RandomForestOOB(splitter="random"), ExtraTreesClassifier(bootstrap=True), load_digits),
        (RandomForestOOBRegressor(), RandomForestRegressor(), load_diabetes),
    ],
)
def test_it_learns_what_scikit_learns_forest_does(ours, theirs, load):
    X, y = load(return_X_y=True)
    ours.set_params(random_state=0).fit(X, y)
    theirs.set_params(random_state=0, oob_score=True).fit(X, y)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.025)
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.95
    n_nodes = sum(tree.tree_.node_count for tree in theirs.estimators_)
    assert ours._model.trees.nodes.size == pytest.approx(n_nodes, rel=0.05)


@pytest.mark.parametrize("max_depth", [2, None])
def test_nearest_rows_are_those_of_the_full_proximity_matrix(max_depth):
    X, y = raw_frame(RandomForestOOB, 120)
    forest = RandomForestOOB(4, max_depth=max_depth, random_state=0).fit(X, y)
    leaves = forest.apply(X)
    assert leaves.shape == (120, 4)
    proximity = (leaves[:, None] == leaves).mean(axis=2)
    for found, matrix in [
        (forest.nearest_rows(X[:30], X[10:], 20), proximity[:30, 10:]),
        (forest.nearest_rows(X, n_neighbors=20), proximity - 2 * np.eye(120)),
    ]:
        expected = np.argsort(-matrix, axis=1, kind="stable")[:, :20]
        assert_array_equal(found[1], expected)
        assert_allclose(found[0], np.take_along_axis(matrix, expected, axis=1))
    with pytest.raises(ValueError, match="n_neighbors must be from 1 to 119"):
        forest.nearest_rows(X, n_neighbors=120)


def test_too_many_features_or_rows_are_refused():
    X, y = numbers(RandomForestOOB)
    with pytest.raises(ValueError, match="max_features=5, but there are only 4"):
        RandomForestOOB(max_features=5).fit(X, y)
    with pytest.raises(ValueError, match="max_samples=301, but there are only 300"):
        RandomForestOOB(max_samples=301, bootstrap=False).fit(X, y)


def test_the_search_reports_as_grid_search_does():
    X, y = numbers(RandomForestOOBRegressor)
    pipeline = make_pipeline(StandardScaler(), RandomForestOOBRegressor(20, random_state=0))
    depth, leaf = (
        "randomforestoobregressor__max_depth",
        "randomforestoobregressor__min_samples_leaf",
    )
    grid, scoring = [{depth: [1, 8]}, {leaf: [100]}], "neg_mean_absolute_error"
    search = GridSearchOOB(pipeline, grid, scoring=scoring).fit(X, y)
    peer = GridSearchCV(pipeline, grid, scoring=scoring, cv=[(np.arange(200), np.arange(200, 300))])
    peer.fit(X, y)
    assert set(pd.DataFrame(search.cv_results_)) == set(peer.cv_results_)
    assert_array_equal(search.cv_results_["rank_test_score"], peer.cv_results_["rank_test_score"])
    assert (search.best_params_, search.best_index_) == (peer.best_params_, peer.best_index_)
    assert search.best_score_ == pytest.approx(
        -abs(search.best_estimator_[-1].oob_prediction_ - y).mean()
    )
    assert search.score(X, y) == peer.score(X, y)
    assert not hasattr(search, "predict_proba")
    with pytest.raises(ValueError, match="out-of-bag models"):
        GridSearchOOB(Ridge()).fit(X, y)
