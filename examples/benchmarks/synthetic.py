"""Seeded tables of any size, with interactions, curves and noise."""

import numpy as np
import pandas as pd
from scipy import sparse


def signal(X):
    curves = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] ** 2 - 1
    return curves + 0.5 * X[:, 4:14].sum(1) * (X[:, 14] > 0) + 0.3 * X[:, 15:20].sum(1)


def dense(n_rows, n_columns=28, classes=True, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    y = signal(X) + rng.logistic(size=n_rows)
    return X, (y > 0).astype(np.int32) if classes else y


def categorical(n_rows, n_columns=300, n_categories=50, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_categories, size=(n_rows, n_columns), dtype=np.int8)
    y = signal(np.random.default_rng(0).normal(size=n_categories)[codes[:, :20]])
    X = pd.DataFrame(codes).add_prefix("x").astype("category")
    return X, (y + rng.logistic(size=n_rows) > 0).astype(np.int32)


def mostly_zero(n_rows, n_columns=10_000, density=0.005, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n_rows, n_columns), density=density, dtype=np.float32, rng=rng)
    effects = np.where(np.arange(n_columns) < 400, 4.0 * (-1) ** np.arange(n_columns), 0)
    X = sparse.csr_matrix(X)
    return X, (X @ effects + rng.logistic(size=n_rows) > 0).astype(np.int32)
