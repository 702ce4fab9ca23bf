"""What tree boosters minimise. An objective gives the baseline, the derivatives and the score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from skensemble._boosting.several import Balance, for_each_target
from skensemble._data.dataset import Dataset, condensed
from skensemble._data.exact import target_sums
from skensemble._data.holdout import strata_of
from skensemble._data.target_encoding import TargetTransform
from skensemble._estimator.fitting import FitContext
from skensemble._estimator.scoring import Scorer, raw_scorer
from skensemble._model.links import Link, LossLink, squeezed
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._per_output import PerOutput, one_of_its_losses
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Gamma, Poisson, Tweedie

MAX_SCORED_ROWS = 10_000
CELLS_PER_TASK = 2**15
_NO_WEIGHTS = np.empty(0)
# Too little to split rows of equal gradients, whose gain then stays under the engine's noise.
_JITTER = 1e-7

#: Takes raw scores, and writes each output's weighted gradients and Hessians into an array.
#: Returns the loss that they are of, as some adapt from round to round.
Differentiator = Callable[[Array, Array, ThreadPool], Loss]


class Objective(Protocol):
    """`LossObjective` is one, and `LambdaRank` another."""

    @property
    def loss(self) -> Loss: ...
    @property
    def scored_loss(self) -> Loss | None: ...
    @property
    def baseline(self) -> Array: ...
    @property
    def link(self) -> Link: ...
    @property
    def has_classes(self) -> bool: ...
    @property
    def softmax_size(self) -> int: ...
    @property
    def loss_by_output(self) -> PerOutput | None:
        """What rounds are scored by, if each output can be scored alone."""

    @property
    def sizes(self) -> Array:
        """The units in which the outputs' gradients count alike."""

    def accumulator(self, rows: Dataset, pool: ThreadPool) -> RunningSum: ...
    def differentiator(self, rows: Dataset) -> Differentiator: ...
    def scorer(self, rows: Dataset) -> Scorer: ...
    def rows_to_score(self, rows: Dataset) -> Any: ...


@dataclass(frozen=True)
class LossObjective:
    loss: Loss
    #: Scores of different rounds compare only if a loss that adapts is held still for them.
    scored_loss: Loss
    baseline: Array
    earlier: Sequence[Any] = ()  # The stages that a warm start adds to.
    scoring: Any = None
    uses_hessian: bool = True  # Otherwise every row's is 1, which gives least-squares trees.
    breaks_ties: bool = False  # Whether to split unequal gradients even if no split gains.
    balance: Balance | None = None  # Of several regression outputs.

    @classmethod
    def fit(
        cls, loss: Loss, train: Dataset, fit: FitContext, from_zero: bool = False, **options: Any
    ) -> Self:
        """Start from the best constant or from zero, or from where the last fit ended."""
        loss = for_each_target(loss, train)
        if isinstance(loss, PerOutput) and not train.n_classes:
            options["balance"] = Balance.of(loss, train)
        if last := fit.checkpoint:
            if repr(fit.earlier.link.loss) != repr(loss):
                raise ValueError(f"With warm_start, the loss must stay {fit.earlier.link.loss!r}.")
            assert last.scored_loss is not None and last.baseline is not None
            return cls(loss, last.scored_loss, last.baseline, fit.earlier_stages(), **options)
        if train.offset is None and starts_from_sums(loss):
            train = condensed(target_sums(train.y, train.weight, train.n_classes), train.classes)
        return cls.starting_on(loss, train, from_zero, **options)

    @classmethod
    def starting_on(
        cls, loss: Loss, rows: Dataset, from_zero: bool = False, **options: Any
    ) -> Self:
        baseline = np.zeros(count_outputs(loss, rows))
        if not from_zero:
            baseline += loss.start(rows.y, RunningSum(baseline, rows).raw, rows.weight_or_ones())
        scored_loss = loss.adapt(rows.y, RunningSum(baseline, rows).raw, rows.weight)
        if isinstance(scored_loss, PerOutput):
            factors = options["balance"].shares if rows.y.ndim == 2 and not rows.n_classes else 1.0
            scored_loss = replace(
                scored_loss, factors=np.ones(baseline.size) * factors / baseline.size
            )
        return cls(loss, scored_loss, baseline, **options)

    @property
    def link(self) -> Link:
        return LossLink(self.loss)

    @property
    def has_classes(self) -> bool:
        return isinstance(one_of_its_losses(self.loss), ClassificationLoss)

    @property
    def softmax_size(self) -> int:
        """How many of the outputs are classes under one softmax, or else 1."""
        return 1 if isinstance(self.loss, PerOutput) else self.baseline.size

    @property
    def loss_by_output(self) -> PerOutput | None:
        loss = self.scored_loss
        return loss if isinstance(loss, PerOutput) and self.scoring is None else None

    @property
    def sizes(self) -> Array:
        return self.balance.sizes if self.balance else np.ones(self.baseline.size)

    def accumulator(self, rows: Dataset, pool: ThreadPool) -> RunningSum:
        return RunningSum.after(self.earlier, self.baseline, rows, pool)

    def scorer(self, rows: Dataset) -> Scorer:
        return raw_scorer(self.scoring, rows, self.link, self.scored_loss.value)

    def rows_to_score(self, rows: Dataset) -> Any:
        """Scoring every training row every round would take a good part of the fit."""
        if len(rows) <= MAX_SCORED_ROWS:
            return slice(None)
        # Evenly through the targets, the ends included, so that even a rare class is there.
        y = strata_of(rows).astype(np.uint16) if self.has_classes else rows.target_keys()
        order = np.argsort(y, kind="stable")
        picked = order[np.linspace(0, len(rows) - 1, MAX_SCORED_ROWS).astype(np.intp)]
        if self.has_classes:
            picked = np.append(picked, order[np.cumsum(np.bincount(y)) - 1])
        return np.unique(picked)

    @property
    def weighted_loss(self) -> Loss:
        """The loss whose derivatives the trees are grown on."""
        if self.balance and isinstance(self.loss, PerOutput):
            return replace(self.loss, factors=self.balance.weights)
        return self.loss

    def differentiator(self, rows: Dataset) -> Differentiator:
        weighted = self.weighted_loss

        def differentiate(raw: Array, out: Array, pool: ThreadPool) -> Loss:
            loss = weighted.adapt(rows.y, squeezed(raw), rows.weight)

            def work(part: slice) -> None:
                weight = None if rows.weight is None else rows.weight[part]
                self.write_derivatives(loss, rows.y[part], raw[part], weight, out, part.start)

            pool.blocks(work, len(rows), CELLS_PER_TASK // len(out))
            return loss

        return differentiate

    def write_derivatives(
        self, loss: Loss, y: Array, raw: Array, weight: Array | None, out: Array, first: int = 0
    ) -> None:
        """Write each output's weighted gradients and Hessians into ``out[output, first:]``."""
        gradient, hessian = loss.derivatives(y, squeezed(raw))
        hessian = self.curvature(
            np.asarray(hessian) if np.ndim(hessian) else np.full(len(y), hessian)
        )
        gradient = np.ascontiguousarray(np.asarray(gradient).T, float).reshape(raw.shape[::-1])
        hessian = np.ascontiguousarray(hessian.T, float).reshape(gradient.shape)
        weight = _NO_WEIGHTS if weight is None else np.ascontiguousarray(weight, float)
        jitter = _JITTER * self.breaks_ties
        _interleave(gradient, hessian, weight, jitter, out.reshape(len(out), -1), first)

    def curvature(self, hessian: Array) -> Array:
        """Return what the trees are to take as each row's Hessian."""
        if not (self.uses_hessian and self.loss.has_hessian):
            return np.ones(np.shape(hessian))
        # The classes' trees all step at once. Twice the diagonal bounds the full Hessian.
        return 2 * hessian if self.softmax_size > 1 else hessian


def count_outputs(loss: Loss, rows: Dataset) -> int:
    return len(loss.losses) if isinstance(loss, PerOutput) else rows.n_outputs


def starts_from_sums(loss: Loss) -> bool:
    """Whether the best constant depends only on the classes' weights, or on the mean."""
    is_for_the_mean = type(loss) in (SquaredError, Tweedie, Poisson, Gamma)
    adapts = type(loss).adapt is not Loss.adapt
    return not adapts and (isinstance(loss, ClassificationLoss) or is_for_the_mean)


def check_targets(loss: Loss, *datasets: Dataset | None) -> None:
    for rows in datasets:
        if rows is not None:
            for_each_target(loss, rows).check(rows.y)


@dataclass(frozen=True)
class OffsetTransform(TargetTransform):
    """With an offset, a category is encoded by the Newton step that its rows ask for."""

    loss: Loss
    baseline: Any

    @property
    def centre(self) -> float:
        return super().centre if self.baseline is None else 0.0

    def __call__(self, rows: Dataset) -> tuple[Array, Array]:
        assert rows.offset is not None
        if self.baseline is None:  # With the identity link, the plain residual serves.
            return super().__call__(replace(rows, y=rows.y - rows.offset))
        gradient, hessian = self.loss.derivatives(rows.y, rows.offset + self.baseline)
        floor = 1e-9 * np.max(hessian) or 1.0
        hessian = np.maximum(hessian, floor) if self.loss.has_hessian else np.ones(len(rows))
        return (-gradient / hessian)[:, None], rows.weight_or_ones() * hessian


def target_transform(loss: Loss, rows: Dataset) -> TargetTransform:
    """Say what a target encoding of these rows is to average."""
    if rows.offset is None or rows.n_outputs > 1 or isinstance(loss, PerOutput):
        return TargetTransform.of(rows)
    loss.check(rows.y)
    if type(loss).inverse_link is Loss.inverse_link:
        return OffsetTransform(0, rows.y - rows.offset, loss, None)
    return OffsetTransform(0, rows.y, loss, loss.start(rows.y, rows.offset, rows.weight_or_ones()))


@kernel
def _interleave(
    gradient: Array, hessian: Array, weight: Array, jitter: float, out: Array, first: int
) -> None:
    """Also nudge each gradient by `jitter`, or else no split of a balanced XOR would gain."""
    for output in range(len(out)):
        own, g, h = out[output, 2 * first :], gradient[output], hessian[output]
        for k in range(g.size):
            factor, row = weight[k] if weight.size else 1.0, first + k
            noise = np.int32(row * (row * 0x9E3779B1 + 0x7F4A7C15))  # A hash that vectorises.
            nudge = 1 + jitter * 2.0**-32 * noise
            own[U(2 * k)], own[U(2 * k + 1)] = g[k] * factor * nudge, h[k] * factor
