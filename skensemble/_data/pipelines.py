"""Estimators inside scikit-learn's wrappers."""

from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

Thresholded = FixedThresholdClassifier | TunedThresholdClassifierCV


def layers_of(model: Any) -> Iterator[Any]:
    """Yield a model, and in turn the estimator in each wrapper whose scores are that one's."""
    yield model
    if isinstance(model, FrozenEstimator):  # First, as it has the attributes of what it holds.
        yield from layers_of(model.estimator)
    elif hasattr(model, "best_estimator_"):
        yield from layers_of(model.best_estimator_)
    elif isinstance(model, Pipeline):
        yield from layers_of(model[-1])
    elif isinstance(model, Thresholded):
        yield from layers_of(getattr(model, "estimator_", model.estimator))


def steps_before(model: Any) -> list[tuple[str, Any]]:
    """Return the steps that X goes through. imbalanced-learn's samplers act only in `fit`."""
    pipelines = [layer for layer in layers_of(model) if isinstance(layer, Pipeline)]
    steps = [pair for pipeline in pipelines for pair in pipeline.steps[:-1]]
    return [(name, step) for name, step in steps if hasattr(step, "transform")]


def unwrap(model: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the estimator inside all such wrappers, and X as it reaches that estimator."""
    for _, step in steps_before(model) if X is not None else ():
        X = step.transform(X)
    return [*layers_of(model)][-1], X
