"""The one boosting loop.

An algorithm is a generator of rounds, which goes on for as long as it is asked. A `Run` takes
rounds from it until early stopping or `n_estimators` ends that. `boost` drives one run, or several
side by side.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skensemble._boosting.early_stopping import EarlyStopping
from skensemble._data.dataset import Dataset
from skensemble._estimator.fitting import FitContext
from skensemble._estimator.progress import Step
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool


@dataclass(frozen=True)
class Round:
    stage: Any  # What it adds to the model.
    train_loss: float | None
    history: dict[str, float] = field(default_factory=dict)  # Fitted attributes, a value per round.
    validation_score: float | None = None  # If only the backend can reach the validation rows.
    is_last: bool = False  # If the algorithm has no more to add.


#: Takes a seed and threads.
Algorithm = Callable[[int, ThreadPool], Iterator[Round]]


@dataclass(eq=False)
class Run:
    """One model in the making."""

    algorithm: Algorithm
    n_rounds: int
    stopping: EarlyStopping
    weight: float | Array = 1.0  # In the sum of the runs: of each output, or of all.
    config: Any = None
    encoder: Any = None  # If its trees need more derived columns than the fit has.
    keeps_stages: bool = True  # A trial that nobody looks at is needed only for its scores.
    cost: float = 0.0  # A guess at its time, against the other runs.
    rounds: list[Round] = field(default_factory=list)
    #: Held-out rows and their raw scores, from the trials of a run that has no such rows itself.
    tried_on: tuple[Dataset, Array] | None = None

    def steps(self, seed: int, pool: ThreadPool) -> Iterator[bool]:
        """Add round after round, and yield whether each was the last."""
        self.stopping.begin(pool)
        for new in itertools.islice(self.algorithm(seed, pool), self.n_rounds):
            self.rounds.append(new if self.keeps_stages else replace(new, stage=None))
            is_last = self.stopping.update(new.stage, new.validation_score, pool) or new.is_last
            if is_last := is_last or len(self.rounds) == self.n_rounds:
                self.stopping.end()
            yield is_last
            if is_last:
                return

    @property
    def held_out(self) -> tuple[Dataset | None, Any]:
        return self.tried_on or (self.stopping.rows, self.stopping.best_raw)

    @property
    def mean_weight(self) -> float:
        return float(np.mean(self.weight))

    @property
    def stages(self) -> list[Any]:
        stages = [done.stage for done in self.rounds[: self.stopping.n_kept]]
        if (limits := self.stopping.limits) is None:
            return stages
        return [stage.only_for(number < limits) for number, stage in enumerate(stages)]

    @property
    def loss(self) -> float | None:
        if self.stopping.rows is not None or self.rounds[-1].validation_score is not None:
            return -self.stopping.scores[-1]
        return self.rounds[-1].train_loss


def boost(
    runs: list[Run],
    publish: Callable[[Any, list[Run]], None],
    fit: FitContext,
    n_cells: int = 0,
    phase: str | None = None,
) -> bool:
    """Take the runs to their ends, on a table of `n_cells`. Return whether a callback stopped that.

    Callbacks are shown what `publish` makes of an estimator and the runs so far.
    """
    active = [run for run in runs if run.n_rounds]
    seeds = [derive(fit.seed, -2, k) for k in range(len(active))] if len(active) > 1 else [fit.seed]
    if len(active) > 1 and not fit.progress.is_watched:
        steps = _side_by_side(active, seeds, fit, n_cells)
    else:
        steps = _round_by_round(active, seeds, fit.pool)
    total = max(run.n_rounds for run in runs)
    is_stopped = fit.progress.run(steps, "round", total, lambda twin: publish(twin, runs), phase)
    for run in runs:  # Let their rows go, before a model is made of their stages.
        del run.algorithm
    return is_stopped


def _round_by_round(runs: list[Run], seeds: list[int], pool: ThreadPool) -> Iterator[Step]:
    """Keep the runs in step, so that after each round there is one model to show."""
    live = [
        run.steps(seed, pool if len(runs) == 1 else ThreadPool(1)) for run, seed in zip(runs, seeds)
    ]
    while live:
        are_last = pool.each(lambda steps: next(steps, True), live)
        live = [steps for steps, is_last in zip(live, are_last) if not is_last]
        yield Step(lead_of(runs).loss, not live)


def _side_by_side(
    runs: list[Run], seeds: list[int], fit: FitContext, n_cells: int
) -> Iterator[Step]:
    """A thread for each run beats sharing out the rows of each. The longest start first."""
    order = sorted(range(len(runs)), key=lambda number: -runs[number].cost)

    def finish(number: int) -> Step:
        with ThreadPool(max(1, fit.pool.size // len(runs))) as own:
            for _ in runs[number].steps(seeds[number], own):
                fit.pool.check()
                fit.progress.check()
        return Step(None, number == order[-1])

    return fit.pool.stream(finish, order, n_cells)


def lead_of(runs: list[Run]) -> Run:
    """Return the weightiest run, whose scores are the ones that users see."""
    return max(runs, key=lambda run: run.mean_weight)


def record_history(estimator: Any, run: Run, n_earlier: int = 0) -> None:
    """Set the attributes with a value per round. Across a warm start, rounds without get NaN."""
    if not run.rounds:
        return
    history = {name: [done.history[name] for done in run.rounds] for name in run.rounds[0].history}
    for name, values in ({"validation_score_": run.stopping.scores} | history).items():
        before = getattr(estimator, name, np.empty(0))[:n_earlier]
        if before.size or values:
            before = np.pad(before, (0, n_earlier - before.size), constant_values=np.nan)
            values = values or [np.nan] * len(run.rounds)
        setattr(estimator, name, np.append(before, values))
