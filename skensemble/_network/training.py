"""Training by AdamW (Loshchilov and Hutter, 2019), for as long as held-out rows say it gains.

What is scored and kept is a running mean of the latest weights. That does what lowering the rate
would, with no need to know beforehand how long training will take.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skensemble._network.examples import IDENTITY, LOGISTIC, SOFTMAX, Examples, responses
from skensemble._network.layers import Network, Units, forward, multiply, put_row
from skensemble._runtime.elementary import exp
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble._runtime.seeds import derive, draw_next
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import aligned_zeros

_MOMENTUM, _MEMORY = 0.9, 0.99
_TOLERANCE = 0.004  # A smaller gain, as a share of the loss, does not renew the patience.
_MAX_RISES = 3  # A loss that rises so many times in a row is overfitting, whatever the patience.
_RECENCY = 9  # The mean is of about the latest one in so many steps.


@dataclass(frozen=True)
class Schedule:
    hidden: list[int]
    batch_size: int  # A multiple of 4.
    learning_rate: float
    weight_decay: float
    steps_per_check: int
    max_checks: int
    patience: int  # In checks.

    @classmethod
    def for_rows(
        cls,
        n_rows: int,
        hidden: list[int],
        rate: float,
        decay: float,
        max_steps: int,
        patience: int,
    ) -> Self:
        """Batches grow with the table and the network. A check comes about once in an epoch."""
        batch_size = min(max(n_rows // 256 * 4, 16), 64 if max(hidden) < 64 else 128)
        n_steps = min(max(n_rows // batch_size, 50), max_steps // 20, 200)
        return cls(hidden, batch_size, rate, decay, n_steps, max_steps // n_steps, patience)


class _Adam(NamedTuple):
    weights: Array
    gradient: Array
    momentum: Array
    squares: Array
    mean: Array
    transposed: Array


def train_network(
    train: Examples, validation: Examples, schedule: Schedule, seed: int, pool: ThreadPool
) -> tuple[Network, float]:
    """Return the network that was best on the validation rows.

    Also return the share of a constant's loss that it saves there.
    """
    n_outputs = train.targets.shape[1]
    network = Network.at_random(train.inputs.shape[1], schedule.hidden, n_outputs, seed)
    adam = _Adam(*aligned_zeros((6, network.weights.size), np.float32))
    adam.weights[:], order = network.weights, np.arange(len(train.inputs))
    units = Units.of(network.widths, schedule.batch_size)
    settings = schedule.batch_size, schedule.learning_rate, schedule.weight_decay, derive(seed, 0)

    least, mark, last, n_rises, factors = np.inf, np.inf, np.inf, 0, np.ones(n_outputs)
    for check in range(schedule.max_checks):
        pool.check()
        steps = check * schedule.steps_per_check, (check + 1) * schedule.steps_per_check
        _descend(network.widths, adam, train, factors, order, units, *steps, *settings)
        latest = replace(network, weights=adam.mean.copy())
        found = responses(latest(validation.inputs, ThreadPool(1))[:, :n_outputs], train.link)
        loss, factors = _loss(found, validation)
        if loss < least or not check:
            least, best = loss, latest
        if least < mark * (1 - _TOLERANCE) or not check:
            mark, marked = least, check
        last, n_rises, extra = loss, (n_rises + 1) * (loss > last), marked // 4
        if check - marked >= schedule.patience + extra or n_rises >= _MAX_RISES + extra:
            break
    constant, _ = _loss(np.average(train.targets, 0, train.weight), validation)
    return best, 1 - least / constant if constant else 0.0


def _loss(found: Array, rows: Examples) -> tuple[float, Array]:
    """Also return how much each output is to count from now on."""
    if rows.link == IDENTITY:  # As in a likelihood, a target counts by what is left of it.
        errors = np.average(np.square(found - rows.targets), 0, rows.weight) + 1e-9
        factors = 1 / errors.clip(1e-3 * errors.max())
        return float(np.exp(np.log(errors).mean())), factors / factors.mean()
    chances = np.where(rows.targets, found, 1 - found if rows.link == LOGISTIC else 1)
    losses = -np.log(chances.clip(1e-4))
    return float(np.average(losses.sum(axis=1), 0, rows.weight)), np.ones(losses.shape[1])


@kernel
def _descend(
    widths: Array,
    adam: _Adam,
    train: Examples,
    factors: Array,
    order: Array,
    units: Units,
    first: int,
    last: int,
    batch_size: int,
    rate: float,
    decay: float,
    key: int,
) -> None:
    for number in range(first, last):
        for k in range(batch_size):
            epoch, at = divmod(number * batch_size + k, order.size)
            draw_next(order, at, order.size, key + epoch)
            put_row(train.inputs[order[at]], k, widths[0], units)
            _put_target(train, order[at], k, widths[-1], units)
        forward(widths, adam.weights, batch_size, units)
        _differentiate_loss(train, factors, batch_size, widths[-1], units)
        _backward(widths, batch_size, adam, units)
        _update(adam, number + 1, rate, decay)


@inline
def _put_target(train: Examples, row: int, place: int, width: int, units: Units) -> None:
    """The outputs' slopes are free until the way back, and the inputs' always are."""
    units.slopes[0, place] = train.weight[row]
    for k in range(train.targets.shape[1]):
        units.slopes[-1, place * width + k] = train.targets[row, k]


@inline
def _differentiate_loss(
    train: Examples, factors: Array, n_rows: int, width: int, units: Units
) -> None:
    """Under each link, the loss's slope is the response less the target."""
    n_outputs = train.targets.shape[1]
    for row in range(n_rows):
        outputs, slopes = units.values[-1][row * width :], units.slopes[-1][row * width :]
        highest, total, weight = outputs[0], 1.0, units.slopes[0, row] / n_rows
        if train.link == SOFTMAX:
            for k in range(n_outputs):
                highest, total = max(highest, outputs[k]), 0.0
            for k in range(n_outputs):
                outputs[k] = exp(max(outputs[k] - highest, -20.0))
                total += outputs[k]
        for k in range(n_outputs):
            if train.link == LOGISTIC:
                outputs[k] = 1 / (1 + exp(min(-outputs[k], 20.0)))
            slopes[k] = (outputs[k] / total - slopes[k]) * factors[k] * weight


@inline
def _backward(widths: Array, n_rows: int, adam: _Adam, units: Units) -> None:
    start = adam.weights.size
    for layer in range(widths.size - 1, 0, -1):
        n_inputs, width = widths[layer - 1], widths[layer]
        start -= n_inputs * width
        below, slopes, weights = units.values[layer - 1], units.slopes[layer], adam.weights[start:]
        multiply(below, 1, n_inputs, slopes, adam.gradient[start:], (n_inputs, n_rows, width))
        if layer == 1:
            return
        for i in range(n_inputs):
            for j in range(width):
                adam.transposed[U(j * n_inputs + i)] = weights[U(i * width + j)]
        multiply(slopes, width, 1, adam.transposed, below, (n_rows, width, n_inputs))
        own = units.slopes[layer - 1]
        for k in range(U(n_rows * n_inputs)):
            own[k] *= below[k]


@inline
def _update(adam: _Adam, n_steps: int, rate: float, decay: float) -> None:
    single = np.float32
    size = single(rate * np.sqrt(1 - _MEMORY**n_steps) / (1 - _MOMENTUM**n_steps))
    kept, share = single(1 - rate * decay), single(_RECENCY / (_RECENCY + n_steps - 1))
    weights, gradient, momentum, squares, mean, _ = adam
    for k in range(weights.size):
        # The small terms keep idle weights from the floats near 0, which are very slow.
        slope = gradient[k] + single(1e-15)
        momentum[k] += single(1 - _MOMENTUM) * (slope - momentum[k])
        squares[k] += single(1 - _MEMORY) * (slope * slope - squares[k])
        weights[k] = kept * weights[k] - size * momentum[k] / (np.sqrt(squares[k]) + single(1e-8))
        mean[k] += share * (weights[k] - mean[k])
