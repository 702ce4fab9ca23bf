"""The steps of a round of boosting, as each page takes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._boosting.descent import Curvature, derivatives_of, interleave, squeezed
from skensemble._distributed.pages import Page, Workspace
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.seeds import uniform
from skensemble._tree.growers.levelwise import Moves
from skensemble._tree.histogram.binned_rows import ByColumn, ByRow
from skensemble._tree.histogram.fixed_point import EVERYONE, Units, peaks_of, round_pairs
from skensemble._tree.histogram.shard import (
    RowPartition,
    Tile,
    add_rows,
    gather_at_root,
    split_rows,
)
from skensemble.losses._base import Loss


@dataclass(frozen=True)
class Start:
    """Give every row the model's constant."""

    start: Array

    def __call__(self, page: Page, workspace: Workspace) -> None:
        page["raw"] = np.tile(self.start, (page.n_rows, 1))


@dataclass(frozen=True)
class Measured:
    peaks: Array  # Each output's largest gradient and Hessian.
    losses: Array  # Σ w × loss and Σ w, of some training rows and of the held-out ones.

    def __add__(self, other: Self) -> Self:
        return type(self)(np.maximum(self.peaks, other.peaks), self.losses + other.losses)


@dataclass(frozen=True)
class Differentiate:
    """Bring the derivatives up to date, and score the model so far."""

    loss: Loss
    curvature: Curvature
    stride: int  # Of so many training rows, one is scored.

    def __call__(self, page: Page, workspace: Workspace) -> Measured:
        y, raw, weight = page["y"], page["raw"], page.get("weight")
        derivatives = np.empty((raw.shape[1], len(raw), 2))
        interleave(*derivatives_of(self.loss, self.curvature, y, raw, weight), derivatives, 0)
        for output, own in enumerate(derivatives):
            page["pairs", output] = own.ravel()

        def weighed(rows: Array) -> tuple[float, float]:
            own = np.ones(rows.size) if weight is None else weight[rows]
            return (
                ((self.loss.value(y[rows], squeezed(raw[rows])) * own).sum(), own.sum())
                if rows.size
                else (0, 0)
            )

        scored, held = (
            np.arange(-page.first_row % self.stride, len(y), self.stride),
            np.empty(0, np.intp),
        )
        if (is_held := page.get("held")) is not None:
            scored, held = scored[~is_held[scored]], np.flatnonzero(is_held)
        peaks = [peaks_of(own.ravel()) for own in derivatives]
        return Measured(np.array(peaks), np.array([weighed(scored), weighed(held)], float))


@dataclass(frozen=True)
class InitRoot:
    """Put the rows at the root of a new tree, and give their histogram and totals."""

    output: int
    units: Units
    max_nodes: int
    subsample: float
    key: int

    def __call__(self, page: Page, workspace: Workspace) -> Array:
        active = EVERYONE if (is_held := page.get("held")) is None else ~is_held
        if self.subsample < 1:
            active = active if active.size else np.ones(page.n_rows, bool)
            _draw(self.key, page.first_row, self.subsample, active)
        derivatives = page["pairs", self.output]
        totals = round_pairs(derivatives, active, self.units, derivatives.view(np.int64))
        page["pairs", self.output] = derivatives  # The same memory now holds integers.
        page.start_tree(self.max_nodes)
        _gather_at_root(page.partition(workspace), active)
        Count(self.output, np.zeros(1, np.int64))(page, workspace)
        return np.array(totals, object)


@dataclass(frozen=True)
class Move:
    """Hand the rows of some nodes to their children."""

    moves: Moves

    def __call__(self, page: Page, workspace: Workspace) -> None:
        _move(page.by_column, page.partition(workspace), self.moves)
        page.changed.add("partition")


@dataclass(frozen=True)
class Count:
    """Add the rows of some nodes into a histogram each."""

    output: int
    nodes: Array

    def __call__(self, page: Page, workspace: Workspace) -> None:
        pairs = page["pairs", self.output].view(np.int64)
        _count(
            page.by_row,
            page.partition(workspace),
            pairs,
            workspace.tile,
            self.nodes,
            workspace.histograms,
        )


@dataclass(frozen=True)
class Finish:
    """Make the last moves, and add each leaf's value to its rows' scores."""

    output: int
    moves: Moves
    leaves: Array
    values: Array

    def __call__(self, page: Page, workspace: Workspace) -> None:
        _move(page.by_column, page.partition(workspace), self.moves)
        _add_values(page.partition(workspace), self.leaves, self.values, page["raw"], self.output)
        page.changed.add("raw")


_gather_at_root = kernel(gather_at_root)


@kernel
def _draw(key: int, first_row: int, share: float, active: Array) -> None:
    for row in range(active.size):
        active[row] &= uniform(key, first_row + row) < share


@kernel
def _move(columns: ByColumn, partition: RowPartition, moves: Moves) -> None:
    for k in range(moves.parents.size):
        split_rows(columns, partition, moves.parents[k], moves.lefts[k], moves.splits[k])


@kernel
def _count(
    by_row: ByRow,
    partition: RowPartition,
    pairs: Array,
    tile: Tile,
    nodes: Array,
    histograms: Array,
) -> None:
    for k in range(nodes.size):
        start, stop = partition.spans[nodes[k], 0, 0], partition.spans[nodes[k], 0, 1]
        add_rows(by_row, partition.rows[start:stop], pairs, tile, histograms[k])


@kernel
def _add_values(
    partition: RowPartition, leaves: Array, values: Array, raw: Array, output: int
) -> None:
    for leaf, value in zip(leaves, values):
        for kind in range(2):
            for k in range(partition.spans[leaf, kind, 0], partition.spans[leaf, kind, 1]):
                raw[partition.rows[U(k)], U(output)] += value
