"""The training rows' side of a round, for rows that are in memory.

`_distributed/backend.py` does the same for rows that are on disk or on other machines.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from skensemble._boosting.objective import CELLS_PER_TASK, Objective
from skensemble._boosting.sampling import draw_by_gradient, draw_for_all, draw_rows
from skensemble._data.dataset import Dataset
from skensemble._model.links import squeezed
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.threads import FEW_CELLS, ThreadPool
from skensemble._tree.format import Trees
from skensemble.losses._per_output import PerOutput

# Past these sizes, a copy of the rows and histograms for each thread would take much memory.
_MAX_CELLS_PER_GROWER, _MAX_BINS_PER_GROWER = 2**21, 2**16


class Backend(Protocol):
    """Where the rows live. It keeps their raw scores, their derivatives and their leaves."""

    n_trees: int  # In a round.

    def compute_gradients(self) -> None: ...

    def draw_rows(self, share: float, key: int, by_gradient: bool = False) -> None: ...

    def grow_trees(self, keys: dict[int, int]) -> list[Trees]:
        """Fit a tree to each of these outputs, or one to all, on the drawn rows."""

    def add(self, stage: TreeStage) -> None:
        """Add the last trees, with new values, to the rows' scores."""

    def scores(self) -> tuple[float | None, float | None]:
        """Return the score of the training rows, and of any validation rows that it holds."""


class InMemory:
    def __init__(
        self,
        train: Dataset,
        objective: Objective,
        make_grower: Callable[[Dataset, ThreadPool], Any],
        pool: ThreadPool,
        is_scored: bool = True,
        has_vector_leaves: bool = False,
    ) -> None:
        self.train, self.pool, self.loss = train, pool, objective.loss
        self.n_outputs, self.sizes = objective.baseline.size, objective.sizes
        self.has_vector_leaves = has_vector_leaves
        self.n_trees = 1 if has_vector_leaves else self.n_outputs
        # This sorts all rows, so it comes before the growers take their memory.
        self._scored = objective.rows_to_score(train) if is_scored else None
        self.growers = _make_growers(make_grower, train, self.n_trees, pool)
        self.raw = np.asfortranarray(objective.accumulator(train, pool).sums)
        self.leaves = np.empty((self.n_trees, len(train)), np.uint32)
        self.derivatives = (
            self.growers[0].room[None] if self.n_outputs == 1 else np.empty((*self.raw.T.shape, 2))
        )
        self.drawn: Array | None = None  # A flag for each row, if they are drawn uniformly.
        self._flags = np.empty(self.leaves.shape, bool)  # If they are drawn by gradient.
        # A grower's threads can stay from tree to tree if it is given these very arrays again.
        self._outputs = list(
            zip([self.derivatives] if has_vector_leaves else self.derivatives, self.leaves)
        )
        self._flags_by_output: list[Array | None] = list(self._flags)
        self._differentiate = objective.differentiator(train)
        self._scorer = objective.scorer(train.take(self._scored)) if is_scored else None

    def compute_gradients(self) -> None:
        self.loss = self._differentiate(self.raw, self.derivatives, self.pool)

    def draw_rows(self, share: float, key: int, by_gradient: bool = False) -> None:
        if by_gradient and share < 1:
            draw = partial(draw_for_all, self.sizes) if self.has_vector_leaves else draw_by_gradient
            draw(self.derivatives, share, key, self._flags, self.pool)
            self._active = self._flags_by_output
        else:
            self.drawn = draw_rows(len(self.train), share, key)
            self._active = [self.drawn] * self.n_trees

    def grow_trees(self, keys: dict[int, int]) -> list[Trees]:
        trees: list[Any] = [None] * len(keys)
        self._grown = outputs = list(keys)
        tickets = itertools.count()  # Unlike other iterators, it is safe to share among threads.

        def work(grower: Any) -> None:
            while (ticket := next(tickets)) < len(keys):
                self.pool.check()
                derivatives, leaves = self._outputs[k := outputs[ticket]]
                trees[ticket] = grower.grow(derivatives, self._active[k], keys[k], leaves)

        self.pool.each(work, self.growers)
        if self.n_trees > 1:  # So that the outputs count alike in importances.
            for tree, size in zip(trees, self.sizes[outputs]):
                tree.gain[:] /= size * size
        return trees

    def best_steps(self, trees: list[Trees]) -> list[Array]:
        """Return values for the last trees' nodes, with the leaves set by the loss's own rule."""
        y, raw, weight, leaves = self.drawn_rows(squeezed(self.leaves.T))
        if isinstance(self.loss, PerOutput):
            outputs = range(self.n_outputs) if self.has_vector_leaves else self._grown
            values = self.loss.leaf_values_of(outputs, y, raw, weight, leaves)
        else:
            values = list(np.atleast_2d(self.loss.leaf_values(y, raw, weight, leaves).T))
        if self.has_vector_leaves:
            return [np.column_stack([*map(trees[0].averaged_upward, values)])]
        return [*map(Trees.averaged_upward, trees, values)]

    def drawn_rows(self, other: Array) -> list[Array]:
        """Return the targets, raw scores, weights and another array, for the drawn rows."""
        arrays = [self.train.y, squeezed(self.raw), self.train.weight_or_ones(), other]
        return arrays if self.drawn is None else [array[self.drawn] for array in arrays]

    def add(self, stage: TreeStage) -> None:
        arrays = (
            stage.trees.values,
            stage.trees.starts,
            stage.trees.outputs,
            self.leaves,
            self.raw.T,
        )
        self.pool.blocks(
            lambda rows: _add_leaves(*arrays, rows.start, rows.stop),
            len(self.train),
            4 * CELLS_PER_TASK // self.n_outputs,
        )

    def scores(self) -> tuple[float | None, None]:
        return self._scorer(squeezed(self.raw[self._scored])) if self._scorer else None, None


def _make_growers(
    make: Callable[..., Any], train: Dataset, n_trees: int, pool: ThreadPool
) -> list[Any]:
    """On a small table, threads do better with a class's tree each than with a share of one."""
    assert train.binned
    n_bins = train.binned.bins.edges.size
    is_small = FEW_CELLS < train.n_cells < _MAX_CELLS_PER_GROWER and n_bins < _MAX_BINS_PER_GROWER
    if is_small and n_trees >= pool.size:
        return pool.each(lambda _: make(train, ThreadPool(1)), range(pool.size))
    return [make(train, pool)]


@kernel
def _add_leaves(
    values: Array, starts: Array, outputs: Array, leaves: Array, raw: Array, first: int, last: int
) -> None:
    for tree, output in enumerate(outputs):
        for column in range(values.shape[1]):
            root, own = U(starts[tree]), raw[output + column]
            for row in range(U(first), U(last)):
                own[row] += values[root + leaves[output, row], column]
