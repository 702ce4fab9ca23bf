"""Columns of few bins share a byte, so that a row is added to all of them at once.

Adds to one cell also wait for each other, which in such columns they often must. So rows take
turns among a few copies of a bundle's cells. Afterwards those are summed into the columns' own.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from skensemble._data.bins import Bins
from skensemble._runtime.jit import Array, U, on_demand
from skensemble._runtime.vectors import filled
from skensemble._tree.histogram.cells import add_sums, set_sums, sums_of

#: A histogram is followed by this many cells, to which the padding of rows adds.
SPARE_CELLS = 256
MAX_COMBINATIONS = 64
_MAX_CELLS, _MAX_COPIES = 128, 4


class Unbundling(NamedTuple):
    """Cell ``targets[k]`` is the sum of the cells ``sources[starts[k] : starts[k + 1]]``."""

    targets: Array = np.empty(0, np.uint32)
    starts: Array = np.zeros(1, np.uint32)
    sources: Array = np.empty(0, np.uint32)
    first: int = 0  # The bundles' cells, which follow the spare ones.
    last: int = 0


class RowFormat(NamedTuple):
    """A row's byte is Σ stride × bin over its columns, plus `sizes` × the copy that it adds to."""

    columns: Array
    places: Array  # The byte of each column.
    strides: Array
    sizes: Array  # From here on, one for each byte, with padding to a multiple of four.
    copies: Array  # A power of two.
    offsets: Array  # Where its cells start in a histogram.
    unbundling: Unbundling

    @classmethod
    def of(cls, bins: Bins, columns: Array, max_combinations: int = 0) -> Self:
        """Bundle the columns that have few enough bins. The others come first, in their order."""
        n_bins, spare = np.diff(bins.starts), int(bins.starts[-1])
        is_few = n_bins[columns] <= max_combinations
        # Column, place and stride; and size, copies and offset.
        members = [(column, k, 1) for k, column in enumerate(columns[~is_few].tolist())]
        places = [(1, 1, start) for start in bins.starts[columns[~is_few]].tolist()]
        targets, sources, cell = [], [], spare + SPARE_CELLS
        for bundle in _pack(columns[is_few], n_bins, max_combinations):
            *strides, size = np.cumprod([1, *n_bins[bundle]]).tolist()
            n_copies = min(_MAX_COPIES, 2 ** int(math.log2(_MAX_CELLS // size)))
            codes = np.arange(size * n_copies)
            for column, stride in zip(bundle, strides):
                members.append((column, len(places), stride))
                targets.append(bins.starts[column] + codes // stride % n_bins[column])
                sources.append(cell + codes)
            places.append((size, n_copies, cell))
            cell += codes.size
        places += [(1, 64, spare + 64 * k) for k in range(-len(places) % 4)]
        columns, own_places, own_strides = np.array(members, np.int64).reshape(-1, 3).T.copy()
        sizes, copies, offsets = np.array(places, np.int64).reshape(-1, 3).T.copy()
        plan = _unbundling(targets, sources, spare + SPARE_CELLS, cell) if targets else Unbundling()
        return cls(columns, own_places, own_strides, sizes, copies, offsets.astype(np.uint32), plan)


def _pack(columns: Array, n_bins: Array, max_combinations: int) -> list[list[int]]:
    """Start each bundle with the widest column left, and fill it up with the narrowest."""
    left, bundles = sorted(columns.tolist(), key=n_bins.__getitem__), []
    while left:
        bundles.append(bundle := [left.pop()])
        while left and n_bins[bundle].prod() * n_bins[left[0]] <= max_combinations:
            bundle.append(left.pop(0))
    return bundles


def _unbundling(targets: list[Array], sources: list[Array], first: int, last: int) -> Unbundling:
    order = np.argsort(np.concatenate(targets), kind="stable")
    distinct, starts = np.unique(np.concatenate(targets)[order], return_index=True)
    arrays = distinct, np.append(starts, order.size), np.concatenate(sources)[order]
    return Unbundling._make([*(array.astype(np.uint32) for array in arrays), first, last])


@on_demand
def unbundle(plan: Unbundling, histogram: Array) -> None:
    """Move what the bundles' cells hold into those of their columns."""
    nothing = filled(sums_of(histogram[0]), 0)
    for k in range(plan.targets.size):
        total = nothing
        for source in plan.sources[plan.starts[k] : plan.starts[k + 1]]:
            total = total + sums_of(histogram[source])
        add_sums(histogram, U(plan.targets[k]), total)
    for cell in range(U(plan.first), U(plan.last)):
        set_sums(histogram[cell], nothing)
