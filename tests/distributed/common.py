"""What the tests of both routes beyond memory share."""

import itertools

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, root_mean_squared_error

from skensemble._data.table import take_rows
from tests.tree.plain import assert_same_trees


def plain(cls, **params):
    return cls(**{"preset": "plain", "n_estimators": 4, "random_state": 0} | params)


def cut(*arrays, parts=5, seed=0):
    """Shuffle the rows, and cut them into uneven batches, of which the first is empty."""
    rng, n_rows = np.random.default_rng(seed), len(arrays[1])
    order, bounds = (
        rng.permutation(n_rows),
        [0, 0, *np.sort(rng.integers(n_rows, size=parts)), n_rows],
    )
    return [tuple(take_rows(a, order[i:j]) for a in arrays) for i, j in itertools.pairwise(bounds)]


def assert_same_model(model, expected):
    assert_same_trees(model._model.trees, expected._model.trees)
    assert_array_equal(model._model.baseline, expected._model.baseline)
    assert model._model.encoder == expected._model.encoder
    assert vars(model).keys() == vars(expected).keys()
    for name in ("classes_", "feature_names_in_", "feature_importances_", "settings_"):
        assert_array_equal(getattr(model, name, ()), getattr(expected, name, ()))


def loss(model, X, y):
    if is_classifier(model):
        return log_loss(y, model.predict_proba(X))
    return root_mean_squared_error(y, model.predict(X))
