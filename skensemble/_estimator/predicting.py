"""The predictions of a fitted estimator, from its model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._estimator.base import check_fitted, thread_pool
from skensemble._estimator.inputs import read_rows
from skensemble._estimator.rules import real
from skensemble._model.quantiles import by_target
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.predict.predictor import FEW_ROWS

_ROWS_TO_DERIVE = 2**16  # At a time, since derived columns need a copy of those rows.


def raw_scores(estimator: Any, X: Any, offset: Any = None) -> Array:
    """Return the model's scores, with a column per output."""
    model = vars(estimator).get("_model")
    is_plain = offset is None and isinstance(model, TreeEnsemble) and model.encoder.takes_as_is(X)
    if is_plain and "_initial" not in vars(estimator) and 0 < len(X) <= FEW_ROWS:
        return estimator._model.raw_of_array(X)
    if is_plain and model.encoder.derived and len(X) > _ROWS_TO_DERIVE:
        blocks = np.split(X, range(_ROWS_TO_DERIVE, len(X), _ROWS_TO_DERIVE))
        return np.concatenate([raw_scores(estimator, block) for block in blocks])
    rows = _with_initial_scores(estimator, X, offset)
    # Even counting the cores would take a tenth of one row's time.
    with thread_pool(estimator) if len(rows) > 1 else ThreadPool(1) as pool:
        return estimator._model.raw(rows, pool)


def staged_raw_scores(estimator: Any, X: Any, offset: Any = None) -> Iterator[Array]:
    """Yield the scores after each round, as a vector if there is one output."""
    rows = _with_initial_scores(estimator, X, offset)
    accumulator = estimator._model.accumulator(rows)
    for stage in estimator._model.stages():
        with thread_pool(estimator) as pool:
            accumulator.add(stage, pool)
        yield accumulator.raw.copy()


def _with_initial_scores(estimator: Any, X: Any, offset: Any) -> Dataset:
    rows, initial = read_rows(estimator, X, offset), vars(estimator).get("_initial")
    return replace(rows, offset=initial.scores(X, rows.offset)) if initial else rows


def log_of(probabilities: Any) -> Any:
    if isinstance(probabilities, list):
        return [*map(log_of, probabilities)]
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def predict_quantiles(estimator: Any, X: Any, quantiles: Any) -> Array:
    levels = np.asarray(quantiles, float)
    if levels.ndim > 1 or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"quantiles must be numbers between 0 and 1, got {quantiles!r}.")
    values = _quantiles(estimator, X, lambda _: np.atleast_1d(levels))
    return values if levels.ndim else values[..., 0]


def predict_interval(estimator: Any, X: Any, coverage: float) -> Array:
    if not real(0, 1, "()").allows(coverage):
        raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
    return _quantiles(estimator, X, lambda own: (1 + own.nominal(coverage) * np.array([-1, 1])) / 2)


def _quantiles(estimator: Any, X: Any, levels_for: Callable[[Any], Array]) -> Array:
    """Return rows × levels, or rows × targets × levels."""
    rows = read_rows(estimator, X)
    with thread_pool(estimator) as pool:
        found = [
            own.predict(estimator._model, rows, levels_for(own), pool, target)
            for target, own in enumerate(by_target(estimator._quantiles))
        ]
    return found[0] if len(found) == 1 else np.stack(found, axis=1)


def tree_ensemble(estimator: Any) -> TreeEnsemble:
    """Return the model that explanations and exports work from."""
    if hasattr(estimator, "__sklearn_is_fitted__"):
        check_fitted(estimator)
    if not isinstance(getattr(estimator, "_model", None), TreeEnsemble):
        raise TypeError(
            f"This needs a sum or mean of skensemble's own trees, which {type(estimator).__name__} "
            "is not. Nor are stacks, blends, ensembles of other estimators or AdaBoost.R2's median."
        )
    if "_initial" in vars(estimator):
        raise TypeError(
            "This needs a sum of trees alone, but the model starts from its init estimator. Put "
            "that one's scores in an offset_column instead."
        )
    return estimator._model
