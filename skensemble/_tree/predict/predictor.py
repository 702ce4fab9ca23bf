"""Sums of trees, by whichever method is quicker. All give the same bits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skensemble._data.matrix import Matrix
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.predict.sweep import Plan, add_by_sweeping, make_plan
from skensemble._tree.predict.walk import add_by_walking, add_to_few, walking_arrays

# Planning a sweep costs about as much as walking this many rows.
MIN_ROWS_TO_SWEEP = 2000
FEW_ROWS = 8


@dataclass(frozen=True)
class Predictor:
    """Fitted trees, with what is worth remembering between predictions."""

    trees: Trees

    @cached_property
    def _plan(self) -> Plan | None:
        return make_plan(self.trees)

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
        return walking_arrays(self.trees)

    def add_to_few(self, out: Array, X: Array) -> None:
        add_to_few(self._arrays, X, out)

    def add_to(self, out: Array, matrix: Matrix, pool: ThreadPool) -> None:
        """Add the values of all trees to each row of `out`."""
        if matrix.n_rows <= FEW_ROWS and not matrix.is_sparse:
            self.add_to_few(out, matrix.unwrap())
        elif matrix.n_rows >= MIN_ROWS_TO_SWEEP and not matrix.is_sparse and self._plan is not None:
            add_by_sweeping(self._plan, matrix, out, pool)
        else:
            add_by_walking(self.trees, matrix, np.arange(matrix.n_rows), out, pool)
