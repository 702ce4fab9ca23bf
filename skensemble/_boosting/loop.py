"""The one boosting loop: rounds, validation, early stopping and staged predictions.

An algorithm supplies `_rounds`, a generator that yields a *stage* (what one round adds to the
model) for as long as it is asked.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer

from skensemble._boosting.descent import squeezed
from skensemble._data.bins import MAX_BINS
from skensemble._data.dataset import Binned, Dataset
from skensemble._data.holdout import hold_out
from skensemble._estimator.members import rows_of
from skensemble._estimator.parameters import (
    AUTO,
    FLAG,
    NONE,
    CategoricalFeatures,
    Verbose,
    estimator,
    fitted,
    real,
    whole,
)
from skensemble._estimator.progress import progress, warn_of_idle_warm_start
from skensemble._estimator.reading import FitArgs, Learner
from skensemble._estimator.scoring import SCORING
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool

RATE = real(0, 100, "(]")
NEstimators = Annotated[int, whole(1), "The most rounds of boosting."]
LearningRate = Annotated[
    float, RATE, "The factor that shrinks each round. Lower rates need more rounds."
]
EarlyStopping = Annotated[
    bool | str,
    FLAG | AUTO,
    """Whether to stop when the validation score no longer improves, and keep the rounds up to the
    best one. "auto" does so if `fit` is given `X_val`, or if you set `n_iter_no_change` or say what
    to hold out.""",
]

# A smaller gain, as a share of the score or for classes outright, does not renew the patience.
_LEAST_GAIN = 1e-4
HELD_OUT = 0.1


@dataclass(frozen=True)
class Round:
    stage: Any
    facts: dict[str, float] = field(default_factory=dict)  # Become attributes, a value per round.
    score: float | None = None  # On held-out rows, if only the algorithm can reach them.


@dataclass(frozen=True)
class Training:
    """What an algorithm learns from."""

    dataset: Dataset
    binned: Binned
    pool: ThreadPool
    seed: int
    first_round: int  # Not 0 after a warm start.
    keeps_facts: bool = True


@dataclass(frozen=True)
class Job:
    """One model to boost: its settings, what it learns from and what judges it."""

    model: "Booster"
    training: Training
    held: Dataset | None
    stops: bool


@dataclass
class Run:
    """One model in the making, and the rows that judge it."""

    held: Dataset | None
    rounds: list[Round] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    n_kept: int = 0
    raw: Any = None  # For the held rows, after the rounds that are kept.
    weight: float = 1.0  # In the sum of the runs.

    @property
    def stages(self) -> list[Any]:
        return [done.stage for done in self.rounds[: self.n_kept]]


def check_validation(validation: FitArgs) -> None:
    if (validation.X is None) != (validation.y is None):
        raise ValueError("X_val and y_val go together: pass both or neither.")
    if validation.X is None and not (validation.sample_weight is validation.offset is None):
        raise ValueError("sample_weight_val and offset_val need X_val and y_val.")


@estimator
class Booster(Learner):
    __metadata_request__fit: ClassVar = {"groups": True}

    n_estimators: NEstimators = 100
    learning_rate: LearningRate = 0.1
    early_stopping: EarlyStopping = "auto"
    validation_fraction: Annotated[
        float | None,
        real(0, 1, "()") | NONE,
        """The share of rows that early stopping holds out; None leaves that to the estimator.
        Unused with ``early_stopping=False`` or `X_val`.""",
    ] = None
    n_iter_no_change: Annotated[
        Any,
        whole(1) | AUTO,
        """Early stopping ends the fit after this many rounds without a better score. "auto" is 10,
        or 20 in natural-gradient boosting. Unused with ``early_stopping=False``.""",
    ] = "auto"
    scoring: Annotated[
        Any,
        SCORING,
        """The scikit-learn scorer that judges each round. None uses minus the mean loss, as do
        validation rows that lack a class.""",
    ] = None
    categorical_features: CategoricalFeatures = "from_dtype"
    verbose: Verbose = 0

    n_estimators_: int = fitted("int", "The number of rounds in the model.")
    validation_score_: Array = fitted(
        "ndarray",
        """The score after each round that was run, higher being better. If several models are
        added up, that of the first or weightiest. Empty if there were no validation rows.""",
    )

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        validation = FitArgs(X_val, y_val, sample_weight_val, suffix="_val")
        return self._fit(FitArgs(X, y, sample_weight, groups=groups), validation)

    def _fit(self, given: FitArgs, validation: FitArgs) -> Self:
        resume = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        with self._fitting(resume) as pool:
            check_validation(validation)
            dataset, binned = self._read_training(given, pool, self._bin_limit())
            held = None if validation.X is None else self._read_labelled(validation)
            for rows in filter(None, (dataset, held)):
                self._check(rows)
            first = self.n_estimators_ if resume else 0
            training = Training(dataset, binned, pool, self._seed_, first)
            if resume:
                self._resume()
            else:
                self._begin(training)
            self._conclude(self._make_runs(training, held), first)
            self._finish(training)
        return self

    def _count_outputs(self) -> int:
        n_classes = len(getattr(self, "classes_", ()))
        return n_classes if n_classes > 2 else 1

    def _bin_limit(self) -> int:
        return getattr(self, "max_bins", None) or MAX_BINS

    def _stops(self, has_validation: bool) -> bool:
        if self.early_stopping != "auto":
            return bool(self.early_stopping)
        is_asked_for = self.n_iter_no_change != "auto" or self.validation_fraction is not None
        return has_validation or is_asked_for

    def _patience(self) -> int:
        return 10 if self.n_iter_no_change == "auto" else self.n_iter_no_change

    def _make_runs(self, training: Training, held: Dataset | None) -> list[Run]:
        """Boost one model. Some algorithms boost several, and add them up."""
        if self.n_estimators < training.first_round:
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} may not be less than the "
                f"{training.first_round} rounds already fitted."
            )
        stops = self._stops(held is not None)
        if stops and held is None:
            rest, held = self._hold_out(training, self.validation_fraction or HELD_OUT)
            training = replace(training, dataset=rest)
        return self._run_all([Job(self, training, held, stops)])

    def _hold_out(self, training: Training, fraction: float) -> tuple[Dataset, Dataset | None]:
        """Return the training and the validation rows. A tiny table may spare none."""
        dataset, rng = training.dataset, np.random.default_rng(derive(training.seed, -1))
        held = hold_out(dataset, fraction, is_classifier(self), rng)
        return (dataset.take(~held), dataset.take(held).as_new()) if held.any() else (dataset, None)

    def _run_all(self, jobs: list[Job]) -> list[Run]:
        """Several models are boosted side by side, which beats sharing out the rows of each."""
        pool, n_rounds = jobs[0].training.pool, jobs[0].model.n_estimators
        total = n_rounds - jobs[0].training.first_round if len(jobs) == 1 else None
        with progress(self, total) as tick:
            if len(jobs) == 1:
                return [jobs[0].model._run(jobs[0], tick)]

            def tick_or_stop() -> None:
                pool.check()
                tick()

            def run(number: int) -> Run:
                job = jobs[number]
                with ThreadPool(max(1, pool.size // len(jobs))) as own:
                    training = replace(job.training, pool=own, seed=derive(self._seed_, -2, number))
                    return job.model._run(replace(job, training=training), tick_or_stop)

            return list(pool.stream(run, range(len(jobs)), jobs[0].training.dataset.n_cells))

    def _run(self, job: Job, tick: Callable[[], Any]) -> Run:
        training = job.training
        rounds = self._rounds(training)
        return self._boost(rounds, training.first_round, job.held, job.stops, training.pool, tick)

    def _boost(
        self,
        rounds: Iterator[Round],
        first: int,
        held: Dataset | None,
        stops: bool,
        pool: ThreadPool,
        tick: Callable[[], Any],
    ) -> Run:
        """The loop."""
        run, best = Run(held), None
        least_size, mark, n_marked = float(hasattr(self, "classes_")), -np.inf, 0
        if held is not None:
            state, judge = self._state_of(held, pool, first), self._judge(held)
            if first:
                run.raw = self._raw_of(state).copy()
                best = mark = judge(run.raw)

        for new in itertools.islice(rounds, self.n_estimators - first):
            tick()
            run.rounds.append(new)
            score, raw = new.score, None
            if held is not None:
                self._advance(state, new.stage, held, pool)
                score = judge(raw := self._raw_of(state))
            if score is None:
                run.n_kept += 1
                continue
            run.scores.append(score)
            if best is None or not stops or score > best:
                best, run.n_kept, run.raw = score, len(run.rounds), copy.copy(raw)
            if best - mark > _LEAST_GAIN * max(abs(best), least_size):
                mark, n_marked = best, len(run.rounds)
            if stops and len(run.rounds) - n_marked >= self._patience():
                break
        return run

    def _conclude(self, runs: list[Run], first: int) -> None:
        lead = runs[0]
        if first and not lead.n_kept:
            warn_of_idle_warm_start(self, first)
        if first and not lead.rounds:
            return
        self._extend("validation_score_", first, lead.scores, len(lead.rounds))
        for name in lead.rounds[0].facts:
            self._extend(name, first, [done.facts[name] for done in lead.rounds], len(lead.rounds))
        stages = [*(self._stages() if first else ()), *self._combine(runs)]
        self._keep(stages)
        self.n_estimators_ = len(stages)

    def _extend(self, name: str, first: int, values: list[float], n_rounds: int) -> None:
        """Record a value per round. Across a warm start, rounds that have none get NaN."""
        before = getattr(self, name, np.empty(0))[:first]
        if before.size or values:
            before = np.pad(before, (0, first - before.size), constant_values=np.nan)
            values = values or [np.nan] * n_rounds
        setattr(self, name, np.append(before, values))

    def _state_of(self, rows: Dataset, pool: ThreadPool, n_stages: int) -> Any:
        state = self._initial_state(rows)
        for stage in self._stages() if n_stages else ():
            self._advance(state, stage, rows, pool)
        return state

    def _judge(self, rows: Dataset) -> Callable[[Array], float]:
        """Return a function that scores the raw predictions for `rows`."""
        # Scorers fail on rows that lack a class, as the held-out rows do if it has a single one.
        lacks_class = hasattr(self, "classes_") and np.unique(rows.y).size < len(self.classes_)
        if self.scoring is None or lacks_class:
            return lambda raw: -self._mean_loss(rows, raw)
        scorer, X, y = get_scorer(self.scoring), rows_of(rows), self._decode_target(rows.y)
        weight = {} if rows.weight is None else {"sample_weight": rows.weight}
        stand_in: Any = copy.copy(self)  # Answers the scorer from the running predictions.

        def judge(raw: Array) -> float:
            stand_in._raw = lambda *_: raw.copy()
            score = float(scorer(stand_in, X, y, **weight))
            if np.isnan(score):
                raise ValueError(f"scoring={self.scoring!r} gave NaN on {len(rows)} rows.")
            return score

        return judge

    def _staged_raw(self, X: Any, offset: Any = None) -> Iterator[Array]:
        rows = self._read(X, offset)
        state = self._initial_state(rows)
        for stage in self._stages():
            with self._team() as pool:
                self._advance(state, stage, rows, pool)
            yield self._raw_of(state).copy()

    def _raw(self, X: Any, offset: Any = None) -> Array:
        rows = self._read(X, offset)
        with self._team() as pool:
            return self._raw_of(self._final_state(rows, pool))

    def _final_state(self, rows: Dataset, pool: ThreadPool) -> Any:
        return self._state_of(rows, pool, self.n_estimators_)

    # What an algorithm defines. A *state* is the running prediction for some rows.

    def _check(self, dataset: Dataset) -> None:
        """Refuse settings that do not suit each other or these rows."""

    def _begin(self, training: Training) -> None:
        """Set up the model as it is before the first round."""

    def _resume(self) -> None:
        """Undo `_finish`, before a warm start."""

    def _finish(self, training: Training) -> None:
        """Correct the model as a whole."""

    def _combine(self, runs: list[Run]) -> list[Any]:
        """Return the stages of the one model that the runs make together."""
        return runs[0].stages

    def _rounds(self, training: Training) -> Iterator[Round]:
        raise NotImplementedError

    def _keep(self, stages: list[Any]) -> None:
        raise NotImplementedError

    def _stages(self) -> Iterator[Any]:
        raise NotImplementedError

    def _initial_state(self, rows: Dataset) -> Any:
        raise NotImplementedError

    def _advance(self, state: Any, stage: Any, rows: Dataset, pool: ThreadPool) -> None:
        raise NotImplementedError

    def _raw_of(self, state: Any) -> Array:
        """Return the raw predictions that a state stands for."""
        return squeezed(state)

    def _mean_loss(self, rows: Dataset, raw: Array) -> float:
        raise NotImplementedError
