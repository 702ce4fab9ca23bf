"""The steps of a round of boosting, as each page takes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._boosting.objective import LossObjective
from skensemble._distributed.pages import RAW, Page, Workspace
from skensemble._model.links import squeezed
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.seeds import uniform
from skensemble._tree.growers.levelwise import Moves
from skensemble._tree.histogram.binned_rows import ByColumn, ByRow
from skensemble._tree.histogram.cells import (
    CELL,
)
from skensemble._tree.histogram.fixed_point import EVERYONE, Units, peaks_of, round_pairs
from skensemble._tree.histogram.shard import (
    RowPartition,
    Tile,
    active_span,
    add_rows,
    gather_at_root,
    split_rows,
)
from skensemble.losses._base import Loss


@dataclass(frozen=True)
class InitScores:
    """Give every row the model's baseline, and its own offset."""

    baseline: Array

    def __call__(self, page: Page, workspace: Workspace) -> None:
        page[RAW] = np.tile(self.baseline, (page.n_rows, 1))
        if (offset := page.get("offset")) is not None:
            page[RAW][:, 0] += offset


@dataclass(frozen=True)
class Slope:
    """Give the loss's derivative with respect to a baseline that is added to the offsets."""

    loss: Loss
    baseline: float

    def __call__(self, page: Page, workspace: Workspace) -> float:
        weight = page.get("weight")
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = self.loss.derivatives(page["y"], page["offset"] + self.baseline)[0]
            return float((gradient if weight is None else gradient * weight).sum())


@dataclass(frozen=True)
class Measured:
    peaks: Array  # Each output's largest gradient and Hessian.
    losses: Array  # Σ w × loss and Σ w, of some training rows and of the held-out ones.

    def __add__(self, other: Self) -> Self:
        return type(self)(np.maximum(self.peaks, other.peaks), self.losses + other.losses)


@dataclass(frozen=True)
class Differentiate:
    """Bring the derivatives up to date, and score the model so far."""

    objective: LossObjective
    stride: int  # Of so many training rows, one is scored.

    def __call__(self, page: Page, workspace: Workspace) -> Measured:
        y, raw, weight, loss = page["y"], page[RAW], page.get("weight"), self.objective.loss
        derivatives = np.empty((raw.shape[1], len(raw), 2))
        self.objective.write_derivatives(loss, y, raw, weight, derivatives)
        for output, own in enumerate(derivatives):
            page["pairs", output] = own.ravel()

        def sums(rows: Array) -> tuple[float, float]:
            if not rows.size:
                return 0, 0
            own = np.ones(rows.size) if weight is None else weight[rows]
            return (loss.value(y[rows], squeezed(raw[rows])) * own).sum(), own.sum()

        scored = np.arange(-page.first_row % self.stride, len(y), self.stride)
        held_out = np.empty(0, np.intp)
        if (is_held_out := page.get("held out")) is not None:
            scored, held_out = scored[~is_held_out[scored]], np.flatnonzero(is_held_out)
        peaks = [_peaks_of(own.ravel()) for own in derivatives]
        return Measured(np.array(peaks), np.array([sums(scored), sums(held_out)], float))


@dataclass(frozen=True)
class InitRoot:
    """Put the rows at the root of a new tree, and give their histogram and totals."""

    output: int
    units: Units
    max_nodes: int
    subsample: float
    key: int

    def __call__(self, page: Page, workspace: Workspace) -> Array:
        active = EVERYONE if (is_held_out := page.get("held out")) is None else ~is_held_out
        if self.subsample < 1:
            active = active if active.size else np.ones(page.n_rows, bool)
            _draw(self.key, page.first_row, self.subsample, active)
        derivatives = page["pairs", self.output]
        totals = _round_pairs(derivatives.view(CELL), active, self.units)
        page["pairs", self.output] = derivatives  # The same memory now holds integers.
        page.start_tree(self.output, self.max_nodes)
        _gather_at_root(page.partition(self.output, workspace), active, True)
        Count(self.output, np.zeros(1, np.int64))(page, workspace)
        return np.array(totals, object)


@dataclass(frozen=True)
class Move:
    """Hand the rows of some nodes to their children."""

    output: int
    moves: Moves

    def __call__(self, page: Page, workspace: Workspace) -> None:
        _move(page.by_column, page.partition(self.output, workspace), self.moves)
        page.changed.add(("partition", self.output))


@dataclass(frozen=True)
class Count:
    """Add the rows of some nodes into a histogram each."""

    output: int
    nodes: Array

    def __call__(self, page: Page, workspace: Workspace) -> None:
        pairs = page["pairs", self.output].view(CELL)
        _count(
            page.by_row,
            page.partition(self.output, workspace),
            pairs,
            workspace.tile,
            self.nodes,
            workspace.histograms,
        )


@dataclass(frozen=True)
class AddValues:
    """Add each leaf's value to its rows' scores."""

    output: int
    leaves: Array
    values: Array

    def __call__(self, page: Page, workspace: Workspace) -> None:
        partition = page.partition(self.output, workspace)
        _add_values(partition, self.leaves, self.values, page[RAW], self.output)
        page.changed.add(RAW)


_gather_at_root, _peaks_of, _round_pairs = map(kernel, (gather_at_root, peaks_of, round_pairs))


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
        add_rows(
            by_row, partition.rows[active_span(partition, nodes[k])], pairs, tile, histograms[k]
        )


@kernel
def _add_values(
    partition: RowPartition, leaves: Array, values: Array, raw: Array, output: int
) -> None:
    for leaf, value in zip(leaves, values):
        for kind in range(2):
            for k in range(partition.spans[leaf, kind, 0], partition.spans[leaf, kind, 1]):
                raw[partition.rows[U(k)], U(output)] += value
