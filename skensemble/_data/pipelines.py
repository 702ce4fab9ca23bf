"""Estimators inside scikit-learn's wrappers."""

from typing import Any

from sklearn.pipeline import Pipeline


def unwrap(model: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the estimator inside searches and pipelines, and X as it reaches that estimator."""
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = X if X is None or step in (None, "passthrough") else step.transform(X)
        return unwrap(model[-1], X)
    return model, X
