"""From finished runs to a model whose raw score is a baseline plus a sum of stages."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._boosting.loop import Run, lead_of, record_history
from skensemble._boosting.objective import Objective
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.exact import target_sums
from skensemble._data.table import Table, count_rows
from skensemble._estimator.fitting import FitContext
from skensemble._model.checkpoint import Checkpoint
from skensemble._model.ensembles import Ensemble
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool

_LARGEST_LOG = 400.0  # Times any weight, it is still a float.

#: Gives `totals_of` all training rows under a model.
Totals = Callable[[Any], Array]


def add_up(runs: list[Run], factors: list[Array]) -> list[Any]:
    """Return the stages of the runs' sum, given a factor for each output of each run."""
    if len(runs) == 1 and (factors[0] == 1).all():
        return runs[0].stages
    scaled = [[stage.scaled(own) for stage in run.stages] for run, own in zip(runs, factors)]
    rounds = ([*filter(None, stages)] for stages in itertools.zip_longest(*scaled))
    return [type(stages[0]).join(stages) for stages in rounds]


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
    kept = [lead, *(run for run in runs if run.weight and run is not lead)]
    stages = add_up(kept, [np.full(baseline.size, run.weight) for run in kept])
    model = TreeEnsemble.of(fit.earlier_stages() + stages, encoder, baseline, objective.link)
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
    (observed, predicted), baseline = totals(model), model.baseline.copy()
    baseline[0] += math.log(observed / predicted) if observed and predicted else 0.0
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
        return totals_of(train, model.raw(everything, pool)[train.rows, 0])

    return totals
