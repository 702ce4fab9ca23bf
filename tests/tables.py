"""Seeded tables of the shapes that users bring, each with unseen rows from the same source."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SHAPES = [
    "mixed",
    "categories only",
    "many categories",
    "duplicated",
    "wide",
    "rare class",
    "skewed",
    "weights",
    "groups",
]
N_TEST = 3000


@dataclass
class Problem:
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None

    def with_column(self, column):
        X, X_test = (table.assign(extra=column) for table in (self.X, self.X_test))
        return Problem(X, self.y, X_test, self.y_test, self.weight, self.groups)


def draw_problem(shape, has_classes, seed, n_rows):
    """The column "main" always has signal. How much, and how noisy the target is, vary by seed."""
    rng, n = np.random.default_rng([seed, SHAPES.index(shape)]), n_rows + N_TEST
    columns, signal = {}, np.zeros(n)

    def number(name, effect, unit=None):
        values = rng.normal(size=n)[slice(None) if unit is None else unit]
        columns[name] = np.exp(values) if rng.random() < 0.3 else values
        return effect * (values if rng.random() < 0.5 else 1.6 * np.tanh(values))

    def category(name, effect, size):
        shares = rng.dirichlet(np.full(size, 3.0))
        codes, effects = rng.choice(size, n, p=shares), rng.normal(size=size)
        columns[name] = np.char.add(name, codes.astype(str))
        return effect * (effects[codes] - effects[codes].mean()) / effects[codes].std()

    groups = np.arange(n) // 6 if shape == "groups" else None
    if shape in ("categories only", "many categories"):
        size = n_rows // rng.choice([8, 20]) if shape == "many categories" else rng.integers(3, 30)
        signal += category("main", 1.2, size)
        for k in range(rng.integers(3)):
            signal += category(f"other{k}", 0.4, rng.integers(2, 7))
    else:
        signal += number("main", 1.2, groups) + number("second", 0.5, groups)
        signal += category("kind", 0.4, rng.integers(2, 9))
        columns["gappy"] = np.where(rng.random(n) < 0.2, np.nan, rng.integers(9, size=n))
        for k in range(40 if shape == "wide" else 1):
            number(f"idle{k}", 0)
    noise = rng.choice([0.5, 1, 1.5])
    signal += noise * rng.normal(size=n)
    if groups is not None:
        signal += 0.7 * rng.normal(size=n)[groups]

    if has_classes:
        shares = {"rare class": [0.96], "skewed": [0.75, 0.93]}.get(shape, [0.6])
        y = np.searchsorted(np.quantile(signal, shares), signal)
    elif shape == "rare class":
        y = (signal > np.quantile(signal, 0.9)) * rng.exponential(size=n)
    else:
        y = np.exp(signal / 2) if shape == "skewed" else signal
    X, train = pd.DataFrame(columns), np.arange(n_rows)
    if shape == "duplicated":
        train = rng.permutation(train[: n_rows // 2].repeat(rng.integers(1, 5, n_rows // 2)))
    weight = rng.lognormal(rng.normal(0, 3), 0.6, n_rows) if shape == "weights" else None
    groups = None if groups is None else groups[train]
    return Problem(X.iloc[train], y[train], X[n_rows:], y[n_rows:], weight, groups)
