from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import entr

from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.forest import ForestGrower, ForestTreeParams
from tests.tree.plain import all_splits, prepare, random_table, rows_by_node


def grow(data, n_classes, params, draws, key=0):
    grower = ForestGrower(*data, n_classes, params)
    return grower.grow(draws.astype(np.uint32), key, ThreadPool(1).signals)[0]


@pytest.mark.parametrize(
    ("n_classes", "use_entropy"), [(0, False), (2, False), (2, True), (4, False), (4, True)]
)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 3]))
def test_every_node_has_the_best_split_and_value(n_classes, use_entropy, seed, as_sparse, min_rows):
    rng = np.random.default_rng(seed)
    X, importance, draws = random_table(rng, 30), rng.uniform(0.5, 2, 30), rng.poisson(1.2, 30)
    y = rng.integers(n_classes, size=30, dtype=np.int32) if n_classes else rng.normal(size=30)
    # Sets of levels are searched exhaustively only for two classes or numbers, without limits.
    n_categories = {0: 5} if n_classes <= 2 and min_rows == 1 else {}
    params = ForestTreeParams(4, min_rows=min_rows, entropy=use_entropy)
    tree = grow(prepare(X, y, importance, n_categories, as_sparse), n_classes, params, draws)
    weight, targets = importance * draws, np.eye(n_classes)[y] if n_classes else y[:, None]

    def impurity(rows):
        if rows.size < min_rows:
            return np.inf
        mean = np.average(targets[rows], 0, weight[rows])
        if use_entropy:
            return weight[rows].sum() * entr(mean).sum() / np.log(2)
        return weight[rows] @ ((targets[rows] - mean) ** 2).sum(axis=1)

    masks = rows_by_node(tree, X) & (draws > 0)
    for node, mask in enumerate(masks):
        rows, left = np.flatnonzero(mask), tree.nodes["left"][node]
        assert_allclose(tree.values[node], np.average(targets[rows], 0, weight[rows]), atol=1e-9)
        costs = [impurity(rows[m]) + impurity(rows[~m]) for m in all_splits(X[rows], n_categories)]
        best = min(costs, default=np.inf)
        if left:
            made = sum(impurity(np.flatnonzero(masks[left + k])) for k in (0, 1))
            assert_allclose([made, impurity(rows) - tree.gain[node]], best, atol=1e-8)
        else:
            assert best == np.inf or np.ptp(y[rows]) == 0


@pytest.mark.parametrize(("n_classes", "use_entropy"), [(0, False), (2, False), (2, True)])
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 3]), st.sampled_from([2, 3, 11]))
def test_several_targets_get_the_best_split_for_their_sum(
    n_classes, use_entropy, seed, as_sparse, min_rows, n_targets
):
    rng = np.random.default_rng(seed)
    X, importance, draws = random_table(rng, 50), rng.uniform(0.5, 2, 50), rng.poisson(1.2, 50)
    y = rng.normal(size=(50, n_targets)) * 10.0 ** rng.integers(-6, 6, n_targets)
    y = (y > 0).astype(np.int32) if n_classes else y
    dataset, binned = prepare(X, y, importance, {}, as_sparse)
    dataset = replace(dataset, classes=np.arange(2) if n_classes else None)
    params = ForestTreeParams(4, min_rows=min_rows, entropy=use_entropy)
    tree, weight = grow((dataset, binned), n_classes, params, draws), importance * draws
    sizes = 1 if n_classes else np.sqrt(np.cov(y.T, aweights=importance, ddof=0).diagonal())

    def impurity(rows):
        if rows.size < min_rows:
            return np.inf
        mean = np.average(y[rows], 0, weight[rows]).clip(*(0, 1) if n_classes else (None, np.inf))
        if use_entropy:
            return weight[rows].sum() * (entr(mean) + entr(1 - mean)).sum() / np.log(2)
        return weight[rows] @ np.square((y[rows] - mean) / sizes).sum(axis=1)

    masks = rows_by_node(tree, X) & (draws > 0)
    for node, mask in enumerate(masks):
        rows, left = np.flatnonzero(mask), tree.nodes["left"][node]
        mean = np.average(y[rows], 0, weight[rows])
        assert_allclose(tree.values[node] / sizes, mean / sizes, atol=1e-9)
        costs = [impurity(rows[m]) + impurity(rows[~m]) for m in all_splits(X[rows], {})]
        best = min(costs, default=np.inf)
        if left:
            made = sum(impurity(np.flatnonzero(masks[left + k])) for k in (0, 1))
            assert_allclose([made, impurity(rows) - tree.gain[node]], best, atol=1e-8)
        else:
            assert best == np.inf or not np.ptp(y[rows], axis=0).any()


@given(st.integers(0, 10**6))
def test_random_cuts_and_one_feature_still_separate_all_rows(seed):
    rng = np.random.default_rng(seed)
    X = np.unique(np.nan_to_num(random_table(rng, 40), nan=99), axis=0)
    X[X == 99] = np.nan
    y = rng.normal(size=len(X))
    tree = grow(
        prepare(X, y), 0, ForestTreeParams(1, random_thresholds=True), np.ones(len(X)), seed
    )
    leaves = [np.flatnonzero(path)[-1] for path in rows_by_node(tree, X).T]
    assert tree.values[leaves, 0].tolist() == y.tolist()


def test_limits_on_the_shape():
    rng = np.random.default_rng(0)
    X, ones = random_table(rng, 600), np.ones(600)
    data = prepare(X, rng.normal(size=600))
    assert grow(data, 0, ForestTreeParams(4, max_leaves=9), ones).nodes.size == 17
    assert (
        rows_by_node(grow(data, 0, ForestTreeParams(4, max_depth=3), ones), X).sum(axis=0).max()
        == 4
    )
    assert grow(data, 0, ForestTreeParams(4, min_share=0.05), ones).cover.min() == 30
    tree = grow(data, 0, ForestTreeParams(4, min_rows_to_split=20), ones)
    assert 20 <= tree.cover[tree.nodes["left"] > 0].min() < 25
