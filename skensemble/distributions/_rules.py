"""Scoring rules: a distribution's score, and its gradient in the rule's own geometry."""

from dataclasses import dataclass

import numpy as np

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution


@dataclass(frozen=True)
class ScoringRule:
    distribution: Distribution
    name: str  # "log" or "crps".

    def __post_init__(self) -> None:
        if not hasattr(self.distribution, f"{self.name}_gradient"):
            raise ValueError(
                f"The distribution {self.distribution!r} cannot be fitted by CRPS. "
                'Use scoring_rule="log".'
            )

    def score(self, y: Array, theta: Array) -> Array:
        method = "log_score" if self.name == "log" else self.name
        return getattr(self.distribution, method)(y, theta)

    def natural_gradient(self, y: Array, theta: Array) -> Array:
        gradient = getattr(self.distribution, f"{self.name}_gradient")(y, theta)
        metric = getattr(self.distribution, f"{self.name}_metric")(theta)
        if metric.ndim == 2:
            return gradient / metric
        return np.linalg.solve(metric.T, gradient.T[:, :, None])[:, :, 0].T
