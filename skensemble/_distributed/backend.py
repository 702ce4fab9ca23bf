"""The training rows' side of a round, for rows that are in pages on disk or on workers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skensemble._boosting.objective import MAX_SCORED_ROWS, LossObjective
from skensemble._boosting.sampling import FEWEST_DRAWN
from skensemble._data.bins import Bins
from skensemble._distributed.pages import PassResult, Step, make_pass
from skensemble._distributed.steps import (
    AddValues,
    Count,
    Differentiate,
    InitRoot,
    InitScores,
    Measured,
    Move,
)
from skensemble._distributed.worker import Cluster, map_reduce
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.levelwise import Grown, LevelwiseGrower, Moves
from skensemble._tree.histogram.cells import (
    CELL,
)
from skensemble._tree.histogram.fixed_point import Totals, units_for


class Paged:
    """A `Backend`. A pass over the pages is slow, so steps wait for the next one if they can."""

    def __init__(
        self,
        cluster: Cluster,
        objective: LossObjective,
        params: TreeParams,
        bins: Bins,
        n_rows: int,
        n_held_out: int,
        make_pages: Callable[..., Any],
    ) -> None:
        self.cluster, self.n_trees = cluster, objective.baseline.size
        self.n_rows, self.n_training = n_rows, n_rows - n_held_out
        n_bytes = CELL.itemsize * bins.edges.size
        room = cluster.budget.histogram_bytes // (n_bytes * (cluster.n_results + 2))
        self.grower = LevelwiseGrower(params, bins, n_rows, room)
        self.is_scored = objective.scoring is None  # A scorer would need the rows in one place.
        self._differentiate = Differentiate(
            replace(objective, scoring=None), -(-n_rows // MAX_SCORED_ROWS)
        )
        self._waiting: list[Step] = [InitScores(objective.baseline)]
        self._measured: Measured | None = None
        self._grown: list[Grown] = []
        self._stages: list[TreeStage] = []
        self._make_pages, self._baseline = make_pages, objective.baseline

    def draw_rows(self, share: float, key: int, by_gradient: bool = False) -> None:
        assert not by_gradient
        self._draw = min(1.0, max(float(share), FEWEST_DRAWN / self.n_training)), key

    def compute_gradients(self) -> None:
        self._measure()

    def grow_trees(self, keys: dict[int, int]) -> list[Trees]:
        self._grown = [self._grow(output, key) for output, key in keys.items()]
        return [grown.tree for grown in self._grown]

    def add(self, stage: TreeStage) -> None:
        for output, grown in enumerate(self._grown):
            values = stage.trees.values[stage.trees.starts[output] + grown.homes, 0]
            self._waiting += [Move(output, grown.moves), AddValues(output, grown.leaves, values)]
        self._stages.append(stage)
        self._measured = None

    def scores(self) -> tuple[float | None, float | None]:
        losses = self._measure().losses.tolist()
        train, validation = (-loss / weight if weight else None for loss, weight in losses)
        return train if train is not None and self.is_scored else np.nan, validation

    def _measure(self) -> Measured:
        """One pass gives both this round's scores and the next one's gradients."""
        if self._measured is None:
            self._measured = self._pass(self._differentiate).result
            remake = partial(self._make_pages, so_far=([*self._stages], self._baseline))
            self.cluster.checkpoint(
                [remake, partial(make_pass, steps=[self._differentiate], n_histograms=0)]
            )
        return self._measured

    def _grow(self, output: int, key: int) -> Grown:
        def histograms_of(moves: Moves, nodes: Array) -> Array:
            steps = Move(output, moves), Count(output, nodes)
            return self._pass(*steps, n_histograms=nodes.size).histograms

        g, h = self._measure().peaks[output].tolist()
        units = units_for(g, h, self.n_rows, self.grower.rules.counting)
        init_root = InitRoot(output, units, self.grower.draft.nodes.size, *self._draw)
        root = self._pass(init_root, n_histograms=1)
        return self.grower.grow(units, Totals(*root.result), root.histograms[0], key, histograms_of)

    def _pass(self, *steps: Step, n_histograms: int = 0) -> PassResult:
        all_steps, self._waiting = [*self._waiting, *steps], []
        return map_reduce(self.cluster, make_pass, steps=all_steps, n_histograms=n_histograms)
