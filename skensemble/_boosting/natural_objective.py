"""What natural-gradient boosting minimises: a scoring rule of a distribution's parameters."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skensemble._boosting.calibration import WidthCorrection
from skensemble._data.dataset import Dataset
from skensemble._estimator.scoring import Scorer, raw_scorer
from skensemble._model.links import DistributionLink, squeezed
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble.distributions._categorical import Categorical
from skensemble.distributions._rules import ScoringRule

# One outlier has an enormous natural gradient in a logarithm. Steps in those are cut to this.
_MAX_LOG_STEP = 2.0
_MAX_DOUBLINGS, _MAX_HALVINGS = 4, 30
_FITTING_STEPS = 40  # For the marginal distribution, and for the correction of the width.


@dataclass(frozen=True)
class NaturalObjective:
    """`theta` has a row per parameter, and a column per row of data."""

    rule: ScoringRule
    link: DistributionLink
    baseline: Array
    scoring: Any

    @classmethod
    def fit(cls, rule: ScoringRule, train: Dataset, scoring: Any) -> Self:
        """Start from the marginal distribution, fitted by the same steps with no features."""
        distribution, offset = rule.distribution, np.zeros(len(train))
        offset = offset if train.offset is None else train.offset
        typical = train.mean(offset)
        y = (
            train.y / np.exp(offset - typical)
            if 0 in distribution.logs
            else train.y - offset + typical
        )
        guess = distribution.start(train.y if train.offset is None else y, train.weight_or_ones())
        link = DistributionLink(distribution, distribution.bounds(guess))
        objective, offsets = (
            cls(rule, link, guess, scoring),
            np.outer(np.eye(guess.size)[0], offset - typical),
        )
        shared, limits = link.bounded(guess[:, None]), objective.limits
        for _ in range(_FITTING_STEPS):
            pull = np.array([*map(train.mean, objective.natural_gradient(train, shared + offsets))])
            direction = -pull.clip(-limits, limits)[:, None]
            if not (scale := objective.line_search(train, shared + offsets, direction)[0]):
                break
            shared = link.bounded(shared + scale * direction)
        shared[0] -= typical
        return replace(objective, baseline=shared[:, 0])

    @property
    def has_classes(self) -> bool:
        return isinstance(self.rule.distribution, Categorical)

    @property
    def limits(self) -> Array:
        """The largest step in each parameter."""
        is_log = np.isin(np.arange(self.baseline.size), self.rule.distribution.logs)
        return np.where(is_log, _MAX_LOG_STEP, np.inf)

    def natural_gradient(self, rows: Dataset, theta: Array) -> Array:
        return self.rule.natural_gradient(rows.y, self.link.bounded(theta))

    def line_search(
        self, rows: Dataset, theta: Array, direction: Array, drawn: Array | None = None
    ) -> tuple[float, float]:
        """Double the step while that lowers the score, or else halve it until it does.

        Return the step, and the drawn rows' part of the score before it.
        """

        def score(scale: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                scores = self.rule.score(rows.y, self.link.bounded(theta + scale * direction))
                return rows.mean(scores if drawn is None else np.where(drawn, scores, 0))

        base, scale, best = score(0), 1.0, score(1)
        if best < base:
            while scale < 2**_MAX_DOUBLINGS and (further := score(2 * scale)) < best:
                scale, best = 2 * scale, further
            return scale, base
        return next((s for s in 0.5 ** np.arange(1, _MAX_HALVINGS) if score(s) < base), 0.0), base

    def accumulator(self, rows: Dataset, pool: ThreadPool) -> RunningSum:
        return RunningSum(self.baseline, rows, are_parameters=True)

    def scorer(self, rows: Dataset) -> Scorer:
        """Score a model as it will be once its width is corrected."""
        theta_of, correction = self.link.theta, self.width_correction()
        scorer = raw_scorer(
            self.scoring, rows, self.link, lambda y, raw: self.rule.score(y, theta_of(raw))
        )

        def score_corrected(raw: Array) -> float:
            correction.improve(rows, theta_of(raw))
            return scorer(squeezed(correction.apply(theta_of(raw)).T))

        return score_corrected

    def width_correction(self, rows: Dataset | None = None, raw: Any = None) -> WidthCorrection:
        """Return the correction that suits these held-out rows, or without them a neutral one."""
        correction = WidthCorrection(self.rule, self.baseline, self.link.bounds)
        if rows is not None:
            for _ in range(_FITTING_STEPS):
                correction.improve(rows, self.link.theta(raw))
        return correction
