"""A fitted ensemble of our own trees."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skensemble._data.credit import players_of, share_out
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder, with_derived
from skensemble._data.matrix import Matrix
from skensemble._model.links import DistributionLink, Formula, Link
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.check import check_trees
from skensemble._tree.format import Trees
from skensemble._tree.predict.predictor import Predictor
from skensemble._tree.predict.walk import add_by_walking


@dataclass(frozen=True)
class TreeStage:
    """What one round of boosting, or one member of a forest, adds to a model."""

    trees: Trees

    @classmethod
    def per_output(cls, trees: list[Trees], values: list[Array], outputs: Any = None) -> Self:
        """Join a tree for each of the `outputs`, by default all, and give their nodes these values.

        A single tree may have a column of values for each output.
        """
        outputs = np.arange(len(trees)) if outputs is None else np.array(outputs, np.int64)
        if len(trees) == 1:
            return cls(trees[0].with_values(values[0].reshape(len(values[0]), -1), outputs))
        return cls(Trees.join(trees).with_values(np.concatenate(values).reshape(-1, 1), outputs))

    def scaled(self, factors: Array) -> Self:
        """Multiply each output by its factor."""
        trees = self.trees
        by_node = np.repeat(factors[trees.outputs], trees.starts[1:] - trees.starts[:-1])
        return type(self)(trees.with_values(trees.values * by_node[:, None]))

    def only_for(self, outputs: Array) -> Self:
        """Leave the outputs that are not flagged as they are."""
        trees = self.trees
        flags = outputs[trees.outputs] if trees.values.shape[1] == 1 else outputs
        if flags.all():
            return self
        if len(trees) == 1 or not flags.any():
            return type(self)(trees.with_values(trees.values * flags[: trees.values.shape[1]]))
        return type(self)(Trees.join([trees[k : k + 1] for k in np.flatnonzero(flags)]))

    def add_to(self, raw: Array, rows: Dataset, pool: ThreadPool) -> None:
        add_by_walking(self.trees, rows.matrix, rows.rows, raw, pool)


@dataclass(frozen=True)
class TreeEnsemble:
    """The prediction is ``link(baseline + scale * Σ trees)``."""

    encoder: DataEncoder
    trees: Trees
    stage_starts: Array  # Stage s has the trees from stage_starts[s] up to stage_starts[s + 1].
    baseline: Array  # One for each output.
    link: Link
    averages: bool = False  # Whether the stages are averaged rather than summed.

    @classmethod
    def of(cls, stages: list[TreeStage], encoder: DataEncoder, baseline: Array, link: Link) -> Self:
        starts = np.cumsum([0, *(len(stage.trees) for stage in stages)])
        return cls(encoder, Trees.join([stage.trees for stage in stages]), starts, baseline, link)

    @classmethod
    def of_sums(
        cls,
        sums: list[list[tuple[TreeStage, Array]]],
        encoder: DataEncoder,
        baseline: Array,
        link: Link,
    ) -> Self:
        """Make one stage of each sum of stages, which come with a factor for each output."""
        stages, factors = zip(*itertools.chain(*sums))
        model = cls.of(list(stages), encoder, baseline, link)
        trees, starts = model.trees, model.stage_starts
        by_tree = np.array(factors)[
            np.repeat(np.arange(len(stages)), np.diff(starts)), trees.outputs
        ]
        trees.values[:] *= np.repeat(by_tree, np.diff(trees.starts))[:, None]
        return replace(model, stage_starts=starts[np.cumsum([0, *map(len, sums)])])

    @property
    def n_stages(self) -> int:
        return len(self.stage_starts) - 1

    @property
    def scale(self) -> float:
        return 1 / self.n_stages if self.averages else 1.0

    @property
    def formula(self) -> Formula:
        return self.link.formula(self.baseline.size)

    def stages(self) -> Iterator[TreeStage]:
        return (TreeStage(self.trees[a:b]) for a, b in itertools.pairwise(self.stage_starts))

    def accumulator(self, rows: Dataset) -> RunningSum:
        return RunningSum(self.baseline, rows, isinstance(self.link, DistributionLink))

    def raw(self, rows: Dataset, pool: ThreadPool) -> Array:
        """Return the scores, with a column per output. The rows must be in their table's order."""
        total = self.accumulator(rows).sums
        if len(rows) == rows.matrix.n_rows:
            self._predictor.add_to(total, rows.matrix, pool)
        else:
            TreeStage(self.trees).add_to(total, rows, pool)
        return total / self.n_stages if self.averages else total

    def raw_of_array(self, X: Array) -> Array:
        """The same for a few rows of plain numbers, in a fraction of the time."""
        total = np.empty((len(X), self.baseline.size))
        total[:] = self.baseline
        if self.encoder.derived:
            X = with_derived(Matrix.of(X), None, self.encoder.derived).unwrap()
        self._predictor.add_to_few(total, X)
        return total / self.n_stages if self.averages else total

    def importances(self) -> Array:
        """Return each column's share of the gain of all splits."""
        players = players_of(self.encoder)
        gains = np.bincount(players, self.trees.gain_by_feature(players.size))
        return share_out(self.encoder, gains[None])[0]

    def check(self) -> None:
        check_trees(self.trees, self.encoder.categorical(), self.baseline.size)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.trees)
