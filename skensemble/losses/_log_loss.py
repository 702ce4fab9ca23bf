"""Log loss, for two classes or more. Most fits spend time here, so it is compiled."""

import numpy as np
from scipy.special import expit, softmax

from skensemble._runtime.elementary import exp, log
from skensemble._runtime.jit import Array, inline, kernel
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
        gradient, hessian = np.empty((2, *raw.shape))
        (_binary if raw.ndim == 1 else _multiclass)(*_plain(y, raw), gradient, hessian)
        return gradient, hessian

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
    y, raw = np.ascontiguousarray(y, np.int32), np.ascontiguousarray(raw, float)
    if len(y) != len(raw) or (raw.ndim == 2 and not 0 <= y.min() <= y.max() < raw.shape[1]):
        raise ValueError("y must give, for each row of raw, the position of its class.")
    return y, raw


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
def _exponentiate(raw: Array, out: Array) -> None:
    """Fill `out` with exp(raw), each row divided by its largest."""
    for i in range(len(raw)):
        top = raw[i, 0]
        for k in range(raw.shape[1]):
            top = max(top, raw[i, k])
        for k in range(raw.shape[1]):
            out[i, k] = raw[i, k] - top
    for cell in range(out.size):
        out.flat[cell] = exp(out.flat[cell])


@inline
def _row_sum(array: Array, row: int) -> float:
    total = 0.0
    for k in range(array.shape[1]):
        total += array[row, k]
    return total


@kernel
def _multiclass_values(y: Array, raw: Array, scratch: Array, values: Array) -> None:
    _exponentiate(raw, scratch)
    for i in range(y.size):
        values[i] = log(_row_sum(scratch, i) / scratch[i, y[i]])


@kernel
def _multiclass(y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
    _exponentiate(raw, gradient)
    for i in range(y.size):
        scale = 1 / _row_sum(gradient, i)
        for k in range(raw.shape[1]):
            p = gradient[i, k] * scale
            gradient[i, k], hessian[i, k] = p, max(p * (1 - p), _TINY)
        gradient[i, y[i]] -= 1
