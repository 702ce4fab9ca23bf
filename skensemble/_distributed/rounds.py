"""The rounds of Newton boosting, with every row's part in them left to its holder."""

import itertools
from collections.abc import Iterator

import numpy as np

from skensemble._boosting.additive import stage_of
from skensemble._boosting.loop import Round
from skensemble._boosting.newton import Newton
from skensemble._boosting.tree_booster import MAX_SCORED_ROWS
from skensemble._data.bins import Bins
from skensemble._distributed.pages import Answer, Step, make_pass
from skensemble._distributed.steps import Count, Differentiate, Finish, InitRoot, Move, Start
from skensemble._distributed.worker import Cluster, map_reduce
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._tree.format import Trees
from skensemble._tree.growers.levelwise import LevelwiseGrower, Moves
from skensemble._tree.histogram.fixed_point import Totals, Units, units_for

# Rows are drawn one by one. A round that expects fewer could draw none, and takes all instead.
_FEWEST_DRAWN = 50


class Rounds:
    def __init__(
        self, model: Newton, cluster: Cluster, bins: Bins, n_rows: int, n_held: int
    ) -> None:
        self.model, self.cluster, self.n_rows = model, cluster, n_rows
        room = cluster.budget.histogram_bytes // (16 * bins.edges.size * (cluster.n_copies + 2))
        self.grower = LevelwiseGrower(model._growth(), bins, n_rows, room)
        self.subsample = min(1.0, max(float(model.subsample), _FEWEST_DRAWN / (n_rows - n_held)))
        self.owed: list[Step] = []  # Steps that can wait for the next pass.

    def __iter__(self) -> Iterator[Round]:
        model, stride = self.model, -(-self.n_rows // MAX_SCORED_ROWS)
        differentiate = Differentiate(model._loss_, model._curvature, stride)
        measured = self._pass(Start(model._start_), differentiate).result
        for number in itertools.count():
            units = [
                units_for([p], self.n_rows, self.grower.counting) for p in measured.peaks.tolist()
            ]
            trees = [self._grow(number, output, own) for output, own in enumerate(units)]
            stage = stage_of(trees, [model.learning_rate * tree.values[:, 0] for tree in trees])
            measured = self._pass(differentiate).result
            train, held = (
                -loss / weight if weight else None for loss, weight in measured.losses.tolist()
            )
            facts = {"train_score_": np.nan if train is None or model.scoring else train}
            yield Round(stage, facts, held)

    def _grow(self, number: int, output: int, units: Units) -> Trees:
        seed, max_nodes = self.model._seed_, self.grower.draft.nodes.size

        def histograms_of(moves: Moves, nodes: Array) -> Array:
            return self._pass(Move(moves), Count(output, nodes), n_histograms=nodes.size).histograms

        init_root = InitRoot(output, units, max_nodes, self.subsample, derive(seed, number))
        root = self._pass(init_root, n_histograms=1)
        key = derive(seed, number, output)
        grown = self.grower.grow(
            units, Totals(*root.result), root.histograms[0], key, histograms_of
        )
        values = self.model.learning_rate * grown.tree.values[grown.homes, 0]
        self.owed.append(Finish(output, grown.moves, grown.leaves, values))
        return grown.tree

    def _pass(self, *steps: Step, n_histograms: int = 0) -> Answer:
        owed, self.owed = self.owed, []
        return map_reduce(self.cluster, make_pass, steps=[*owed, *steps], n_histograms=n_histograms)
