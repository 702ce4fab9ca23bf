"""AdaBoost.R2's model: the weighted median of its members' predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._model.ensembles import Ensemble, Stage, output_of
from skensemble._runtime.jit import Array, inline, kernel
from skensemble._runtime.threads import ThreadPool

_LOW, _HIGH = 0, 1


@dataclass(frozen=True)
class MedianEnsemble:
    members: Ensemble
    weights: Array

    def __getattr__(self, name: str) -> Any:
        """All else is as for the members."""
        if name in ("encoder", "link", "n_stages", "estimators", "trees"):
            return getattr(self.members, name)
        raise AttributeError(name)

    def stages(self) -> Iterator[tuple[Stage, float]]:
        return zip(self.members.stages(), self.weights)

    def accumulator(self, rows: Dataset) -> "MedianAccumulator":
        return MedianAccumulator(rows)

    def raw(self, rows: Dataset, pool: ThreadPool) -> Array:
        accumulator = self.accumulator(rows)
        for stage in self.stages():
            accumulator.add(stage, pool)
        return accumulator.raw[:, None]


class MedianAccumulator:
    """Like a `RunningSum`, for stages that come with their weights."""

    def __init__(self, rows: Dataset) -> None:
        self.rows, self.median = rows, RunningMedian(len(rows))
        self.raw, self.n_stages = self.median.medians, 0

    def add(self, weighted: tuple[Stage, float], pool: ThreadPool) -> None:
        stage, weight = weighted
        self.median.add(output_of(stage, self.rows, 1, pool)[:, 0], weight)
        self.n_stages += 1


class RunningMedian:
    """The lowest value with half of the weight at or below it.

    A row has two heaps of round numbers: those up to its median, and those above. So a round
    costs the logarithm of their number.
    """

    def __init__(self, n_rows: int) -> None:
        self.count, self.total = 0, 0.0
        self.weights: Array = np.zeros(1)
        self.values: Array = np.zeros((n_rows, 1))
        self.heaps: Array = np.zeros((n_rows, 2, 1), np.int32)
        self.sizes, self.low_weight = np.zeros((n_rows, 2), np.int64), np.zeros(n_rows)
        self.medians = np.zeros(n_rows)

    def add(self, values: Array, weight: float) -> None:
        if self.count == self.weights.size:
            self.weights, self.values, self.heaps = (
                np.concatenate([array, array], axis=-1)
                for array in (self.weights, self.values, self.heaps)
            )
        self.weights[self.count], self.values[:, self.count] = weight, values
        self.total += weight
        state = self.heaps, self.sizes, self.low_weight, self.medians
        _insert(self.count, self.total / 2, self.weights, self.values, *state)
        self.count += 1


@inline
def _push(heaps: Array, sizes: Array, side: int, values: Array, item: int) -> None:
    heap, at, sign = heaps[side], sizes[side], 1 - 2 * side
    while at and sign * values[heap[(at - 1) // 2]] < sign * values[item]:
        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
    heap[at] = item
    sizes[side] += 1


@inline
def _move_top(heaps: Array, sizes: Array, side: int, values: Array) -> int:
    """Move the round that is nearest the median to the other heap, and return it."""
    heap, size, sign = heaps[side], sizes[side] - 1, 1 - 2 * side
    top, last, at = heap[0], heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and sign * values[heap[child + 1]] > sign * values[heap[child]]
        if sign * values[heap[child]] <= sign * values[last]:
            break
        heap[at], at = heap[child], child
    heap[at], sizes[side] = last, size
    _push(heaps, sizes, 1 - side, values, top)
    return top


@kernel
def _insert(
    new: int,
    half: float,
    weights: Array,
    all_values: Array,
    all_heaps: Array,
    all_sizes: Array,
    low_weight: Array,
    medians: Array,
) -> None:
    for row in range(medians.size):
        values, heaps, sizes = all_values[row], all_heaps[row], all_sizes[row]
        is_high = new > 0 and values[new] > medians[row]
        _push(heaps, sizes, _HIGH * is_high, values, new)
        low = low_weight[row] + (0.0 if is_high else weights[new])
        while low < half and sizes[_HIGH]:
            low += weights[_move_top(heaps, sizes, _HIGH, values)]
        while low - weights[heaps[_LOW, 0]] >= half and sizes[_LOW] > 1:
            low -= weights[_move_top(heaps, sizes, _LOW, values)]
        low_weight[row], medians[row] = low, values[heaps[_LOW, 0]]
