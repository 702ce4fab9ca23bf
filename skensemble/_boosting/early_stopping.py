"""Scores on validation rows, and the round at which they stopped improving."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.holdout import split_by, split_off
from skensemble._estimator.scoring import Scorer
from skensemble._model.links import squeezed
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._per_output import PerOutput

# A smaller gain, as a share of the score or for classes outright, does not renew the patience.
_TOLERANCE = 1e-4
_CHANCE = 2.5  # In standard errors.
VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class StoppingConfig:
    early_stopping: bool | str
    validation_fraction: float | None
    n_iter_no_change: Any
    validation_splitter: Any

    def __post_init__(self) -> None:
        if self.validation_fraction is not None and self.validation_splitter is not None:
            raise ValueError(
                "validation_fraction and validation_splitter both say what to hold out: set one."
            )

    def is_on(self, by_default: bool) -> bool:
        """A user who says how to stop wants to stop."""
        if self.early_stopping != "auto":
            return bool(self.early_stopping)
        says_what = not (self.validation_fraction is self.validation_splitter is None)
        return by_default or self.n_iter_no_change != "auto" or says_what

    def patience(self, default: int) -> int:
        return default if self.n_iter_no_change == "auto" else self.n_iter_no_change

    def split(
        self, train: Dataset, validation: Dataset | None, stops: bool, seed: int
    ) -> tuple[Dataset, Dataset | None]:
        """Hold out validation rows, if they are needed and were not given."""
        if not stops or validation is not None:
            return train, validation
        if self.validation_splitter is not None:
            return split_by(self.validation_splitter, train)[-1]
        return split_off(train, self.validation_fraction or VALIDATION_FRACTION, seed)


class Scored(Protocol):
    """What early stopping needs of an objective."""

    @property
    def has_classes(self) -> bool: ...

    def accumulator(self, rows: Dataset, pool: ThreadPool) -> Any:
        """Return the rows' raw scores before the first new round, ready for stages to be added."""

    def scorer(self, rows: Dataset) -> Scorer: ...


class EarlyStopping:
    """With no `patience` it only keeps the scores. With no scores it keeps every round."""

    def __init__(
        self,
        objective: Scored,
        rows: Dataset | None,
        patience: int | None,
        tol: float | None = None,
    ) -> None:
        self.objective, self.rows, self.patience, self.tol = objective, rows, patience, tol
        self.scores: list[float] = []
        self.n_rounds = self.n_kept = 0
        self.best: float | None = None
        self.best_raw: Any = None  # Of the validation rows, after the rounds that are kept.
        self.limits: Array | None = None  # The rounds that each output keeps, if they differ.
        self._mark, self._n_marked = -np.inf, 0  # The last score that renewed the patience.

    def begin(self, pool: ThreadPool) -> None:
        if self.rows is not None:
            self._accumulator = self.objective.accumulator(self.rows, pool)
            self._scorer = self.objective.scorer(self.rows)
            if self._accumulator.n_stages:  # New rounds must beat the model of a warm start.
                self.best_raw = self._accumulator.raw.copy()
                self.best = self._mark = self._scorer(self.best_raw)

    def update(self, stage: Any, score: float | None, pool: ThreadPool) -> bool:
        """Take a round, with its score if only the backend can compute it. Say whether to stop."""
        self.n_rounds += 1
        if self.rows is not None:
            self._accumulator.add(stage, pool)
            score = self._scorer(self._accumulator.raw)
        if score is None:
            self.n_kept += 1
            return False
        self.scores.append(score)
        if self.best is None or self.patience is None or score > self.best:
            self.best, self.n_kept = score, self.n_rounds
            self.best_raw = None if self.rows is None else self._accumulator.raw.copy()
        usual = _TOLERANCE * max(abs(self.best), self.objective.has_classes)
        if self.best - self._mark > (usual if self.tol is None else self.tol):
            self._mark, self._n_marked = self.best, self.n_rounds
        return self.patience is not None and self.n_rounds - self._n_marked >= self.patience

    def unfinished(self) -> Array | None:
        """Flag the outputs that want another round, or return None for all."""
        return None if self.limits is None else self.n_rounds < np.maximum(self.limits, 1)

    def end(self) -> None:
        """Settle what is kept, after the last round."""


class StoppingByOutput(EarlyStopping):
    """A noisy target wants fewer rounds than a clean one.

    So each output keeps the rounds that are best for it, and the fit goes on while any gains. Of
    many outputs some would gain by chance. If they are `pooled`, each keeps the rounds that are
    best for all together, unless its own are better for it by more than chance.
    """

    def __init__(
        self, objective: Scored, loss: PerOutput, rows: Dataset, patience: int, pooled: bool
    ) -> None:
        super().__init__(objective, rows, patience)
        self._losses_of, self._own_patience = partial(loss.values, rows.y), patience
        self._chance = _CHANCE * pooled
        self._weight = rows.weight_or_ones() / rows.weight_or_ones().sum()

    def begin(self, pool: ThreadPool) -> None:
        super().begin(pool)
        self._own_raw = self._accumulator.sums.copy()
        self._own_best = self._own_marks = self._mean(self._losses_of(self._own_raw))
        self._own_rounds, self._own_marked = np.zeros((2, self._own_best.size), int)

    def update(self, stage: Any, score: float | None, pool: ThreadPool) -> bool:
        is_stalled, raw = super().update(stage, score, pool), self._accumulator.sums
        losses = self._mean(self._losses_of(raw))
        is_better, self._own_best = losses < self._own_best, np.minimum(losses, self._own_best)
        self._own_rounds[is_better] = self.n_rounds
        np.copyto(self._own_raw, raw, where=is_better)
        renews = self._own_marks - losses > _TOLERANCE * abs(losses)
        self._own_marks = np.where(renews, losses, self._own_marks)
        self._own_marked[renews] = self.n_rounds
        if not self._chance:
            return not self._are_gaining().any()
        return is_stalled and not (self._are_gaining() & self._wants_own_round()).any()

    def unfinished(self) -> Array | None:
        return None if self._chance else self._are_gaining()

    def end(self) -> None:
        wants_own, shared = self._wants_own_round(), self.best_raw.reshape(self._own_raw.shape)
        self.limits = np.where(wants_own, self._own_rounds, self.n_kept)
        self.n_kept = max(int(self.limits.max()), min(self.n_kept, 1))
        self.best_raw = squeezed(np.where(wants_own, self._own_raw, shared))

    def _are_gaining(self) -> Array:
        return self.n_rounds - self._own_marked < self._own_patience

    def _wants_own_round(self) -> Array:
        gains = self._losses_of(self.best_raw) - self._losses_of(self._own_raw)
        gains /= abs(gains).max(axis=1, keepdims=True, initial=1e-300)  # Lest squares overflow.
        mean = self._mean(gains)
        return mean > self._chance * np.linalg.norm((gains - mean[:, None]) * self._weight, axis=1)

    def _mean(self, by_output: Array) -> Array:
        return np.einsum("kn,n->k", by_output, self._weight)
