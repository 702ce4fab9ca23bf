"""Boosters whose raw score is a constant plus a sum of trees."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from skensemble._boosting.balance import balancing_shift, totals_of
from skensemble._boosting.loop import Booster, Run, Training
from skensemble._data.dataset import Dataset
from skensemble._estimator.parameters import SHARE, count_of, estimator, fitted
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import choose
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.predict.predictor import Predictor
from skensemble._tree.predict.walk import add_by_walking

SUBSAMPLE = "The share of rows that each round draws, without replacement, to fit on."
Subsample = Annotated[float, SHARE, SUBSAMPLE]


@estimator
class Additive(Booster):
    subsample: Subsample = 1.0

    feature_importances_: Array = fitted(
        "ndarray of shape (n_features,)", "Each column's share of the gain of all splits."
    )

    def _draw_rows(self, dataset: Dataset, key: int) -> Array | None:
        if self.subsample == 1:
            return None
        active = np.empty(len(dataset), bool)
        choose(key, count_of(float(self.subsample), len(dataset), "subsample"), active)
        return active

    def _combine(self, runs: list[Run]) -> list[Any]:
        """Add up the runs' models by their weights, each corrected on its held-out rows."""
        factors, shifts = self._corrections(runs)
        weights = np.array([[run.weight] for run in runs])
        factors, shifts = factors * weights, shifts * weights
        if len(runs) == 1 and (factors == 1).all() and not shifts.any():
            return runs[0].stages
        self._start_: Array = self._start_ + shifts.sum(axis=0)
        scaled = [
            [self._scaled(stage, factor) for stage in run.stages]
            for run, factor in zip(runs, factors)
        ]
        rounds = itertools.zip_longest(*scaled)
        return [self._joined([stage for stage in stages if stage is not None]) for stages in rounds]

    def _corrections(self, runs: list[Run]) -> tuple[Array, Array]:
        """Return, for each run and output, a factor for its trees and a constant to add."""
        shape = len(runs), self._start_.size
        return np.ones(shape), np.zeros(shape)

    def _resume(self) -> None:
        self._start_ = self._unbalanced_start_

    def _finish(self, training: Training) -> None:
        totals, dataset = None, training.dataset
        if self._has_log_link():
            raw = self._final_state(self._read(dataset.X), training.pool)[dataset.rows, 0]
            totals = totals_of(dataset, raw if dataset.offset is None else raw + dataset.offset)
        self._balance(totals)

    def _balance(self, totals: Array | None) -> None:
        self._unbalanced_start_, self._start_ = self._start_, self._start_.copy()
        if totals is not None:
            self._start_[0] += balancing_shift(totals)

    def _has_log_link(self) -> bool:
        """Whether the first output is the log of the predicted mean."""
        raise NotImplementedError

    def _scaled(self, stage: Any, factors: Array) -> Any:
        by_node = np.repeat(factors[stage.outputs], stage.starts[1:] - stage.starts[:-1])
        return replace(stage, values=stage.values * by_node[:, None])

    def _joined(self, stages: list[Any]) -> Any:
        return Trees.join(stages)

    def _keep(self, stages: list[Any]) -> None:
        self._predictor_ = Predictor(Trees.join(stages))
        self._round_starts_ = np.cumsum([0, *map(len, stages)])
        origins = self._schema_.origins
        gains = self._predictor_.trees.gain_by_feature(len(origins))
        self.feature_importances_ = self._schema_.share_out(gains, origins)

    def _width(self) -> int:
        return self._start_.size  # The state is as wide as the start.

    def _stages(self) -> Iterator[Any]:
        return (self._predictor_.trees[a:b] for a, b in itertools.pairwise(self._round_starts_))

    def _initial_state(self, rows: Dataset) -> Array:
        state = np.empty((len(rows), self._start_.size))
        state[:] = self._start_
        if rows.offset is not None:
            if self._start_.size > 1:
                raise ValueError("An offset needs one score per row: regression or two classes.")
            state[:, 0] += rows.offset
        return state

    def _advance(self, state: Array, stage: Any, rows: Dataset, pool: ThreadPool) -> None:
        add_by_walking(stage, rows.matrix, rows.rows, state, pool)

    def _final_state(self, rows: Dataset, pool: ThreadPool) -> Array:
        if self._schema_ is None:
            return super()._final_state(rows, pool)
        state = self._initial_state(rows)
        self._predictor_.add_to(state, rows.matrix, pool)
        return state


def stage_of(trees: list[Trees], values: list[Array]) -> Trees:
    """Join one round's trees, a tree per output, and give their nodes these values."""
    if len(trees) == 1:
        return replace(trees[0], values=values[0][:, None])
    return replace(
        Trees.join(trees), values=np.concatenate(values)[:, None], outputs=np.arange(len(trees))
    )
