"""Log loss, for two classes or more. Most fits spend time here, so it is compiled."""

import numpy as np
from scipy.special import expit, softmax

from skensemble._runtime.elementary import exp, log
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble.losses._base import ClassificationLoss, newton_steps

_TINY = 1e-16  # The least Hessian, and the least prior of a class.


class LogLoss(ClassificationLoss):
    """Minus the log of the true class's probability. Its name is ``"log_loss"``.

    With two classes ``raw`` is the log-odds. With more it has a column per class, the
    probabilities are its softmax, and the Hessian is the diagonal one.
    """

    def value(self, y: Array, raw: Array) -> Array:
        y, raw, values = *_plain(y, raw), np.empty(len(y))
        if raw.ndim == 1:
            _binary_values(y, raw, values)
        else:
            _multiclass_values(y, raw, np.empty_like(raw), values)
        return values

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        y, raw = _plain(y, raw)
        gradient, hessian = np.empty(raw.shape), np.empty(raw.shape)
        if raw.ndim == 1:
            _binary(y, raw, gradient, hessian)
        else:
            _multiclass(y, raw, gradient, hessian, np.empty(y.size))
        return gradient.T, hessian.T

    def inverse_link(self, raw: Array) -> Array:
        """Turn raw scores into the probability of class 1, or of every class."""
        return expit(raw) if raw.ndim == 1 else softmax(raw, axis=1)

    def check(self, y: Array) -> None:
        """Accept any number of classes."""

    def start(self, y: Array, offset: Array, weight: Array) -> float | Array:
        if offset.any():
            return super().start(y, offset, weight)
        totals = np.bincount(y, weight, 2 if offset.ndim == 1 else offset.shape[1])
        priors = np.log(np.maximum(totals / totals.sum(), _TINY))
        return priors[1] - priors[0] if offset.ndim == 1 else priors - priors.mean()

    def leaf_values(self, y: Array, raw: Array, weight: Array, leaves: Array) -> Array:
        """Return one Newton step per leaf. With K classes, `leaves` has a column for each."""
        if raw.ndim == 1:
            return super().leaf_values(y, raw, weight, leaves)
        gradient, hessian = (d.T * weight for d in self.derivatives(y, raw))
        steps = np.zeros((leaves.max() + 1, raw.shape[1]))
        for k, column in enumerate(map(newton_steps, gradient, hessian, leaves.T)):
            steps[: column.size, k] = column
        return steps * (1 - 1 / raw.shape[1])


def _plain(y: Array, raw: Array) -> tuple[Array, Array]:
    """Give `raw` a row per class, along which the kernels' loops vectorise."""
    y, raw = np.ascontiguousarray(y, np.int32), np.asarray(raw, float)
    if len(y) != len(raw) or (raw.ndim == 2 and not 0 <= y.min() <= y.max() < raw.shape[1]):
        raise ValueError("y must give, for each row of raw, the position of its class.")
    return y, np.ascontiguousarray(raw.T)


@kernel
def _binary_values(y: Array, raw: Array, values: Array) -> None:
    for i in range(y.size):
        against = -raw[i] if y[i] else raw[i]
        values[i] = max(against, 0.0) + log(1 + exp(-abs(against)))


@kernel
def _binary(y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
    for i in range(y.size):
        odds = exp(-raw[i] if y[i] else raw[i])  # Of the wrong class.
        right = 1 / (1 + odds)
        gradient[i] = -odds * right if y[i] else odds * right
        hessian[i] = max(odds * right * right, _TINY)


@inline
def _exponentiate(raw: Array, out: Array, totals: Array) -> None:
    """Fill `out` with exp(raw) over each column's largest, and `totals` with its columns' sums."""
    for i in range(totals.size):
        totals[i] = raw[0, i]
    for k in range(len(raw)):
        for i in range(totals.size):
            totals[i] = max(totals[i], raw[k, i])
    for k in range(len(raw)):
        for i in range(totals.size):
            out[k, i] = exp(raw[k, i] - totals[i])
    for i in range(totals.size):
        totals[i] = 0
    for k in range(len(raw)):
        for i in range(totals.size):
            totals[i] += out[k, i]


@kernel
def _multiclass_values(y: Array, raw: Array, scratch: Array, values: Array) -> None:
    _exponentiate(raw, scratch, values)
    for i in range(y.size):
        values[i] = log(values[i] / scratch[U(y[i]), i])


@kernel
def _multiclass(y: Array, raw: Array, gradient: Array, hessian: Array, scales: Array) -> None:
    _exponentiate(raw, gradient, scales)
    for i in range(y.size):
        scales[i] = 1 / scales[i]
    for k in range(len(raw)):
        for i in range(y.size):
            p = gradient[k, i] * scales[i]
            gradient[k, i], hessian[k, i] = p - (y[i] == k), max(p * (1 - p), _TINY)
