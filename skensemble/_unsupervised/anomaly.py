"""The isolation forest (Liu, Ting and Zhou, 2008), on raw tables."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from skensemble._data.dataset import Dataset
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.base import BaseEnsemble, without_target
from skensemble._estimator.fitting import FitContext, config_from, fitting
from skensemble._estimator.inputs import read_unlabelled
from skensemble._estimator.predicting import raw_scores
from skensemble._estimator.rules import count_of
from skensemble._model.links import LossLink
from skensemble._model.trees import TreeEnsemble, TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._tree.format import Trees
from skensemble._unsupervised.isolation import (
    IsolationParams,
    average_path_length,
    grow_isolation_tree,
)
from skensemble._unsupervised.rarity import rarity_trees, tail_trees
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._tweedie import Poisson

_PRESETS = {"auto": IsolationParams(4, True), "plain": IsolationParams(1, False)}
_USUAL_SAMPLE, _ROWS_FOR_STATISTICS = 256, 4096
_FENCE = 2.0  # By default, a row is an outlier so many spreads below the median.
_RARITY = 1.5  # The spreads that a unit of surprise is worth.
_TAILS = 0.3  # The spread of all tails together, over that of the path lengths.
_LEAST_SPREAD = 0.1  # In cuts.
_MOST_UNITS = 2**40


class _Population:
    """The training rows, each present as often as its weight says."""

    def __init__(self, train: Dataset) -> None:
        ends = np.cumsum(train.weight_or_ones())
        self.train, self.size = replace(train, weight=None), round(min(ends[-1], _MOST_UNITS))
        self._ends = ends[:-1] * (self.size / ends[-1])

    def draw(self, count: int, key: int) -> Dataset:
        """Draw without replacement, or take all."""
        units = np.random.default_rng(key).choice(self.size, min(count, self.size), replace=False)
        return self.train.take(np.searchsorted(self._ends, units + 0.5))


def _fit_forest(forest: "AnomalyForest", train: Dataset, fit: FitContext) -> TreeEnsemble:
    assert train.encoder
    population, params = _Population(train), _PRESETS[forest.preset]
    is_plain = forest.preset == "plain"
    forest.max_samples_ = psi = min(_count_samples(forest.max_samples, train), population.size)

    def grow(number: int) -> Trees:
        rows = population.draw(psi, derive(fit.seed, number)).rows
        return grow_isolation_tree(train.matrix, rows, params, derive(fit.seed, number, 0))

    trees = _times(1 / forest.n_estimators, fit.pool.each(grow, range(forest.n_estimators)))
    sample = population.draw(_ROWS_FOR_STATISTICS, derive(fit.seed, -1))
    spread = _median_and_spread(trees, sample, fit)[1]
    if not is_plain and (tails := [*tail_trees(sample)]):
        trees += _times(_TAILS * spread / _median_and_spread(tails, sample, fit)[1], tails)
        spread = _median_and_spread(trees, sample, fit)[1]
    trees += _times(_RARITY * spread, rarity_trees(train, sample, has_fences=not is_plain))
    if is_plain:  # The paper's 2^(−h / c(ψ)). Rows that are all alike get ½, and are no outliers.
        baseline, usual_length = (1e-9, float(average_path_length(psi))) if psi > 1 else (1.0, 1.0)
        link = LossLink(Poisson(), -math.log(2) / usual_length)
    else:  # A logistic curve, which is ½ at the fence.
        median, spread = _median_and_spread(trees, sample, fit)
        baseline, link = _FENCE * spread - median, LossLink(LogLoss(), -0.25 / spread)
    return TreeEnsemble.of([*map(TreeStage, trees)], train.encoder, np.full(1, baseline), link)


def _times(factor: float, trees: Iterable[Trees]) -> list[Trees]:
    return [tree.with_values(tree.values * factor) for tree in trees]


def _count_samples(max_samples: Any, train: Dataset) -> int:
    if isinstance(max_samples, numbers.Integral):
        return int(max_samples)
    if max_samples == "auto":
        return _USUAL_SAMPLE
    return count_of(max_samples, train.matrix.n_rows, "max_samples")


def _median_and_spread(trees: list[Trees], sample: Dataset, fit: FitContext) -> tuple[float, float]:
    """Of the sums of the trees. For a Gaussian, the spread would be its interquartile range."""
    lengths = np.zeros((len(sample), 1))
    TreeStage(Trees.join(trees)).add_to(lengths, sample, fit.pool)
    median = float(np.median(lengths))
    return median, max(1.7 * float(abs(lengths - median).mean()), _LEAST_SPREAD)


def _quantile(scores: Array, weight: Array, share: float) -> float:
    """Return the highest of the scores that has at most this share of the weight below it."""
    order = np.argsort(scores)
    ends = np.cumsum(weight[order])
    return float(scores[order[np.searchsorted(ends, share * ends[-1] * (1 + 1e-12), "right")]])


class AnomalyForest(OutlierMixin, BaseEnsemble):
    """An isolation forest: a row is odd if a few random cuts part it from the others.

    It takes raw tables. A rare or new category, or a gap where there seldom is one, also makes a
    row odd.

    Parameters
    ----------
    n_estimators : int in [1, 10000000], default=100
        The number of isolation trees.
    max_samples : int in [1, 10000000] or float in (0, 1] or "auto", default="auto"
        The number, or the share, of the rows that each tree draws. "auto" is 256. A smaller table
        gives each tree all its rows.
    contamination : float in (0, 0.5] or "auto", default="auto"
        The share of the training rows that `predict` calls outliers. "auto" calls those so whose
        score is below -0.5.
    preset : {"auto", "plain"}, default="auto"
        "plain" is the published algorithm. "auto" prefers columns with heavy tails, counts a cut
        for less on its sparse side, and also marks values in a column's tails or far beyond.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The number of rows that each tree drew.
    feature_types_ : ndarray of str
        How each column is read: as "numbers", "dates", "durations" or "categories"; or as
        "ignored", if it holds identifiers or free text, and no gaps.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import AnomalyForest
    >>> X = pd.DataFrame({"city": ["Oslo", "Lima"] * 200, "age": [*range(20, 70)] * 8})
    >>> new = pd.DataFrame({"city": ["Oslo", "Olso", "Lima", "Lima"], "age": [45, 45, None, 450]})
    >>> AnomalyForest(random_state=0).fit(X).predict(new).tolist()
    [1, -1, -1, -1]
    """

    offset_: float
    max_samples_: int

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_samples: float | Literal["auto"] = "auto",
        contamination: float | Literal["auto"] = "auto",
        preset: Literal["auto", "plain"] = "auto",
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.contamination = contamination
        self.preset = preset
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what is usual.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows. Text, categories, dates and missing values need no preparation.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each one stands for.

        Returns
        -------
        self
        """
        with fitting(self, args := FitArgs(X, None, sample_weight)) as fit:
            config = config_from(InputConfig, self, by_frequency=True)
            train = read_unlabelled(self, args, config, fit)
            self._model, self.offset_ = _fit_forest(self, train, fit), -0.5
            if self.contamination != "auto":
                scores = self.score_samples(X)[train.rows]
                self.offset_ = _quantile(scores, train.weight_or_ones(), self.contamination)
        return self

    def score_samples(self, X: Any) -> Array:
        """Return minus each row's anomaly score: the lower, the odder."""
        raw = raw_scores(self, X)[:, 0]
        return -self._model.link(raw)

    def decision_function(self, X: Any) -> Array:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Return -1 for outliers, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        return without_target(super().__sklearn_tags__())
