"""Neural networks on raw tables: the default stack's member for smooth, intricate targets.

Each of a few networks stops on the fold that it leaves out. So one fit gives both a mean of them
for new rows, and out-of-bag predictions for the training rows.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from skensemble._bagging.results import publish_responses
from skensemble._data.categories import MAX_FLAGGED
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import assign_folds
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._data.target_encoding import EncodingConfig
from skensemble._estimator.base import BaseEnsemble, thread_pool, with_several_targets
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_rows, read_training
from skensemble._model.links import IDENTITY, labels_of, probabilities_of, squeezed
from skensemble._model.networks import NetworkEnsemble, NetworkInputs
from skensemble._model.serialisation import saved_as
from skensemble._network.examples import Outputs
from skensemble._network.layers import Network
from skensemble._network.training import Schedule, train_network
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool

_HIDDEN, _RATE, _MAX_STEPS, _PATIENCE = [96, 96, 96], 0.005, 20_000, 5
_DECAY, _DECAY_ROWS = 0.1, 3000  # Past so many rows, a regression's weight decay falls with them.
_MAX_ROWS, _MAX_TARGET_CELLS, _MAX_VALIDATION_ROWS = 100_000, 2**23, 2000
_INPUT: dict[str, Any] = {"max_categories": MAX_FLAGGED, "encoding": EncodingConfig(counts=True)}


def _fit(estimator: Any, args: FitArgs) -> None:
    with fitting(estimator, args) as fit, one_blas_thread():
        train = read_training(estimator, args, config_from(InputConfig, estimator, **_INPUT), fit)
        assert train.encoder
        size, outputs = min(_MAX_ROWS, _MAX_TARGET_CELLS // train.n_outputs), Outputs.of(train)
        sample = train.at_most(size // 5)
        inputs = NetworkInputs.learn(sample, outputs.examples(np.empty(0), sample).targets)
        model, folds = (
            NetworkEnsemble(train.encoder, inputs, outputs, []),
            _folds(train, estimator.n_folds, fit.seed),
        )

        def fit_fold(fold: int) -> tuple[Network, Array]:
            left_out = train.take(folds == fold).as_new()
            rest = train.take(folds != fold) or train  # One row or group has nothing to spare.
            rows = rest.at_most(size), left_out.at_most(_MAX_VALIDATION_ROWS)
            examples, held_out = (outputs.examples(inputs.of(own), own) for own in rows)
            decay = _DECAY * (1 if train.n_classes else min(1, _DECAY_ROWS / len(rest)))
            schedule = Schedule.for_rows(len(rest), _HIDDEN, _RATE, decay, _MAX_STEPS, _PATIENCE)
            network, _ = train_network(
                examples, held_out, schedule, derive(fit.seed, fold), fit.pool
            )
            fit.progress.check()
            return network, replace(model, networks=[network]).responses(left_out, ThreadPool(1))

        used, oob = np.unique(folds).tolist(), np.empty((len(train), train.n_outputs))
        for fold, (network, found) in zip(used, fit.pool.stream(fit_fold, used, train.n_cells)):
            model.networks.append(network)
            oob[folds == fold] = found
        estimator._model = model

        def respond(rows: Dataset) -> Array:
            return _by_class(model.responses(rows, fit.pool), train.labels)

        publish_responses(estimator, train, _by_class(oob, train.labels), respond)


def _folds(train: Dataset, n_folds: int, seed: int) -> Array:
    rows = train if train.groups is None or np.ptp(train.groups) else replace(train, groups=None)
    return assign_folds(rows, max(n_folds, 2), train.n_classes > 0, np.random.default_rng(seed))


def _by_class(found: Array, classes: Any) -> Array:
    """One target gets a column for each of its classes, even if they are two."""
    if classes is None or isinstance(classes, list):
        return found
    return probabilities_of(squeezed(found), IDENTITY, classes)


def _responses(estimator: Any, X: Any) -> Array:
    rows = read_rows(estimator, X)
    with thread_pool(estimator) as pool:
        return _by_class(estimator._model.responses(rows, pool), vars(estimator).get("classes_"))


@saved_as("networks")
class NeuralNetworks(ClassifierMixin, BaseEnsemble):
    """The mean probabilities of `n_folds` multilayer perceptrons."""

    classes_: Array
    oob_score: ClassVar = True

    def __init__(
        self,
        *,
        n_folds: int = 5,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_folds = n_folds
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model."""
        _fit(
            self, FitArgs(X, y, sample_weight, groups=groups, has_classes=True, takes_several=True)
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return probabilities_of(_responses(self, X), IDENTITY, self.classes_)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        return labels_of(_responses(self, X), self.classes_, 0.5)

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())


@saved_as("networks regressor")
class NeuralNetworksRegressor(RegressorMixin, BaseEnsemble):
    """The mean prediction of `n_folds` multilayer perceptrons."""

    oob_score: ClassVar = True

    def __init__(
        self, *, n_folds: int = 5, random_state: Any = None, n_jobs: int | None = None
    ) -> None:
        self.n_folds = n_folds
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model."""
        _fit(self, FitArgs(X, y, sample_weight, groups=groups, takes_several=True))
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's prediction."""
        return squeezed(_responses(self, X))

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())
