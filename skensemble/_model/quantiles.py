"""What turns a fitted regressor into calibrated quantiles."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
from scipy.special import ndtr, ndtri

from skensemble._data.dataset import Dataset
from skensemble._model.ensembles import Ensemble, Stage, output_of
from skensemble._model.links import DistributionLink
from skensemble._model.quantile_forest import QuantileForest
from skensemble._model.residuals import Residuals
from skensemble._model.scaled_residuals import ScaledResiduals
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.predict.node_targets import NodeTargets

T = TypeVar("T")

_SUREST = 1e-15  # How near to 0 and 1 a distribution function is told from them.


class Deferred(Generic[T]):
    """Work that a fit leaves until its result is needed. Only that result is ever saved."""

    __match_args__ = ("value",)

    def __init__(self, value: T, work: Callable[[], T] | None = None) -> None:
        self._value, self._work = value, work

    @property
    def value(self) -> T:
        if work := self._work:
            self._value = work()
            self._work = None
        return self._value


@dataclass(frozen=True)
class BaggingQuantiles:
    """A quantile regression forest if there is one, and otherwise scaled residuals."""

    residuals: ScaledResiduals | None  # None if no row was left out twice.
    bounds: tuple[float, float]
    node_targets: NodeTargets | None
    forest: Deferred[QuantileForest | None]

    def nominal(self, coverage: float) -> float:
        """Return how far apart two levels must be for their quantiles to hold this share."""
        return self.forest.value.nominal(coverage) if self.forest.value else coverage

    def predict(
        self, model: Ensemble, rows: Dataset, levels: Array, pool: ThreadPool, target: int
    ) -> Array:
        if self.residuals is None:
            raise ValueError(
                "Quantiles are calibrated on rows that two members left out, and there are none. "
                "Leave oob_score and bootstrap on, raise n_estimators, or lower max_samples."
            )
        if isinstance(model, TreeEnsemble) and self.node_targets and self.forest.value:
            return self.forest.value.quantiles(model.trees, self.node_targets, rows, levels, pool)
        mean, squares = np.zeros((2, len(rows)))
        stages: Iterable[Stage] = model.stages()
        for count, stage in enumerate(stages, start=1):  # Welford's method.
            response = output_of(stage, rows, model.baseline.size, ThreadPool(1))[:, target]
            step = response - mean
            mean += step / count
            squares += step * (response - mean)
        variances = squares / (model.n_stages - 1)
        return self.residuals.quantiles(mean, variances, levels).clip(*self.bounds)


@dataclass(frozen=True)
class QuantilesByTarget:
    targets: list[BaggingQuantiles]


def by_target(quantiles: Any) -> list[Any]:
    """Return what gives the quantiles of each target, whether there are several or one."""
    return quantiles.targets if isinstance(quantiles, QuantilesByTarget) else [quantiles]


@dataclass(frozen=True)
class DistributionQuantiles:
    """The quantiles of predicted distributions, at levels that held-out rows have corrected."""

    scores: Residuals | None  # The level at which each held-out target lay, on the normal scale.
    shift: Array  # What was added to the baseline after that, to balance the total.

    @classmethod
    def learn(cls, forecasts: list[tuple[Dataset, Any]], shift: Array, seed: int) -> Self:
        """Take sets of held-out rows, each with its frozen distribution."""
        scores, weights, rng = [], [], np.random.default_rng(seed)
        for rows, forecast in forecasts:
            level = forecast.cdf(rows.y)
            if hasattr(forecast.dist, "pmf"):  # A count covers a range of levels.
                level -= rng.random(len(rows)) * forecast.pmf(rows.y)
            scores.append(ndtri(level.clip(_SUREST, 1 - _SUREST)))
            weights.append(rows.weight_or_ones())
        if not forecasts:
            return cls(None, shift)
        return cls(Residuals.of(np.concatenate(scores), np.concatenate(weights)), shift)

    def nominal(self, coverage: float) -> float:
        return coverage

    def predict(
        self, model: Ensemble, rows: Dataset, levels: Array, pool: ThreadPool, target: int
    ) -> Array:
        link = model.link
        assert isinstance(link, DistributionLink)
        forecast = link.distribution.frozen(link.theta(model.raw(rows, pool) - self.shift))
        if self.scores is not None:
            # Beyond what the held-out rows can tell, the distribution's own tails take over.
            known = levels.clip(*self.scores.levels[[0, -1]])
            scores = self.scores.at(known) + ndtri(levels) - ndtri(known)
            levels = ndtr(scores).clip(_SUREST, 1 - _SUREST)
        quantiles, lowest = forecast.ppf(levels[:, None]), forecast.support()[0]
        # Targets at the very end of the support, such as zeros, lay at level 0.
        is_at_end = (levels[:, None] < 2 * _SUREST) & np.isfinite(lowest)
        return np.where(is_at_end, lowest, quantiles).T
