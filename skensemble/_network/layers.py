"""A multilayer perceptron, and its pass from inputs to outputs.

Each layer's width is padded to whole vectors. Its last unit is always 1, so there are no biases.
Products do not go through BLAS, in which a row's last bit depends on the rows beside it.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skensemble._runtime.jit import Array, U, inline, kernel, step
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import aligned_zeros, filled, load, store

LANES = 16
_BLOCK = 128  # Rows that are predicted together.
_HALF, _ONE = np.float32(0.5), np.float32(1)


def padded(width: int) -> int:
    return width + -width % LANES


class Units(NamedTuple):
    """Room for some rows in every layer. A layer's rows lie one after another."""

    values: Array
    slopes: Array  # Of the activation; and on the way back, of the loss.

    @classmethod
    def of(cls, widths: Array, n_rows: int) -> Self:
        return cls(*aligned_zeros((2, widths.size, n_rows * int(widths.max())), np.float32))


@dataclass(frozen=True)
class Network:
    widths: Array  # From the inputs to the outputs.
    weights: Array  # Each layer's inputs × outputs, laid end to end.

    @classmethod
    def at_random(cls, n_inputs: int, hidden: list[int], n_outputs: int, seed: int) -> Self:
        """Its outputs start at 0."""
        widths, rng = (
            np.array([*map(padded, [n_inputs + 1, *hidden, n_outputs])]),
            np.random.default_rng(seed),
        )
        layers = [rng.normal(0, a**-0.5, (a, b)) for a, b in itertools.pairwise(widths[:-1])]
        layers[0] *= np.sqrt(widths[0] / (n_inputs + 1))
        layers.append(np.zeros(widths[-2:]))
        return cls(widths, np.concatenate([own.ravel() for own in layers], dtype=np.float32))

    @property
    def first_layer(self) -> Array:
        return self.weights[: self.widths[0] * self.widths[1]].reshape(self.widths[:2])

    def __call__(self, inputs: Array, pool: ThreadPool) -> Array:
        """Return the outputs, with their padding."""
        widths, weights = np.array(self.widths, np.int64), np.array(self.weights, np.float32)
        is_sound = widths.min() > 0 and not (widths % LANES).any() and inputs.shape[1] < widths[0]
        if not is_sound or weights.shape != (widths[:-1] @ widths[1:],):
            raise ValueError("The saved model is damaged: its network is not valid.")
        inputs = np.ascontiguousarray(inputs, np.float32)
        outputs = np.empty((len(inputs), widths[-1]), np.float32)

        def work(part: slice) -> None:
            _predict(widths, weights, inputs[part], Units.of(widths, _BLOCK), outputs[part])

        pool.blocks(work, len(inputs), 32 * _BLOCK)
        return outputs


@step
def multiply(
    a: Array, row_step: int, inner_step: int, b: Array, out: Array, shape: tuple[int, int, int]
) -> None:
    """Write the product of a and b, of rows × inner and inner × columns. Rows come in fours."""
    n_rows, n_inner, n_columns = shape
    for column in range(0, n_columns, LANES):
        for row in range(0, n_rows, 4):
            first = second = third = fourth = filled(load(b, 0, LANES), 0)
            at, gap = U(row * row_step), U(row_step)
            for k in range(n_inner):
                own = load(b, k * n_columns + column, LANES)
                first, second = first + own * a[at], second + own * a[at + gap]
                third, fourth = third + own * a[at + U(2) * gap], fourth + own * a[at + U(3) * gap]
                at += U(inner_step)
            store(out, row * n_columns + column, first)
            store(out, (row + 1) * n_columns + column, second)
            store(out, (row + 2) * n_columns + column, third)
            store(out, (row + 3) * n_columns + column, fourth)


@inline
def put_row(row: Array, place: int, width: int, units: Units) -> None:
    own = units.values[0][place * width :]
    for j in range(row.size):
        own[j] = row[j]
    own[width - 1] = 1


@step
def forward(widths: Array, weights: Array, n_rows: int, units: Units) -> None:
    """The activation is x (1 + x / √(1 + x²)) / 2, a smooth ramp that needs no exponential."""
    start = 0
    for layer in range(1, widths.size):
        n_inputs, width = widths[layer - 1], widths[layer]
        values, slopes = units.values[layer], units.slopes[layer]
        shape = n_rows, n_inputs, width
        multiply(units.values[layer - 1], n_inputs, 1, weights[start:], values, shape)
        start += n_inputs * width
        if layer == widths.size - 1:
            return
        for k in range(U(n_rows * width)):
            x = values[k]
            inverse = _ONE / np.sqrt(_ONE + x * x)
            gate = _HALF + _HALF * x * inverse
            values[k], slopes[k] = x * gate, gate + _HALF * x * inverse * inverse * inverse
        for last in range(width - 1, n_rows * width, width):
            values[last], slopes[last] = 1, 0


@kernel
def _predict(widths: Array, weights: Array, inputs: Array, units: Units, outputs: Array) -> None:
    for first in range(0, len(inputs), _BLOCK):
        n_rows = min(_BLOCK, len(inputs) - first)
        for row in range(n_rows):
            put_row(inputs[first + row], row, widths[0], units)
        forward(widths, weights, n_rows + -n_rows % 4, units)
        for row in range(n_rows):
            for k in range(widths[-1]):
                outputs[first + row, k] = units.values[-1][row * widths[-1] + k]
