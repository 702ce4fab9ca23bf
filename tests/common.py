"""Estimators, tables and comparisons that many tests use."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

import skensemble
from skensemble import AdaBoostStumps, AdaBoostStumpsRegressor, ConsensusClustering

#: Found, not listed, so that a new estimator inherits every shared test.
CLASSES = [e for e in map(vars(skensemble).get, skensemble.__all__) if isinstance(e, type)]
PUBLIC = [e for e in CLASSES if hasattr(e, "predict")]
CLASSIFIERS = [e for e in PUBLIC if is_classifier(e())]
REGRESSORS = [e for e in PUBLIC if is_regressor(e())]
SUPERVISED = CLASSIFIERS + REGRESSORS
UNSUPERVISED = [e for e in PUBLIC if hasattr(e, "fit_predict")]
WEIGHING = [e for e in CLASSIFIERS if hasattr(e(), "class_weight")]
BOOSTERS = [e for e in SUPERVISED if hasattr(e, "staged_predict")]
BAGGERS = [e for e in SUPERVISED if hasattr(e(), "oob_importance")]
STACKS = [e for e in SUPERVISED if hasattr(e(), "cv")]
SEVERAL = [e for e in SUPERVISED if get_tags(e()).target_tags.multi_output]
STUMPS = [AdaBoostStumps, AdaBoostStumpsRegressor]
TREE_SUMS = [e for e in SUPERVISED if e not in (*STACKS, AdaBoostStumpsRegressor)]


def each(classes):
    return pytest.mark.parametrize("cls", classes, ids=lambda cls: cls.__name__)


def quick(cls, **params):
    """Return a seeded estimator at its defaults, but for fewer members where there are many."""
    model = cls(random_state=0)
    if cls in STACKS:
        names = [name for name in model.get_params() if name.endswith("__n_estimators")]
        model.set_params(cv=3, **dict.fromkeys(names, 15))
    elif cls is ConsensusClustering:
        model.set_params(n_estimators=10, max_samples=300)
    elif cls in BAGGERS:
        model.set_params(n_estimators=30)
    return model.set_params(**params)


def output(model, X):
    """Return the most detailed prediction that a model has."""
    if hasattr(model, "score_samples"):
        return model.score_samples(X)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def outputs(model, X):
    """The same for several targets: a column each, which for labels is of the second class."""
    found = output(model, X)
    return np.array(found)[:, :, -1].T if isinstance(found, list) else found


def target_for(cls, signal, n_classes=2):
    """Return the signal for a regressor, and its quantile classes for a classifier."""
    if cls in REGRESSORS:
        return signal
    return np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)


def numbers(cls, n_rows=300, n_classes=2, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    signal = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=n_rows)
    return X, target_for(cls, signal, n_classes)


def raw_frame(cls, n_rows=300, seed=0):
    """Return a frame with a column of each awkward kind, and a target that depends on several."""
    rng = np.random.default_rng(seed)
    city = rng.choice(["Oslo", "Lima", "Pune", "Kyiv"], n_rows)
    size, day = rng.normal(size=n_rows), rng.integers(0, 1000, n_rows)
    signal = (
        2.0 * np.isin(city, ["Oslo", "Pune"]) + size + day / 500 + 0.2 * rng.normal(size=n_rows)
    )

    def gaps(values, dtype):
        return pd.Series(values).astype(dtype).mask(rng.random(n_rows) < 0.05)

    X = pd.DataFrame(
        {
            "city": gaps(city, "string"),
            "size": gaps(size, "float64"),
            "grade": gaps(rng.choice(list("abc"), n_rows), "category"),
            "flag": gaps(rng.random(n_rows) < 0.5, "boolean"),
            "count": gaps(rng.integers(0, 9, n_rows), "Int64"),
            "when": gaps(pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"), "datetime64[ns]"),
        }
    )
    return X, target_for(cls, signal)


def many_categories(cls, n_rows=1500, seed=0):
    """Return a frame in which the target follows a column with about five rows per level."""
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(n_rows // 5, size=n_rows), rng.normal(size=n_rows)
    effects = np.random.default_rng(0).normal(size=n_rows // 5)
    X = pd.DataFrame({"shop": [f"shop {k}" for k in shop], "size": size})
    return X, target_for(cls, 2 * effects[shop] + size + 0.3 * rng.normal(size=n_rows))


def several_targets(cls, n_targets, n_rows=300, seed=0):
    """Return a `raw_frame`, and targets that share its signal but each add a part of their own."""
    X, signal = raw_frame(skensemble.NewtonBoostRegressor, n_rows, seed)
    rng = np.random.default_rng(seed)
    X["a"], X["b"] = own = rng.normal(size=(2, n_rows))
    Y = np.column_stack(
        [(signal - 2) * (-1) ** k + own[k % 2] * (1 + k / 9) for k in range(n_targets)]
    )
    Y += 0.1 * rng.normal(size=Y.shape)
    return X, (Y > 0).astype(int) if is_classifier(cls()) else Y
