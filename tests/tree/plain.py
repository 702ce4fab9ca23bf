"""Small random tables, and slow, plain versions of what the engine does with them."""

import itertools

import numpy as np
from scipy import sparse

from skensemble._data.bins import apply_bins, learn_bins
from skensemble._data.dataset import Binned, Dataset
from skensemble._data.matrix import Matrix
from skensemble._runtime.threads import ThreadPool

N_LEVELS = {0: 5}


def random_table(rng, n_rows):
    """Return a categorical column and three numeric ones, with ties, zeros and gaps."""
    X = rng.normal(size=(n_rows, 4)).round(1)
    X[:, 0] = rng.integers(5, size=n_rows)
    X[rng.random(n_rows) < 0.5, 2] = 0
    X[rng.random(X.shape) < rng.choice([0, 0.2], 4)] = np.nan
    return X


def prepare(X, y=None, weight=None, n_categories=N_LEVELS, as_sparse=False):
    matrix, rows = Matrix.of(sparse.csr_array(X) if as_sparse else X), np.arange(len(X))
    bins = learn_bins(matrix, rows, None, n_categories, 255, ThreadPool(1))
    dataset = Dataset(X, matrix, rows, np.zeros(len(X)) if y is None else y, weight)
    return dataset, Binned(bins, matrix, apply_bins(matrix, bins, ThreadPool(1))[0])


def all_splits(X, n_categories=N_LEVELS):
    """Yield every way to send some rows left, as a mask."""
    for column, x in enumerate(X.T):
        values = np.unique(x[~np.isnan(x)])
        if column in n_categories:
            sizes = range(values.size + 1)
            masks = [np.isin(x, s) for k in sizes for s in itertools.combinations(values, k)]
        else:
            masks = [x <= value for value in values]
        for mask in masks:
            yield from (m for m in (mask, mask | np.isnan(x)) if m.any() and not m.all())


def path_of(trees, row, root=0):
    """Return the nodes that a row passes, its leaf last."""
    path = [root]
    while (node := trees.nodes[path[-1]])["left"]:
        value = row[node["feature"]]
        if node["category_set"] >= 0:
            bits = np.unpackbits(trees.category_sets[node["category_set"]], bitorder="little")
            left = bits[0 if np.isnan(value) else int(value) + 1]
        else:
            left = node["missing_left"] if np.isnan(value) else value <= node["threshold"]
        path.append(root + node["left"] + (not left))
    return path


def rows_by_node(tree, X):
    """Return a mask of the rows that pass each node."""
    masks = np.zeros((tree.nodes.size, len(X)), bool)
    for number, row in enumerate(X):
        masks[path_of(tree, row), number] = True
    return masks


def assert_same_trees(first, second):
    for name, array in vars(first).items():
        np.testing.assert_array_equal(array, getattr(second, name), err_msg=name)
