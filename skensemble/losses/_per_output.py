"""Several losses side by side: one for each target, or for each quantile of one target."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skensemble._runtime.jit import Array
from skensemble.losses._base import Loss


@dataclass(eq=False)
class PerOutput(Loss):
    """The sum of each loss on its own column of `raw`, times its factor."""

    losses: list[Loss]
    factors: Array | None = None

    def __post_init__(self) -> None:
        self.has_hessian, self.max_step = self.losses[0].has_hessian, self.losses[0].max_step

    def value(self, y: Array, raw: Array) -> Array:
        return self._weighted(self.values(y, raw)).sum(axis=0)

    def values(self, y: Array, raw: Array) -> Array:
        """Return a row of losses for each output."""
        return self._by_output([loss.value(*own) for loss, *own in self._batches(y, raw)])

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        found = [
            np.broadcast_arrays(*loss.derivatives(*own)) for loss, *own in self._batches(y, raw)
        ]
        gradient, hessian = (self._weighted(self._by_output(own)) for own in zip(*found))
        return gradient.T.reshape(raw.shape), hessian.T.reshape(raw.shape)

    def inverse_link(self, raw: Array) -> Array:
        return np.column_stack([loss.inverse_link(own) for loss, own in zip(self.losses, raw.T)])

    def check(self, y: Array) -> None:
        for loss, own in self._columns(y):
            loss.check(own)

    def adapt(self, y: Array, raw: Array, weight: Array | None) -> Self:
        if type(self.losses[0]).adapt is Loss.adapt:
            return self
        return replace(
            self, losses=[loss.adapt(*own, weight) for loss, *own in self._columns(y, raw)]
        )

    def start(self, y: Array, offset: Array, weight: Array) -> Array:
        return np.array([loss.start(*own, weight) for loss, *own in self._columns(y, offset)])

    def leaf_values_of(
        self, outputs: Iterable[int], y: Array, raw: Array, weight: Array, leaves: Array
    ) -> list[Array]:
        """Return `leaf_values` of some outputs. `leaves` has a column for each, or one for all."""
        columns = list(self._columns(y, raw, leaves))
        chosen = (columns[k] for k in outputs)
        return [loss.leaf_values(y, raw, weight, leaves) for loss, y, raw, leaves in chosen]

    def _columns(self, *arrays: Array) -> Iterator[Any]:
        """Yield each loss with its column of each array. All share an array that has only one."""
        return zip(self.losses, *(a.T if a.ndim == 2 else [a] * len(self.losses) for a in arrays))

    def _batches(self, y: Array, raw: Array) -> Iterator[Any]:
        """As `_columns`, but a loss that serves all targets gets them end to end, in one call."""
        if y.ndim == 2 and len(set(map(id, self.losses))) == 1:
            return iter([(self.losses[0], y.ravel("F"), raw.ravel("F"))])
        return self._columns(y, raw)

    def _by_output(self, batches: Sequence[Array]) -> Array:
        return np.reshape(batches[0] if len(batches) == 1 else batches, (len(self.losses), -1))

    def _weighted(self, by_output: Array) -> Array:
        return by_output if self.factors is None else by_output * self.factors[:, None]


class Quantiles(PerOutput):
    """Pinball losses, whose predictions are sorted so that they never cross.

    That can only lower their summed loss (Chernozhukov, Fernández-Val and Galichon, 2010).
    """

    @property
    def levels(self) -> Array:
        return np.array([vars(loss)["quantile"] for loss in self.losses])

    @property
    def ranks(self) -> Array:
        """The place of each quantile among them all."""
        return np.argsort(np.argsort(self.levels, kind="stable"))

    def inverse_link(self, raw: Array) -> Array:
        return np.sort(raw.reshape(len(raw), -1), axis=1)[:, self.ranks]


def one_of_its_losses(loss: Loss) -> Loss:
    return loss.losses[0] if isinstance(loss, PerOutput) else loss
