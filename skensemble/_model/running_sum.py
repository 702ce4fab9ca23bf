"""Some rows' raw scores, as stage after stage is added."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._model.links import squeezed
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool


class RunningSum:
    def __init__(self, baseline: Array, rows: Dataset, are_parameters: bool = False) -> None:
        """If the outputs `are_parameters` of a distribution, an offset is part of the first."""
        self.rows, self.n_stages = rows, 0
        self.sums = np.empty((len(rows), baseline.size))
        self.sums[:] = baseline
        if rows.offset is not None and rows.offset.ndim == 2:  # From an initial model.
            self.sums += rows.offset
        elif rows.offset is not None:
            check_offset(1 if are_parameters else baseline.size)
            self.sums[:, 0] += rows.offset

    @classmethod
    def after(cls, stages: Iterable[Any], baseline: Array, rows: Dataset, pool: ThreadPool) -> Self:
        running = cls(baseline, rows)
        for stage in stages:
            running.add(stage, pool)
        return running

    def add(self, stage: Any, pool: ThreadPool) -> None:
        stage.add_to(self.sums, self.rows, pool)
        self.n_stages += 1

    @property
    def raw(self) -> Array:
        return squeezed(self.sums)


def check_offset(n_outputs: int) -> None:
    if n_outputs > 1:
        raise ValueError(
            "An offset needs one score per row: one target, of numbers or two classes, and "
            "at most one quantile."
        )
