"""From a model's raw scores to predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution
from skensemble.distributions._categorical import Categorical
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._exponential import Exponential
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._per_output import PerOutput, Quantiles, one_of_its_losses
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Tweedie

_FORMULAS = {
    Loss.inverse_link: ("identity", 1),
    Tweedie.inverse_link: ("exp", 1),
    ClassificationLoss.inverse_link: ("logistic", 1),
    LogLoss.inverse_link: ("logistic", 1),
    Exponential.inverse_link: ("logistic", 2),
}


@dataclass(frozen=True)
class Formula:
    """A link in terms that an export can follow: ``name(stretch * clip(raw, *bounds))``."""

    name: str | None  # "identity", "exp", "logistic", "softmax", or None if it is none of them.
    stretch: float = 1.0
    bounds: Array | None = None
    ranks: Array | None = None  # If given, the outputs are sorted, and then taken in this order.


@dataclass(frozen=True)
class LossLink:
    loss: Loss
    stretch: float = 1.0

    def __call__(self, raw: Array) -> Array:
        return self.loss.inverse_link(raw if self.stretch == 1 else self.stretch * raw)

    def formula(self, n_outputs: int) -> Formula:
        name, stretch = _FORMULAS.get(type(one_of_its_losses(self.loss)).inverse_link, (None, 1))
        is_softmax = name == "logistic" and n_outputs > 1 and not isinstance(self.loss, PerOutput)
        ranks = self.loss.ranks if isinstance(self.loss, Quantiles) else None
        return Formula("softmax" if is_softmax else name, stretch * self.stretch, ranks=ranks)


@dataclass(frozen=True)
class DistributionLink:
    """The raw scores are a distribution's parameters. It gives the mean, or probabilities."""

    distribution: Distribution
    bounds: Array  # The lowest and the highest value of each parameter.

    def __call__(self, raw: Array) -> Array:
        if not isinstance(self.distribution, Categorical):
            return self.distribution.mean(self.theta(raw))
        probabilities = self.distribution.frozen(self.theta(raw)).probabilities
        return probabilities[:, 1] if raw.ndim == 1 else probabilities

    def theta(self, raw: Array) -> Array:
        """Return the parameters, with a row for each."""
        return self.bounded(raw.reshape(len(raw), -1).T)

    def bounded(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.bounds[0, :, None]), self.bounds[1, :, None])

    def formula(self, n_outputs: int) -> Formula:
        return Formula(self.distribution.link, bounds=self.bounds)


Link = LossLink | DistributionLink
IDENTITY = LossLink(SquaredError())


def squeezed(raw: Array) -> Array:
    """Return scores as a vector, or with a column per output if there are several."""
    return raw[:, 0] if raw.shape[1] == 1 else raw


def probabilities_of(raw: Array, link: Link, classes: Any) -> Any:
    """Raw scores are one per row for two classes, and otherwise one per class.

    Several targets have a list of classes, a column each, and a list of probabilities.
    """
    if isinstance(classes, list):
        return [probabilities_of(p, IDENTITY, own) for p, own in zip(link(raw).T, classes)]
    if len(classes) == 1:
        return np.ones((len(raw), 1))
    p = link(raw)
    if raw.ndim > 1:
        return p
    both = np.empty((p.size, 2))
    both[:, 0], both[:, 1] = 1 - p, p
    return both


def best_class(raw: Array) -> Array:
    return (raw > 0).astype(np.intp) if raw.ndim == 1 else raw.argmax(axis=1)


def labels_of(raw: Array, classes: Any, threshold: float = 0.0) -> Array:
    """Of several targets, each gets its second class where its score is over the `threshold`."""
    if isinstance(classes, list):
        return classes[0].take((raw > threshold).astype(np.intp), mode="clip")
    return classes.take(best_class(raw), mode="clip")
