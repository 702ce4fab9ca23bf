"""From finished runs to a model whose raw score is a baseline plus a sum of stages."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._boosting.calibration import quantile_shifts
from skensemble._boosting.loop import Run, lead_of, record_history
from skensemble._boosting.objective import Objective
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.exact import target_sums
from skensemble._data.table import Table, count_rows
from skensemble._estimator.fitting import FitContext
from skensemble._model.checkpoint import Checkpoint
from skensemble._model.ensembles import Ensemble
from skensemble._model.estimators import EstimatorEnsemble, EstimatorStage
from skensemble._model.links import Link
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._per_output import Quantiles

_LARGEST_LOG = 400.0  # Times any weight, it is still a float.

#: Gives `totals_of` all training rows under a model.
Totals = Callable[[Any], Array]


def add_up(
    runs: list[Run],
    factors: list[Array],
    encoder: DataEncoder | None,
    baseline: Array,
    link: Link,
    earlier: Sequence[Any] = (),
) -> Any:
    """Return the runs' sum, round by round, given a factor for each output of each run."""
    scaled = [zip(run.stages, itertools.repeat(own)) for run, own in zip(runs, factors)]
    rounds = [[(stage, np.ones(baseline.size))] for stage in earlier]
    rounds += ([*filter(None, terms)] for terms in itertools.zip_longest(*scaled))
    if encoder is not None:
        return TreeEnsemble.of_sums(rounds, encoder, baseline, link)
    stages = [EstimatorStage.join([stage.scaled(own) for stage, own in terms]) for terms in rounds]
    return EstimatorEnsemble(stages, baseline, link)


def publish_trees(
    estimator: Any,
    runs: list[Run],
    objective: Objective,
    encoder: DataEncoder,
    totals: Totals,
    fit: FitContext,
) -> None:
    """Give a tree booster its model and its fitted attributes."""
    lead, baseline = lead_of(runs), objective.baseline
    kept = [lead, *(run for run in runs if run.mean_weight and run is not lead)]
    factors = [np.full(baseline.size, run.weight) for run in kept]
    model = add_up(kept, factors, encoder, baseline, objective.link, fit.earlier_stages())
    held_out, raw = lead.held_out
    if isinstance(objective.loss, Quantiles) and model.n_stages == fit.n_earlier:
        model = fit.earlier  # With its shifts.
    elif isinstance(objective.loss, Quantiles) and held_out is not None and raw is not None:
        model = replace(model, baseline=baseline + quantile_shifts(objective.loss, held_out, raw))
    estimator._model = with_corrected_intercept(model, totals)
    estimator._checkpoint = Checkpoint(fit.seed, baseline, objective.scored_loss)
    estimator.n_estimators_, estimator.feature_importances_ = model.n_stages, model.importances()
    record_history(estimator, lead, fit.n_earlier)


def with_corrected_intercept(model: Ensemble, totals: Totals) -> Ensemble:
    """Shift a model with a log link so that it predicts the total of its training rows.

    Shrinkage, penalties and the gamma and Tweedie losses themselves all leave that total short.
    """
    if model.link.formula(model.baseline.size).name != "exp":
        return model
    baseline = model.baseline.copy()
    for k, (observed, predicted) in enumerate(totals(model).reshape(-1, 2)):
        baseline[k] += math.log(observed / predicted) if observed and predicted else 0.0
    return replace(model, baseline=baseline)


def totals_of(rows: Dataset, raw: Array) -> Array:
    """Return the observed and the predicted total. They are exact, so those of parts add up."""
    predicted = np.exp(np.minimum(raw if rows.offset is None else raw + rows.offset, _LARGEST_LOG))
    return np.array([target_sums(y, rows.weight, 0)[1] for y in (rows.y, predicted)], object)


def totals_in_memory(train: Dataset, pool: ThreadPool) -> Totals:
    def totals(model: Ensemble) -> Array:
        # As `predict` would see them, whose target encodings are not those of training.
        matrix = model.encoder.encode(Table(train.X)) if model.encoder else train.matrix
        everything = Dataset(train.X, matrix, np.arange(count_rows(train.X)), np.empty(0))
        raw = model.raw(everything, pool)[train.rows]
        return np.array([totals_of(train.of_target(k), raw[:, k]) for k in range(train.n_targets)])

    return totals
