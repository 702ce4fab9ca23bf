"""Trees with vector leaves, against a search through every split."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers import histogram, layout
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.vector import VectorGrower
from tests.tree.plain import all_splits, assert_same_trees, prepare, random_table, rows_by_node

seeds = st.integers(0, 10**6)


def grow(data, params, g, h, active=None, n_threads=1, sizes=None, key=7):
    leaves, sizes = np.empty(len(g), np.uint32), np.ones(g.shape[1]) if sizes is None else sizes
    with ThreadPool(n_threads) as pool:
        derivatives = np.ascontiguousarray(np.stack([g.T, h.T], axis=2))
        return VectorGrower(*data, params, sizes, pool).grow(
            derivatives, active, key, leaves
        ), leaves


def problem(seed, n_rows, n_outputs):
    rng, shape = np.random.default_rng(seed), (n_rows, n_outputs)
    return random_table(rng, n_rows), rng.normal(size=shape), rng.uniform(0.1, 2, shape)


@pytest.mark.parametrize("n_outputs", [2, 3, 4])
@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_every_node_has_the_split_with_the_best_sum_of_gains(
    n_outputs, seed, as_sparse, limited, subsample
):
    X, g, h = problem(seed, 40, n_outputs)
    params, sizes = TreeParams(max_depth=3, l2=0.5, min_gain=0.05), 10.0 ** np.arange(n_outputs)
    params = replace(params, min_rows=3, min_hessian=2.5) if limited else params
    active = np.arange(40) % 4 >= subsample
    data = prepare(X, n_categories={}, as_sparse=as_sparse)
    tree, leaves = grow(data, params, g * sizes, h, active, sizes=sizes)

    def score(rows):
        G, H = g[rows].sum(axis=0), h[rows].sum(axis=0)
        allowed = rows.size >= params.min_rows and H.mean() >= params.min_hessian
        return (G**2 / (H + params.l2)).sum() if allowed else -np.inf

    masks = rows_by_node(tree, X)
    assert_array_equal(leaves, [np.flatnonzero(path)[-1] for path in masks.T])
    for node, mask in enumerate(masks & active):
        rows, left = np.flatnonzero(mask), tree.nodes["left"][node]
        steps = -g[rows].sum(axis=0) / (h[rows].sum(axis=0) + params.l2)
        assert_allclose(tree.values[node], steps * sizes)
        scores = [score(rows[m]) + score(rows[~m]) for m in all_splits(X[rows], {})]
        best = max(scores, default=-np.inf) - score(rows)
        if left:
            made = sum(score(np.flatnonzero(masks[left + k] & active)) for k in (0, 1))
            assert_allclose([tree.gain[node], made - score(rows)], best)
        elif masks[:node, rows[0]].sum() < params.max_depth:
            assert best <= params.min_gain


@given(seeds, st.integers(0, 2))
def test_categories_are_split_as_well_as_the_one_output_that_matters_allows(seed, output):
    X, g, h = problem(seed, 60, 3)
    g = g * (np.arange(3) == output)
    tree = grow(prepare(X[:, :1]), TreeParams(max_depth=1), g, h)[0]
    g, h = g[:, output], h[:, output]
    scores = [sum(g[k].sum() ** 2 / h[k].sum() for k in (m, ~m)) for m in all_splits(X[:, :1])]
    assert tree.gain[0] == pytest.approx(max(scores) - g.sum() ** 2 / h.sum())


def test_projections_estimate_the_sum_of_gains_and_leaves_are_exact():
    rng, x = np.random.default_rng(0), np.arange(400) % 2
    g, h = rng.normal(size=(2, 12))[x] + 0.3 * (2 * x[:, None] - 1), np.ones((400, 12))
    data = prepare(x[:, None] * 1.0, n_categories={})
    trees = [grow(data, TreeParams(l1=20, max_step=1), g, h, key=key)[0] for key in range(600)]
    gain = 100 * np.square(g[0] - g[1]).sum()
    assert np.mean([tree.gain[0] for tree in trees]) == pytest.approx(gain, rel=0.06)
    for tree in trees:
        assert_allclose(tree.values[1:], -np.sign(g[:2]) * (abs(g[:2]) - 0.1).clip(0, 1))


@pytest.mark.parametrize("is_random", [False, True], ids=["best", "random"])
@given(seeds, st.sampled_from([3, 9]), st.sampled_from([1, 3]))
def test_no_layout_or_number_of_threads_changes_the_tree(is_random, seed, n_outputs, min_rows):
    X, g, h = problem(seed, 300, n_outputs)
    X = np.hstack([X, *(problem(seed + k, 300, 1)[0] for k in range(1, 5))])
    X[:, 10:14:3] = np.sign(X[:, 10:14:3])
    params = TreeParams(None, 30, min_rows, l2=0.5, features=(20, 20, 1 + seed % 20))
    rest = replace(params, random_thresholds=is_random), g, h, np.arange(300) % 5 > 0
    tree, leaves = grow(prepare(X, as_sparse=True), *rest)
    limits = {"MIN_WORK_PER_THREAD": 1, "MIN_THREADS_IF_RANDOM": 1, "MIN_ROWS_TO_BUNDLE": 1}
    for tall, few_rows, n_threads in [(0, 0.0, 2), (10**6, 40.0, 3), (10**6, np.inf, 1)]:
        with (
            mock.patch.multiple(layout, TALL=tall, **limits),
            mock.patch.object(histogram, "_count_few_rows", return_value=few_rows),
        ):
            found = grow(prepare(X), *rest, n_threads)
        assert_same_trees(tree, found[0])
        assert_array_equal(leaves, found[1])
