"""Kernel ridge regression on raw tables: the default stack's member for what trees fit badly.

Trees need many steps for a smooth or slanted surface, so this member's errors are unlike theirs.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from skensemble._bagging.results import publish_responses
from skensemble._data.coordinates import Coordinates
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._data.target_sizes import target_sizes
from skensemble._estimator.base import BaseEnsemble, thread_pool, with_several_targets
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_rows, read_training
from skensemble._model.kernel import ROWS_PER_TASK, KernelModel, RBFExpansion, gaussian_kernel
from skensemble._model.links import IDENTITY, labels_of, probabilities_of, squeezed
from skensemble._model.serialisation import saved_as
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread
from skensemble._runtime.threads import ThreadPool

_MAX_ROWS = 20_000  # More would tell a few hundred coefficients little.
_WIDTH = 2.0  # Of the kernel, in typical distances between two rows.
_PENALTIES = np.logspace(-3, 3, 13)
_JITTER = 1e-6  # Lets landmarks coincide.


def fit_expansion(
    points: Array, targets: Array, weight: Array, centres: Array, pool: ThreadPool
) -> tuple[RBFExpansion, Array]:
    """Fit Nyström's approximation. Return it, and what it gives each row that it leaves out."""
    gamma = 1 / (2 * points.var(axis=0).sum() * _WIDTH**2 or 1.0)
    root = np.linalg.cholesky(
        gaussian_kernel(centres, centres, gamma) + _JITTER * np.eye(len(centres))
    )
    whiten, scale = np.linalg.inv(root).T, np.sqrt(weight)[:, None]
    features, scaled = np.empty((len(points), len(centres))), targets * scale

    def add_features(part: slice) -> Array:
        features[part] = gaussian_kernel(points[part], centres, gamma) @ whiten * scale[part]
        return features[part].T @ features[part]

    # On these axes ridge regression is a division, and its leave-one-out errors a formula.
    variances, axes = np.linalg.eigh(sum(pool.blocks(add_features, len(points), ROWS_PER_TASK)))
    gains = 1 / (variances + _PENALTIES[:, None])
    slopes = gains[:, :, None] * (axes.T @ (features.T @ scaled))
    leverages = np.empty((len(_PENALTIES), len(points), 1))

    def errors(penalty: Any, part: slice) -> Array:
        return (scaled[part] - features[part] @ slopes[penalty]) / (1 - leverages[penalty, part])

    def turn_and_score(part: slice) -> Array:
        features[part] = features[part] @ axes
        leverages[:, part, 0] = gains @ np.square(features[part]).T
        return np.square(errors(slice(None), part)).sum(axis=(1, 2))

    best = np.argmin(sum(pool.blocks(turn_and_score, len(points), ROWS_PER_TASK)))
    left = errors(best, slice(None))
    coefficients = whiten @ (axes @ slopes[best])
    return RBFExpansion(gamma, centres, coefficients.T.copy()), targets - left / scale


def _fit(estimator: Any, args: FitArgs) -> None:
    with fitting(estimator, args) as fit, one_blas_thread():  # Its last bits depend on its threads.
        train = read_training(estimator, args, config_from(InputConfig, estimator), fit)
        assert train.binned and train.encoder
        bins, encoder = train.binned.bins, train.encoder
        train = train.at_most(_MAX_ROWS)
        y, weight = train.y, train.weight_or_ones() / train.weight_or_ones().mean()
        targets, sizes = y.reshape(len(y), -1).astype(float), target_sizes(train)
        if args.has_classes and y.ndim == 1:
            targets = (targets == np.arange(train.n_classes)).astype(float)
        mean = targets[0] + np.average(targets - targets[0], 0, weight)
        coordinates = Coordinates.learn(train, bins, (targets - mean) / sizes)
        points = coordinates.of(train.matrix, train.rows)
        landmarks = coordinates.of(train.matrix, train.at_most(estimator.n_landmarks).rows)
        expansion, left_out = fit_expansion(
            points, (targets - mean) / sizes, weight, landmarks, fit.pool
        )
        expansion = replace(expansion, coefficients=expansion.coefficients * sizes[:, None])
        model = KernelModel(encoder, coordinates, mean, expansion)
        if args.has_classes:
            model = replace(model, sharpness=_best_sharpness(mean + left_out, y, weight))
        estimator._model = model
        left_out = mean + left_out * sizes
        if train.matrix_as_new:  # New rows have better target statistics than training rows.
            left_out += model.raw(train.as_new(), fit.pool) - model.raw(train, fit.pool)
        left_out = _responses(estimator, left_out)
        publish_responses(
            estimator,
            train.as_new(),
            left_out,
            lambda rows: _responses(estimator, model.raw(rows, fit.pool)),
        )


def _responses(estimator: Any, raw: Array) -> Array:
    """Return predictions, or the probabilities of classes or of each label's second."""
    classes, sharpness = vars(estimator).get("classes_"), estimator._model.sharpness
    if isinstance(classes, list):
        return expit(sharpness * (2 * raw - 1))
    return raw if classes is None else softmax(raw * sharpness, axis=1)


def _best_sharpness(left_out: Array, y: Array, weight: Array) -> float:
    if y.ndim == 2:
        both = np.column_stack([1 - left_out.ravel(), left_out.ravel()])
        return _best_sharpness(both, y.ravel(), weight.repeat(y.shape[1]))

    def loss(sharpness: float) -> float:
        return -log_softmax(sharpness * left_out, axis=1)[np.arange(len(y)), y] @ weight

    return float(minimize_scalar(loss, bounds=(0, 30), options={"xatol": 0.01}).x)


def _raw(estimator: Any, X: Any) -> Array:
    rows = read_rows(estimator, X)
    with thread_pool(estimator) as pool:
        return estimator._model.raw(rows, pool)


@saved_as("smoother")
class NystroemRidge(ClassifierMixin, BaseEnsemble):
    """Kernel ridge regression on each class's indicator, then a softmax with one temperature.

    `n_landmarks` is the number of training rows on which the kernel is centred.
    """

    classes_: Array
    oob_score: ClassVar = True

    def __init__(
        self,
        *,
        n_landmarks: int = 300,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_landmarks = n_landmarks
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        _fit(self, FitArgs(X, y, sample_weight, has_classes=True, takes_several=True))
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return probabilities_of(_responses(self, _raw(self, X)), IDENTITY, self.classes_)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        return labels_of(_raw(self, X), self.classes_, 0.5)

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())


@saved_as("smoother regressor")
class NystroemRidgeRegressor(RegressorMixin, BaseEnsemble):
    """Kernel ridge regression, with its penalty chosen by leaving one row out."""

    oob_score: ClassVar = True

    def __init__(
        self, *, n_landmarks: int = 300, random_state: Any = None, n_jobs: int | None = None
    ) -> None:
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        _fit(self, FitArgs(X, y, sample_weight, takes_several=True))
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's prediction."""
        return squeezed(_raw(self, X))

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())
