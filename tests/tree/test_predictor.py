from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.predict.permutation import permutation_importance
from skensemble._tree.predict.sweep import add_by_sweeping, make_plan
from skensemble._tree.predict.walk import add_by_walking, add_to_few, walking_arrays
from tests.tree.plain import assert_same_trees, path_of, prepare, random_table


def table(rng, n_rows):
    X = random_table(rng, n_rows)
    X[:, 0] += 5 * rng.integers(4, size=n_rows)  # Levels in three bytes of a level set.
    X[:, 1] += rng.random(n_rows)  # More thresholds than one plane holds.
    X[:2, 3] = np.inf, -np.inf
    return X


def random_trees(rng, n_trees, max_leaves):
    grower = ExactGrower(
        *prepare(table(rng, 600), n_categories={0: 20}), TreeParams(None, max_leaves), ThreadPool(1)
    )
    arrays = None, 0, np.empty(600, np.uint32)
    return Trees.join(
        [grower.grow(np.c_[rng.normal(size=600), np.ones(600)], *arrays) for _ in range(n_trees)]
    )


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 30, 256]), st.booleans())
def test_walking_and_sweeping_give_the_plain_sum_to_the_bit(seed, max_leaves, is_mixed):
    rng = np.random.default_rng(seed)
    sizes = max_leaves, 300 if is_mixed else max_leaves, max_leaves
    trees = Trees.join([random_trees(rng, 2, size) for size in sizes])
    trees, X = replace(trees, outputs=np.arange(6) % 2), table(rng, 300)
    X[2:40, 1] = rng.choice(trees.nodes["threshold"], 38)
    expected = np.ones((300, 2))
    for root, output in zip(trees.starts, trees.outputs):
        expected[:, output] += [trees.values[path_of(trees, row, root)[-1], 0] for row in X]
    with ThreadPool(2) as pool:
        for layout in (X, np.asfortranarray(X), sparse.csr_array(X)):
            walked = np.ones((300, 2))
            add_by_walking(trees, Matrix.of(layout), np.arange(300), walked, pool)
            assert_array_equal(walked, expected)
        swept = np.ones((300, 2))
        add_by_sweeping(make_plan(trees), Matrix.of(X), swept, pool)
    assert_array_equal(swept, expected)
    add_to_few(walking_arrays(trees), X, by_trees := np.ones((300, 2)))
    assert_array_equal(by_trees, expected)


def test_larger_trees_are_not_swept():
    assert make_plan(random_trees(np.random.default_rng(0), 1, 257)) is None


def test_slices_join_again():
    trees = random_trees(np.random.default_rng(0), 5, 12)
    assert_same_trees(Trees.join([trees[:2], trees[2:3], trees[3:]]), trees)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_permutation_importance_is_the_plain_one(n_classes):
    rng = np.random.default_rng(0)
    tree, X, weight = random_trees(rng, 1, 100), table(rng, 700), rng.random(700)
    y, shifts = rng.normal(size=700), np.array([5, 0, 699, 300])
    if n_classes:
        tree, y = replace(tree, values=rng.random((199, 3))), rng.integers(3, size=700)

    def error(rows):
        values = tree.values[[path_of(tree, row)[-1] for row in rows]]
        if n_classes:
            return np.bincount(y, weight * (values.argmax(axis=1) != y))
        return np.array([weight @ (values[:, 0] - y) ** 2])

    classes = np.arange(n_classes) if n_classes else None
    rows = Dataset(X, Matrix.of(X), np.arange(700), y, weight, classes=classes)
    found = permutation_importance(tree, rows, np.ones(1), shifts, np.arange(X.shape[1]))
    for column, shift in enumerate(shifts):
        permuted = X.copy()
        permuted[:, column] = np.roll(X[:, column], -shift)
        assert_allclose(found[:, column], error(permuted) - error(X), atol=1e-9)
