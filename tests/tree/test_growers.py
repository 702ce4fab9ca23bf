"""The growers of gradient trees, against a search through every split."""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skensemble._runtime.jit import kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers import approx, histogram, layout
from skensemble._tree.growers.approx import Sketcher, global_grower, local_grower
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.histogram import cuts
from skensemble._tree.histogram.cells import CELL, WIDE_CELL
from skensemble._tree.histogram.drawn_columns import DenseRows
from tests.tree.plain import all_splits, assert_same_trees, prepare, random_table, rows_by_node

GROWERS = {
    "hist": HistogramGrower,
    "exact": ExactGrower,
    "fine global": lambda s, b, params, pool: global_grower(s, b, params, 1e-6, pool),
    "fine local": lambda s, b, params, pool: local_grower(s, b, params, 1e-6, pool),
}
seeds = st.integers(0, 10**6)
sum_up_to = kernel(cuts.sum_up_to)


def grow(make, data, params, g, h, active=None, n_threads=1):
    leaves = np.empty(len(g), np.uint32)
    with ThreadPool(n_threads) as pool:
        return make(*data, params, pool).grow(np.column_stack([g, h]), active, 7, leaves), leaves


def problem(seed, n_rows):
    rng = np.random.default_rng(seed)
    return random_table(rng, n_rows), rng.normal(size=n_rows), rng.uniform(0.1, 2, n_rows)


@pytest.mark.parametrize("method", GROWERS)
@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_every_node_has_the_best_split_and_value(method, seed, as_sparse, limited, subsample):
    X, g, h = problem(seed, 40)
    # Sets of levels are searched in one order, which is exhaustive only without limits.
    n_categories = {} if limited else {0: 5}
    params = TreeParams(max_depth=3, l2=0.5, min_gain=0.05)
    if limited:
        params = replace(params, l1=0.3, min_rows=3, min_hessian=2.5)
    active = np.arange(40) % 4 >= subsample
    data = prepare(X, n_categories=n_categories, as_sparse=as_sparse)
    tree, leaves = grow(GROWERS[method], data, params, g, h, active)

    def shrunk(rows):
        return np.sign(g[rows].sum()) * max(abs(g[rows].sum()) - params.l1, 0)

    def score(rows):
        allowed = rows.size >= params.min_rows and h[rows].sum() >= params.min_hessian
        return shrunk(rows) ** 2 / (h[rows].sum() + params.l2) if allowed else -np.inf

    masks = rows_by_node(tree, X)
    assert_array_equal(leaves, [np.flatnonzero(path)[-1] for path in masks.T])
    for node, mask in enumerate(masks & active):
        rows, left = np.flatnonzero(mask), tree.nodes["left"][node]
        assert tree.values[node, 0] == pytest.approx(-shrunk(rows) / (h[rows].sum() + params.l2))
        scores = [score(rows[m]) + score(rows[~m]) for m in all_splits(X[rows], n_categories)]
        best = max(scores, default=-np.inf) - score(rows)
        if left:
            made = sum(score(np.flatnonzero(masks[left + k] & active)) for k in (0, 1))
            assert_allclose([tree.gain[node], made - score(rows)], best)
            assert best > params.min_gain
        elif masks[:node, rows[0]].sum() < params.max_depth:
            assert best <= params.min_gain


@pytest.mark.parametrize(
    "limits",
    [{"TALL": 0}, {"TALL": 10**6}, {"TALL": 0, "MAX_COPIED_CELLS": 0}],
    ids=["by rows", "by columns", "one copy"],
)
@given(seeds, st.booleans())
def test_one_two_and_three_threads_give_the_same_tree(limits, seed, as_sparse):
    X, g, h = problem(seed, 300)
    X = np.hstack([X, problem(seed + 1, 300)[0]])
    data, params = prepare(X, as_sparse=as_sparse), TreeParams(max_leaves=20, features=(7, 5, 3))
    arguments = HistogramGrower, data, params, g, h, np.arange(300) % 5 > 0
    tree, leaves = grow(*arguments)
    with mock.patch.multiple(layout, MIN_WORK_PER_THREAD=1, MIN_ROWS_TO_BUNDLE=1, **limits):
        others = [grow(*arguments, n_threads) for n_threads in (1, 2, 3)]
    for other_tree, other_leaves in others:
        assert_same_trees(tree, other_tree)
        assert_array_equal(leaves, other_leaves)


@pytest.mark.parametrize("is_random", [False, True], ids=["best", "random"])
@given(seeds, st.booleans(), st.sampled_from([1, 3]))
def test_rows_and_histograms_give_the_same_tree(is_random, seed, limited, n_threads):
    X, g, h = problem(seed, 300)
    X = np.hstack([X, *(problem(seed + k, 300)[0] for k in range(1, 6))])
    X[:, 10:14:3], X[:, 7] = np.sign(X[:, 10:14:3]), np.nan
    n_categories = dict.fromkeys(range(0, 24, 4), 5)
    params = TreeParams(l2=0.5, features=(24, 24, 1 + seed % 24), random_thresholds=is_random)
    if limited:
        signs = np.tile(np.int8([0, 1, -1, 0]), 6)
        params = replace(params, max_leaves=30, l1=0.1, min_rows=3, monotonic=signs)
    rest = params, g, h, np.arange(300) % 5 > 0
    # Sparse rows are only ever read into histograms.
    tree, leaves = grow(HistogramGrower, prepare(X, None, None, n_categories, True), *rest)
    for few_rows in (0.0, 40.0, np.inf):
        limits = {"MIN_WORK_PER_THREAD": 1, "MIN_THREADS_IF_RANDOM": 1, "MIN_ROWS_TO_BUNDLE": 1}
        with (
            mock.patch.multiple(layout, TALL=10**6, **limits),
            mock.patch.object(histogram, "_count_few_rows", return_value=few_rows),
        ):
            found = grow(HistogramGrower, prepare(X, None, None, n_categories), *rest, n_threads)
        assert_same_trees(tree, found[0])
        assert_array_equal(leaves, found[1])


def test_a_random_threshold_is_drawn_evenly_from_the_nodes_own_range():
    x = np.arange(20.0)
    grower = HistogramGrower(
        *prepare(x[:, None], n_categories={}), TreeParams(1, random_thresholds=True), ThreadPool(1)
    )
    arrays = np.column_stack([x, np.ones(20)]), (x >= 5) & (x <= 10)
    trees = [grower.grow(*arrays, key, np.empty(20, np.uint32)) for key in range(1000)]
    drawn, counts = np.unique([tree.nodes["threshold"][0] for tree in trees], return_counts=True)
    assert drawn.tolist() == [5.5, 6.5, 7.5, 8.5, 9.5]
    assert_allclose(counts, 200, atol=50)


@pytest.mark.parametrize("method", ["exact", "fine local"])
def test_column_blocks_do_not_change_the_tree(method):
    X, g, h = problem(0, 12_000)
    trees = [grow(GROWERS[method], prepare(X), TreeParams(6), g, h, n_threads=n)[0] for n in (1, 3)]
    assert_same_trees(*trees)


@pytest.mark.parametrize("params", [TreeParams(max_leaves=40), TreeParams()], ids=["best", "full"])
def test_a_small_pool_of_histograms_gives_the_same_tree(monkeypatch, params):
    X, g, h = problem(0, 2000)
    expected = grow(HistogramGrower, prepare(X), params, g, h)[0]
    monkeypatch.setattr(histogram, "CACHE_BYTES", 0)
    monkeypatch.setattr(layout, "MIN_WORK_PER_THREAD", 1)
    assert_same_trees(grow(HistogramGrower, prepare(X), params, g, h, None, 2)[0], expected)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_the_best_leaf_is_split_first(method):
    X, g, h = problem(0, 200)
    full = grow(GROWERS[method], prepare(X), TreeParams(), g, h)[0]
    waiting, gains = [0], []
    for _ in range(9):
        node = max(waiting, key=full.gain.__getitem__)
        gains.append(full.gain[node])
        waiting = [*set(waiting) - {node}, full.nodes["left"][node], full.nodes["left"][node] + 1]
    tree = grow(GROWERS[method], prepare(X), TreeParams(max_leaves=10), g, h)[0]
    assert_allclose(np.sort(tree.gain)[-9:], sorted(gains))
    assert tree.nodes.size == 19


def test_small_gradients_stay_exact_beside_a_huge_one():
    X, g, h = problem(0, 100_000)
    g[0] = 1e6
    tree, leaves = grow(HistogramGrower, prepare(X), TreeParams(max_depth=4), g, h)
    used = np.unique(leaves)
    expected = -np.bincount(leaves, g)[used] / np.bincount(leaves, h)[used]
    assert_allclose(tree.values[used, 0], expected, rtol=1e-6, atol=1e-7)


@given(seeds, st.sampled_from([0.02, 0.1, 0.3]), st.sampled_from([64, 2**15]))
def test_proposals_keep_the_hessian_between_neighbours_under_eps(seed, eps, block):
    rng = np.random.default_rng(seed)
    X, mass = random_table(rng, 500) * rng.random((500, 4)), rng.integers(1, 1000, 500) ** 2
    pairs = np.zeros(500, CELL)
    pairs["mass"] = mass
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(approx, "ROWS_PER_BLOCK", block)
        bins = Sketcher(*prepare(X, n_categories={}), eps, ThreadPool(1)).propose(pairs)
    for x, edges in zip(X.T, np.split(bins.edges, bins.starts[1:-1])):
        edges = [-np.inf, *edges[1:-1], np.nanmax(x)]
        between = [mass[(low < x) & (x < high)].sum() for low, high in itertools.pairwise(edges)]
        assert max(between) < eps * mass[~np.isnan(x)].sum()
        assert len(between) <= 1.15 / eps + 1


def test_coarse_proposals_are_fixed_per_tree_or_refined_per_node():
    x = np.random.default_rng(0).permutation(1000) / 1000
    data, g, h = prepare(x[:, None], n_categories={}), np.sin(20 * x), np.ones(1000)
    fixed, refined = (
        grow(lambda *args, make=make: make(*args[:3], 0.3, args[3]), data, TreeParams(6), g, h)[0]
        for make in (global_grower, local_grower)
    )
    assert fixed.nodes.size == 7
    assert refined.nodes.size > 60


@pytest.mark.parametrize("cell", [CELL, WIDE_CELL], ids=["plain", "wide"])
@given(seeds, st.sampled_from([1, 11, 12, 199, 200, 700]), st.integers(1, cuts.BAND))
def test_sums_up_to_cuts_are_those_of_the_rows_that_pass(cell, seed, n_rows, count):
    rng = np.random.default_rng(seed)
    bins = rng.integers(0, 256, (1001, 40), np.uint8)
    integers = rng.integers(-(2**40), 2**40, (1000, cell.itemsize // 8))
    rows, first = rng.permutation(1000)[:n_rows].astype(np.uint32), seed % 9
    table = DenseRows(bins.ravel(), 40, np.arange(40), integers.view(cell).ravel())
    lanes, node = cuts.Lanes.of(40, cell), integers[rows].sum(axis=0).view(cell)[0]
    lanes.cuts[:40] = rng.integers(0, 256, 40)
    sum_up_to(table, rows, node, first, count, lanes.cuts, lanes.patterns, lanes.up_to_cut)
    span = slice(first, first + count)
    expected = integers[rows].T @ (bins[rows, span] <= lanes.cuts[span])
    assert_array_equal(lanes.up_to_cut[:, span], expected)
    assert not lanes.patterns.view(np.int64).any()
