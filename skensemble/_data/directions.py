"""Weighted sums of numeric columns, as derived columns. A split on one is oblique."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from skensemble._data.encoder import Source
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._data.scaling import Scaling
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.vectors import filled, load, store

_LANES = 16
_BLUR = 0.1  # A sum within so many of its standard deviations of 0 says little of its terms.


@dataclass(frozen=True)
class Directions:
    """The sums are rounded to single precision, so that a table of that type can stay so."""

    scaling: Scaling  # Of the columns that are summed.
    weights: Array  # Columns × sums.
    reads: ClassVar[str] = "numbers"

    @property
    def origins(self) -> list[tuple[int, ...]]:
        return [tuple(self.scaling.numbers.tolist())] * self.weights.shape[1]

    def names(self, labels: list[str]) -> list[str]:
        """Write each sum in the columns' own units, with its largest terms first."""
        factors, names = self.weights / self.scaling.scales[:, None], []
        for own, sizes in zip(factors.T, abs(self.weights.T)):
            order = np.argsort(-sizes, kind="stable")
            terms = [f"{own[k]:.7g} × {labels[self.scaling.numbers[k]]}" for k in order]
            names.append(" + ".join([*terms, f"{-own @ self.scaling.centres:.7g}"]))
        return names

    def encode(self, source: Source) -> Array:
        matrix, (columns, *arrays) = Matrix.of(source.values), self._arguments
        if columns.view(U).max() >= matrix.n_columns:
            raise ValueError("The saved model is damaged: its directions are not valid.")
        sums = np.empty((matrix.n_rows, self.weights.shape[1]), np.float32)
        _add_up(matrix, columns, *arrays, np.empty(columns.size), np.empty(_LANES), sums)
        return sums

    @cached_property
    def _arguments(self) -> tuple[Array, Array, Array]:
        own, width = self.scaling, self.weights.shape[1]
        measures = np.column_stack([own.fills, own.centres, own.scales, own.lows, own.highs])
        weights = np.zeros((own.numbers.size, width + -width % _LANES))
        weights[:, :width] = self.weights
        return frozen(own.numbers, np.int64), measures.reshape(own.numbers.size, 5), weights

    def share_out(self, amounts: Array, scaled: Array) -> Array:
        """Turn rows × sums × anything into rows × columns × the same, by their scaled values.

        A column's part of a sum is its term over the sum. Near a sum of 0, where that has no limit,
        it tends to the column's share of the squared weights. Either way the parts add up to 1.
        """
        sums = np.einsum("nc,cs->ns", scaled, self.weights)
        blur = np.square(_BLUR * self.weights) + 1e-150
        amounts = np.einsum("ns...,ns->ns...", amounts, 1 / (sums * sums + blur.sum(axis=0)))
        slopes = np.einsum(
            "ns...,cs->nc...", np.einsum("ns...,ns->ns...", amounts, sums), self.weights
        )
        by_term = np.einsum("nc...,nc->nc...", slopes, scaled)
        return by_term + np.einsum("ns...,cs->nc...", amounts, blur)


@kernel
def _add_up(
    matrix: Matrix,
    columns: Array,
    measures: Array,
    weights: Array,
    scaled: Array,
    lanes: Array,
    sums: Array,
) -> None:
    for row in range(matrix.n_rows):
        for k in range(columns.size):
            value, (fill, centre, scale, low, high) = value_at(matrix, row, columns[k]), measures[k]
            scaled[k] = min(max(((value if value == value else fill) - centre) / scale, low), high)
        for first in range(0, sums.shape[1], _LANES):
            total = filled(load(lanes, 0, _LANES), 0)
            for k in range(columns.size):
                total = total + load(weights[k], first, _LANES) * scaled[k]
            store(lanes, 0, total)
            for k in range(min(_LANES, sums.shape[1] - first)):
                sums[row, U(first + k)] = lanes[k]
