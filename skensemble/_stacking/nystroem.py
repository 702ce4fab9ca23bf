"""Kernel ridge regression on raw tables: the default stack's member for what trees fit badly.

Trees need many steps for a smooth or slanted surface, so this member's errors are unlike theirs.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

from skensemble._data.coordinates import Coordinates
from skensemble._data.dataset import Dataset
from skensemble._estimator.base import Classifier, Regressor
from skensemble._estimator.parallel import BLAS
from skensemble._estimator.parameters import estimator, whole
from skensemble._estimator.reading import FitArgs, Learner
from skensemble._runtime.jit import Array
from skensemble._runtime.records import saved_as
from skensemble._runtime.threads import even_slices

_MAX_ROWS = 20_000  # More would tell a few hundred coefficients little.
_WIDTH = 2.0  # Of the kernel, in typical distances between two rows.
_PENALTIES = np.logspace(-3, 3, 13)
_JITTER = 1e-6  # Lets landmarks coincide.


@saved_as("bumps")
@dataclass(frozen=True)
class RBFExpansion:
    """The function Σ height × exp(−γ |x − centre|²), with a row of heights per output."""

    gamma: float
    centres: Array
    heights: Array

    def __call__(self, points: Array) -> Array:
        # Not through BLAS, in which a row's last bit depends on the rows beside it.
        kernel = np.exp(-self.gamma * cdist(points, self.centres, "sqeuclidean"))
        return np.einsum("nm,km->nk", kernel, self.heights)


def fit_expansion(
    points: Array, targets: Array, weight: Array, centres: Array
) -> tuple[RBFExpansion, Array]:
    """Fit Nyström's approximation. Return it, and what it gives each row that it leaves out."""
    gamma = 1 / (2 * points.var(axis=0).sum() * _WIDTH**2 or 1.0)
    among, kernel = (np.exp(-gamma * cdist(p, centres, "sqeuclidean")) for p in (centres, points))
    root = np.linalg.cholesky(among + _JITTER * np.eye(len(centres)))
    whiten, scale = np.linalg.inv(root).T, np.sqrt(weight)[:, None]
    features, scaled = kernel @ whiten * scale, targets * scale
    # On these axes ridge regression is a division, and its leave-one-out errors a formula.
    variances, axes = np.linalg.eigh(features.T @ features)
    features = features @ axes
    moments, gains = features.T @ scaled, 1 / (variances + _PENALTIES[:, None])
    leverages = gains @ np.square(features).T

    def errors(k: int) -> Array:
        return (scaled - features @ (moments * gains[k, :, None])) / (1 - leverages[k, :, None])

    best = min(range(len(_PENALTIES)), key=lambda k: np.square(errors(k)).sum())
    heights = whiten @ (axes @ (moments * gains[best, :, None]))
    return RBFExpansion(gamma, centres, heights.T.copy()), targets - errors(best) / scale


def _at_most(count: int, n_rows: int) -> Array:
    """Pick rows evenly through the order of their content, which is as good as at random."""
    return np.linspace(0, n_rows - 1, min(count, n_rows)).astype(np.intp)


@estimator
class _NystroemRidge(Learner):
    n_landmarks: Annotated[int, whole(1, 5000), "How many training rows get a bump."] = 300

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        with self._fitting() as pool, BLAS.limited(1):  # Its last bits depend on its threads.
            dataset, binned = self._read_training(FitArgs(X, y, sample_weight), pool)
            dataset = dataset.take(_at_most(_MAX_ROWS, len(dataset)))
            weight, targets = dataset.weight_or_ones(), self._targets(dataset)
            weight = weight / weight.mean()
            self._mean_ = targets[0] + np.average(targets - targets[0], 0, weight)
            targets = targets - self._mean_
            self._axes_ = Coordinates.learn(dataset, binned.bins, targets)
            points = self._axes_.of(dataset.matrix, dataset.rows)
            landmarks = points[_at_most(self.n_landmarks, len(points))]
            self._bumps_, left_out = fit_expansion(points, targets, weight, landmarks)
            self._calibrate(self._mean_ + left_out, dataset.y, weight)
        return self

    def _raw(self, X: Any) -> Array:
        rows = self._read(X)
        parts = even_slices(len(rows), -(-len(rows) // _MAX_ROWS))
        blocks = (self._axes_.of(rows.matrix, rows.rows[part]) for part in parts)
        return self._mean_ + np.vstack([*map(self._bumps_, blocks)])

    def _targets(self, dataset: Dataset) -> Array:
        return dataset.y[:, None]

    def _calibrate(self, left_out: Array, y: Array, weight: Array) -> None:
        pass

    def _restore(self) -> None:
        """There are no trees to check."""


@saved_as("smoother")
@estimator
class NystroemRidge(Classifier, _NystroemRidge):
    """Kernel ridge regression on each class's indicator, then a softmax with one temperature."""

    def _targets(self, dataset: Dataset) -> Array:
        return (dataset.y[:, None] == np.arange(len(self.classes_))).astype(float)

    def _calibrate(self, left_out: Array, y: Array, weight: Array) -> None:
        def loss(sharpness: float) -> float:
            return -log_softmax(sharpness * left_out, axis=1)[np.arange(len(y)), y] @ weight

        self._sharpness_ = float(minimize_scalar(loss, bounds=(0, 30), options={"xatol": 0.01}).x)

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return softmax(self._raw(X) * self._sharpness_, axis=1)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        positions = self._raw(X).argmax(axis=1)
        return self.classes_[positions]


@saved_as("smoother regressor")
@estimator
class NystroemRidgeRegressor(Regressor, _NystroemRidge):
    """Kernel ridge regression, with its penalty chosen by leaving one row out."""

    def predict(self, X: Any) -> Array:
        """Return each row's prediction."""
        return self._raw(X)[:, 0]
