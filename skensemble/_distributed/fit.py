"""Newton boosting on a table in parts. It follows `_boosting/newton.py`, with other plumbing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.callback import with_callbacks

from skensemble._boosting import presets
from skensemble._boosting.additive import totals_of
from skensemble._boosting.early_stopping import VALIDATION_FRACTION, EarlyStopping, StoppingConfig
from skensemble._boosting.loop import Round, Run, boost
from skensemble._boosting.newton import (
    NewtonBoost,
    NewtonBoostRegressor,
    newton_publisher,
    newton_rounds,
)
from skensemble._boosting.newton_config import NewtonConfig
from skensemble._boosting.objective import (
    LossObjective,
    check_targets,
    starts_from_sums,
    target_transform,
)
from skensemble._data.dataset import Dataset, condensed, featureless
from skensemble._data.holdout import KeyedHoldOut
from skensemble._data.prepare import FitArgs
from skensemble._data.target_encoding import TargetTransform
from skensemble._data.target_sizes import is_outlier
from skensemble._distributed.backend import Paged
from skensemble._distributed.binning import learn_bins
from skensemble._distributed.pages import make_pages, make_pass
from skensemble._distributed.reader import (
    Reader,
    check_same_rows,
    sample_targets,
    survey,
    with_seasons_checked,
    with_target_encodings,
)
from skensemble._distributed.steps import Slope
from skensemble._distributed.summary import DatasetSummary
from skensemble._distributed.worker import Cluster, Worker, map_reduce, total
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import check_validation, read_validation
from skensemble._estimator.parameters import check_parameters
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._base import zero_of_slope
from skensemble.losses._names import make_loss

MAX_LEAVES = 2**12


def check_supported(estimator: Any, val: FitArgs) -> None:
    """Refuse, before any row is read, what needs all rows in one place."""
    if not isinstance(estimator, NewtonBoost | NewtonBoostRegressor):
        raise TypeError(
            f"estimator must be a NewtonBoost or a NewtonBoostRegressor. Got {estimator!r}."
        )
    check_parameters(estimator)
    check_validation(val, val.offset is not None)
    loss, depth, leaves = make_loss(vars(estimator)), estimator.max_depth, estimator.max_leaf_nodes
    is_deep = depth is None or (depth != "auto" and depth >= MAX_LEAVES.bit_length())
    too_large = leaves > MAX_LEAVES and (is_deep or depth == "auto") if leaves else is_deep
    for name, is_refused, advice in [
        ("tree_method", estimator.tree_method != "hist", 'Use "hist".'),
        ("sampling_method", estimator.sampling_method == "gradient_based", 'Use "uniform".'),
        (
            "multi_strategy",
            estimator.multi_strategy == presets.VECTOR_LEAVES,
            'Leave it at "auto".',
        ),
        ("validation_splitter", estimator.validation_splitter is not None, "Pass X_val."),
        ("offset_column", estimator.offset_column is not None, "Pass it as offset."),
        ("preset", not isinstance(estimator.preset, str), 'Use "auto" or "plain".'),
        ("warm_start", estimator.warm_start, "Fit all rounds at once."),
        (
            "loss",
            not (loss.has_hessian and starts_from_sums(loss)),
            'Regression can use "squared_error", "poisson", "gamma" or "tweedie".',
        ),
        ("scoring", estimator.scoring and val.X is None, "Leave it at None, or pass X_val."),
        (
            "max_leaf_nodes" if leaves else "max_depth",
            too_large,
            f"Limit trees to {MAX_LEAVES} leaves.",
        ),
    ]:
        if is_refused:
            value = getattr(estimator, name)
            raise ValueError(f"{name}={value!r} is not supported from disk or on Dask. {advice}")


@with_callbacks
def fit_in_parts(estimator: Any, cluster: Cluster, val: FitArgs) -> None:
    """Callbacks get the validation rows, if there are any, as no others are at hand."""
    with fitting(estimator, val) as fit:
        loss, config = make_loss(vars(estimator)), config_from(NewtonConfig, estimator)
        stopping, is_auto = config_from(StoppingConfig, estimator), config.preset == "auto"
        reader, summary = survey(
            cluster, estimator, isinstance(estimator, NewtonBoost), config.encoding
        )
        extremes = _describe_inputs(estimator, reader, summary)
        check_targets(loss, extremes)
        # Whatever depends on an offset is first estimated from a sample of the rows.
        sample = sample_targets(cluster, reader, summary) if "offset" in summary.given else None
        typical = summary.targets.values if summary.targets else np.empty(0)
        transform = (
            target_transform(loss, sample)
            if sample
            else TargetTransform(extremes.n_classes, typical)
        )
        reader = with_seasons_checked(cluster, reader, transform)
        reader, encoder = with_target_encodings(
            cluster, reader, summary, config.encoding, transform
        )
        validation = read_validation(estimator, val, replace(sample or extremes, encoder=encoder))
        check_targets(loss, validation)
        bins = learn_bins(cluster, reader, encoder, summary, estimator.max_bins)

        stops = stopping.is_on(is_auto or validation is not None)
        hold_out = (
            _hold_out(stopping, summary, extremes, fit.seed) if stops and not validation else None
        )
        layout: dict[str, Any] = {
            "bins": bins,
            "n_outputs": extremes.n_outputs,
            "n_rows": summary.n_rows,
        }
        write = partial(make_pages, reader=reader, hold_out=hold_out, **layout)
        n_rows, n_held_out, *sums = map_reduce(cluster, write)
        check_same_rows(n_rows, summary)
        if n_held_out == n_rows:
            n_held_out = map_reduce(cluster, write := partial(write, hold_out=None))[1]
        stops = stops and bool(n_held_out or validation)

        rows = sample or condensed(np.array(sums, object), extremes.classes)
        objective = LossObjective.starting_on(
            loss, rows, scoring=estimator.scoring, breaks_ties=is_auto
        )
        if sample:
            objective = _with_exact_baseline(objective, cluster)
        else:
            rows = _like_the_table(
                rows, summary, float((sum(sums) if rows.n_classes else sums[0]) / n_rows)
            )
        shape = presets.shape_of(rows, objective, encoder.sources.size, presets.TREE_PER_OUTPUT)
        shape = shape._replace(n_rows=n_rows)
        config = replace(config, sampling_method="uniform")
        config = config.resolved(presets.single_model(shape, stops) if is_auto else presets.PLAIN)
        params = config.tree_params(encoder, objective)

        def rounds(seed: int, pool: ThreadPool) -> Iterator[Round]:
            backend = Paged(cluster, objective, params, bins, n_rows, n_held_out, write)
            return newton_rounds(backend, config, seed)

        def totals(model: TreeEnsemble) -> Array:
            return map_reduce(cluster, _totals, reader=Reader(reader.targets, encoder), model=model)

        early_stopping = EarlyStopping(
            objective, validation, config.n_iter_no_change if stops else None
        )
        runs = [Run(rounds, config.n_estimators, early_stopping, config=config)]
        publish = newton_publisher(objective, encoder, totals, fit)
        boost(runs, publish, fit)
        publish(estimator, runs)


def _describe_inputs(estimator: Any, reader: Reader, summary: DatasetSummary) -> Dataset:
    """Set what scikit-learn's check of X would. Return rows with the extremes of the target."""
    estimator.n_features_in_, estimator.n_outputs_ = reader.encoder.n_columns, 1
    if summary.names and all(isinstance(name, str) for name in summary.names):
        estimator.feature_names_in_ = np.array(summary.names, object)
    if summary.targets:
        return featureless(np.array([summary.targets.lowest, summary.targets.highest]))
    estimator.classes_ = classes = summary.classes()
    return featureless(np.arange(len(classes)), classes=classes)


def _hold_out(
    stopping: StoppingConfig, summary: DatasetSummary, extremes: Dataset, seed: int
) -> KeyedHoldOut:
    fraction = float(stopping.validation_fraction or VALIDATION_FRACTION)
    labels = [] if extremes.classes is None else extremes.classes.tolist()
    rare = np.flatnonzero([summary.class_counts[label] * (1 - fraction) < 10 for label in labels])
    typical = summary.targets.values if summary.targets else None
    return KeyedHoldOut(fraction, derive(seed, -1), rare, typical)


def _like_the_table(rows: Dataset, summary: DatasetSummary, mean_weight: float) -> Dataset:
    """Give `condensed` rows the table's mean weight, and its outliers if it has any."""
    if seen := summary.targets:
        ends = np.array([seen.lowest, seen.highest])
        if is_outlier(ends, seen.values).any():  # Then the mean says nothing of the other rows.
            rows = featureless(np.union1d(seen.values, ends))
    weight = rows.weight_or_ones()
    return replace(rows, weight=weight / weight.mean() * mean_weight)


def _with_exact_baseline(objective: LossObjective, cluster: Cluster) -> LossObjective:
    def slope(step: float) -> float:
        steps = [Slope(objective.loss, objective.baseline[0] + step)]
        return map_reduce(cluster, make_pass, steps=steps, n_histograms=0).result

    return replace(objective, baseline=objective.baseline + zero_of_slope(slope))


def _totals(worker: Worker, reader: Reader, model: TreeEnsemble) -> Array | None:
    with ThreadPool(worker.n_threads) as pool:
        chunks = (chunk.dataset for chunk in reader.chunks(worker, pool))
        return total(
            totals_of(rows, model.raw(replace(rows, offset=None), pool)[:, 0]) for rows in chunks
        )
