"""The auto preset's course: try candidates on held-out rows, then fit the good ones on all."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._boosting import presets
from skensemble._boosting.early_stopping import VALIDATION_FRACTION
from skensemble._boosting.loop import Run, boost, lead_of
from skensemble._boosting.newton_config import NewtonConfig
from skensemble._boosting.objective import LossObjective
from skensemble._boosting.oblique import on_table_of, with_directions
from skensemble._boosting.tuning import (
    Choice,
    Findings,
    Split,
    choices_from,
    weigh_candidates,
    with_long_steps,
)
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import split_off
from skensemble._estimator.fitting import FitContext
from skensemble._runtime.native_threads import one_blas_thread


@dataclass(frozen=True)
class Candidates:
    """Its methods return finished runs, whose weighted sum is the model."""

    config: NewtonConfig
    objective: LossObjective
    train: Dataset
    make_run: Callable[..., Run]  # Such as `newton_run`.
    publish: Callable[[Any, list[Run]], None]
    fit: FitContext

    def try_and_refit(self, shape: presets.Shape, splits: list[Split]) -> list[Run]:
        with one_blas_thread():  # Several steps need this limit, which is slow to set.
            widened = [self._with_directions(*split) for split in splits]
            wider = next((table for table in widened if table is not self.train), self.train)
            n_directions = wider.matrix.n_columns - shape.n_columns
            groups = presets.candidates(shape, n_directions, self.train.matrix_as_new is not None)
            found = self._try(groups, splits, widened)
        if not isinstance(found, Findings):
            return found
        lead = lead_of(runs := self._final_runs(found.chosen, wider))
        # A refit has no validation rows, so `validation_score_` comes from its trial.
        lead.stopping.scores, lead.tried_on = found.scores[runs.index(lead)], found.tried_on
        boost(runs, self.publish, self.fit, self.train.n_cells, "refit")
        return runs

    def _try(
        self, groups: list[list[presets.Settings]], splits: list[Split], widened: list[Dataset]
    ) -> Findings | list[Run]:
        """If a callback stops the trials, return those, as they are the model that it was shown."""
        oblique = [
            split if table is self.train else on_table_of(table, *split)
            for table, split in zip(widened, splits)
        ]
        configs: list[NewtonConfig] = []
        trials: list[list[Run]] = []
        for settings in groups:
            configs += (more := [*map(self.config.resolved, settings)])
            new = [self._trials(own, oblique if own.oblique_splits else splits) for own in more]
            runs = _shown_as_mean(new, self.fit.progress.has_callbacks)
            if boost(runs, self.publish, self.fit, splits[0][0].n_cells, "tuning"):
                return runs
            trials += new
            found = weigh_candidates(configs, trials, splits, self.objective, len(self.train))
            if not found.chosen[-1].weights.any():
                break
        return found

    def repeat(self, given_validation: Dataset | None) -> list[Run]:
        """Follow a `preset` that is an earlier fit's `settings_`. Directions are found anew."""
        has_several = self.objective.baseline.size > self.objective.softmax_size
        if given_validation or self.fit.earlier or has_several:
            raise ValueError(
                "A list as preset fixes the rounds of one target. It cannot go with X_val, "
                "warm_start, several targets or several quantiles."
            )
        chosen, wider = choices_from(self.config), self.train
        if any(own.config.oblique_splits and own.weights.any() for own in chosen):
            rest, validation = split_off(self.train, VALIDATION_FRACTION, self.fit.seed)
            wider = self._with_directions(rest, validation) if validation else wider
        boost(runs := self._final_runs(chosen, wider), self.publish, self.fit, self.train.n_cells)
        return runs

    def _with_directions(self, rest: Dataset, validation: Dataset) -> Dataset:
        given = self.config, self.objective.loss, self.fit
        return with_directions(self.train, rest, validation, *given) or self.train

    def _trials(self, config: NewtonConfig, splits: list[Split]) -> list[Run]:
        # Long steps are too coarse for quantiles and their like, and to stop each target apart.
        is_ours = self.config.learning_rate == self.config.n_iter_no_change == "auto"
        if is_ours and self.objective.loss.has_hessian and self.train.n_targets == 1:
            config = with_long_steps(config)
        return [
            self.make_run(config, self.objective, *split, self.fit, stops=True, is_scored=False)
            for split in splits
        ]

    def _final_runs(self, chosen: list[Choice], wider: Dataset) -> list[Run]:
        lead, runs = np.argmax([own.weights.mean() for own in chosen]), []
        for k, (config, weights, limits) in enumerate(chosen):
            given = config, self.objective, wider if config.oblique_splits else self.train, None
            run = self.make_run(*given, self.fit, stops=False, weight=weights, is_scored=k == lead)
            run.stopping.limits, run.cost = limits, config.n_estimators * (config.max_depth or 1)
            runs.append(run)
        return runs


def _shown_as_mean(trials: list[list[Run]], has_callbacks: bool) -> list[Run]:
    """Callbacks see the mean of the trials whose trees fit in one model with the first's."""
    strategy, runs = trials[0][0].config.multi_strategy, [*itertools.chain(*trials)]
    shown = [own[0] for own in trials if own[0].config.multi_strategy == strategy]
    for run in runs:
        run.weight, run.keeps_stages = (run in shown) / len(shown), has_callbacks
    return runs
