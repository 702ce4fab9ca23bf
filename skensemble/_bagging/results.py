"""What out-of-bag predictions say of a bagged model: its scores, importances and quantiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skensemble._bagging.oob import OOBAccumulator
from skensemble._data.dataset import Dataset
from skensemble._data.table import count_rows
from skensemble._estimator.scoring import response_scorer
from skensemble._model.draws import Draws
from skensemble._model.ensembles import Ensemble
from skensemble._model.links import IDENTITY, probabilities_of, squeezed
from skensemble._model.quantile_forest import MAX_ROWS_TO_CALIBRATE, calibrate_quantile_forest
from skensemble._model.quantiles import BaggingQuantiles, Deferred, QuantilesByTarget, by_target
from skensemble._model.scaled_residuals import ScaledResiduals
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.predict.node_targets import NodeTargets, TargetGrid


def publish_oob(
    estimator: Any,
    model: Ensemble,
    oob: OOBAccumulator,
    scoring: Any,
    n_permuted: int,
    pool: ThreadPool,
) -> None:
    """Set the attributes whose names start with "oob_", with rows in the caller's order."""
    means, rows, is_known = oob.means(), oob.rows, oob.counts > 0
    estimator.oob_score_, estimator.oob_error_curve_ = np.nan, np.array(oob.error_curve)
    if is_known.any():
        estimator.oob_score_ = response_scorer(scoring, rows.take(is_known))(means[is_known])

    publish_responses(estimator, rows, means, partial(model.raw, pool=pool))

    if n_permuted:
        found = _mean_and_std(oob.importances, n_permuted)
        estimator.oob_importances_, estimator.oob_importances_std_ = found
    if n_permuted and rows.n_classes and rows.n_targets == 1:
        found = _mean_and_std(oob.class_importances, (rows.n_classes, n_permuted))
        estimator.oob_class_importances_, estimator.oob_class_importances_std_ = found


def publish_responses(
    estimator: Any, rows: Dataset, means: Array, respond: Callable[[Dataset], Array]
) -> None:
    """Set the out-of-bag predictions, given those of the `rows` and a way to predict others."""
    responses = np.empty((count_rows(rows.X), means.shape[1]))
    units = np.arange(len(responses)) if rows.units is None else rows.units
    responses[units[rows.rows]] = means
    responses = responses[units]  # Copies share their prediction.
    unused = np.flatnonzero(np.bincount(units[rows.rows], minlength=len(responses))[units] == 0)
    if unused.size:  # Every member left out the rows of weight 0.
        responses[unused] = respond(Dataset(rows.X, rows.matrix, unused, np.empty(0)))
    if rows.n_classes and rows.n_targets > 1:
        estimator.oob_decision_function_ = np.dstack(
            probabilities_of(responses, IDENTITY, rows.labels)
        )
    elif rows.n_classes:
        estimator.oob_decision_function_ = responses
    else:
        estimator.oob_prediction_ = squeezed(responses)


def _mean_and_std(values: list[Array], shape: Any) -> tuple[Array, Array]:
    """Summarise over members, skipping those that left out no row of a class."""
    masked = np.ma.masked_invalid(values or [np.full(shape, np.nan)])
    return masked.mean(axis=0).filled(np.nan), masked.std(axis=0).filled(np.nan)


def calibrate_quantiles(
    model: Ensemble,
    oob: OOBAccumulator,
    grid: TargetGrid | None,
    earlier: BaggingQuantiles | QuantilesByTarget | None,
    bootstrap: Draws,
    seed: int,
) -> BaggingQuantiles | QuantilesByTarget:
    known = np.flatnonzero(oob.counts > 1)
    means, counts = oob.means()[known], oob.counts[known, None]
    variances = oob.variances()[known] * counts / (counts - 1)
    some = slice(None, None, max(1, -(-known.size // MAX_ROWS_TO_CALIBRATE)))
    chosen = known[some]
    rows = oob.rows.take(chosen).by_column() if grid and known.size else None

    def of_target(k: int) -> BaggingQuantiles:
        # Trees never predict outside the targets that they saw, and so neither do their quantiles.
        bounds = (oob.y[:, k].min(), oob.y[:, k].max()) if grid else (-np.inf, np.inf)
        # The trees of a model from format 1 come without their targets.
        before = by_target(earlier)[k].node_targets if earlier else None
        parts = (before.parts() if before else []) + [codes[:, k] for codes in oob.node_targets]
        has_all = len(parts) == model.n_stages
        targets = NodeTargets.of(grid.values[k], parts) if grid and has_all else None
        if not known.size:
            return BaggingQuantiles(None, bounds, targets, Deferred(None))
        errors = oob.y[known, k] - means[:, k]
        residuals = ScaledResiduals.learn(errors, variances[:, k], oob.weight[known])
        if not (targets and rows and isinstance(model, TreeEnsemble)):
            return BaggingQuantiles(residuals, bounds, targets, Deferred(None))
        work = partial(
            calibrate_quantile_forest,
            model.trees,
            targets,
            rows.of_target(k),
            left_out=lambda tree: bootstrap.counts(derive(seed, tree))[chosen] == 0,
            other_method=partial(residuals.quantiles, means[some, k], variances[some, k]),
        )
        return BaggingQuantiles(residuals, bounds, targets, Deferred(None, work))

    found = [*map(of_target, range(oob.rows.n_targets))]
    return found[0] if len(found) == 1 else QuantilesByTarget(found)
