"""From holders of rows to an ordinary fitted estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._boosting import presets
from skensemble._boosting.balance import totals_of
from skensemble._boosting.loop import HELD_OUT, check_validation
from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._data.dataset import Dataset, condensed
from skensemble._data.holdout import is_outlier
from skensemble._data.matrix import Matrix
from skensemble._data.target_encoding import has_signal
from skensemble._distributed.binning import learn_bins
from skensemble._distributed.pages import HoldOut, make_pages
from skensemble._distributed.reader import Reader, check_same_rows, survey
from skensemble._distributed.rounds import Rounds
from skensemble._distributed.statistics import Statistics, centre, sums_by_fold, with_level_codes
from skensemble._distributed.summary import DatasetSummary
from skensemble._distributed.worker import Cluster, Worker, map_reduce, total
from skensemble._estimator.parameters import check_parameters
from skensemble._estimator.progress import progress
from skensemble._estimator.reading import FitArgs
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.predict.predictor import Predictor

MAX_LEAVES = 2**12


def check_servable(model: Any, validation: FitArgs) -> None:
    """Refuse, before any row is read, what needs all rows in one place."""
    if not isinstance(model, NewtonBoost | NewtonBoostRegressor):
        raise TypeError(
            f"estimator must be a NewtonBoost or a NewtonBoostRegressor. Got {model!r}."
        )
    check_parameters(model)
    check_validation(validation)
    loss, depth, leaves = model._make_loss(), model.max_depth, model.max_leaf_nodes
    is_deep = depth is None or (depth != "auto" and depth >= MAX_LEAVES.bit_length())
    too_large = leaves > MAX_LEAVES and (is_deep or depth == "auto") if leaves else is_deep
    for name, is_refused, advice in [
        ("tree_method", model.tree_method != "hist", 'Use "hist".'),
        ("warm_start", model.warm_start, "Fit all rounds at once."),
        (
            "loss",
            not (loss.has_hessian and model._starts_from_sums(loss)),
            'Regression can use "squared_error", "poisson", "gamma" or "tweedie".',
        ),
        ("scoring", model.scoring and validation.X is None, "Leave it at None, or pass X_val."),
        (
            "max_leaf_nodes" if leaves else "max_depth",
            too_large,
            f"Limit trees to {MAX_LEAVES} leaves.",
        ),
    ]:
        if is_refused:
            raise ValueError(
                f"{name}={getattr(model, name)!r} cannot be served from disk or on Dask. {advice}"
            )


def fit_spread(model: Any, cluster: Cluster, validation: FitArgs) -> None:
    with model._fitting() as pool:
        class_weight = getattr(model, "class_weight", None)
        has_statistics = not model._coverage().only_if_lost
        reader, summary = survey(
            cluster, is_classifier(model), model.categorical_features, class_weight, has_statistics
        )
        _adopt(model, reader, summary)
        reader = _with_statistics(model, cluster, reader, summary)
        model.feature_types_ = model._schema_.types
        held = None if validation.X is None else model._read_labelled(validation)
        if held is not None:
            model._check(held)
        bins = learn_bins(cluster, reader, model._schema_, summary, model._bin_limit())

        hold_out = _hold_out(model, summary) if held is None and model._stops(False) else None
        layout = {
            "reader": reader,
            "bins": bins,
            "n_outputs": model._count_outputs(),
            "n_rows": summary.n_rows,
        }
        n_rows, n_held, *sums = map_reduce(cluster, make_pages, hold_out=hold_out, **layout)
        check_same_rows(n_rows, summary)
        if n_held == n_rows:
            n_held = map_reduce(cluster, make_pages, hold_out=None, **layout)[1]
        stops = n_held > 0 or (held is not None and model._stops(True))

        n_classes = len(getattr(model, "classes_", ()))
        model._start_from(rows := condensed(np.array(sums, object), n_classes))
        mean_weight = float((sum(sums) if n_classes else sums[0]) / n_rows)
        follower = model._following(_recipe(model, rows, mean_weight, summary, stops))
        with progress(model, follower.n_estimators) as tick:
            rounds = iter(Rounds(follower, cluster, bins, n_rows, n_held))
            run = follower._boost(rounds, 0, held, stops, pool, tick)
        model.settings_ = [follower._settings(run.n_kept, 1)]
        model._conclude([run], 0)
        totals = None
        if model._has_log_link():
            final = Reader(reader.scaling, model._schema_)
            totals = map_reduce(
                cluster, _totals, reader=final, predictor=model._predictor_, start=model._start_
            )
        model._balance(totals)


def _totals(worker: Worker, reader: Reader, predictor: Predictor, start: Array) -> Array | None:
    def of_rows(rows: Dataset) -> Array:
        raw = np.tile(start, (len(rows), 1))
        predictor.add_to(raw, rows.matrix, pool)
        return totals_of(rows, raw[:, 0])

    with ThreadPool(worker.n_threads) as pool:
        return total(of_rows(chunk.dataset) for chunk in reader.chunks(worker, pool))


def _adopt(model: Any, reader: Reader, summary: DatasetSummary) -> None:
    """Give the model what it would have learned from reading the whole table."""
    model._schema_, model.n_features_in_ = reader.encoder, reader.encoder.n_columns
    if summary.names and all(isinstance(name, str) for name in summary.names):
        model.feature_names_in_ = np.array(summary.names, object)
    if summary.targets:
        y = np.array([summary.targets.lowest, summary.targets.highest])
    else:
        model.classes_ = reader.scaling.classes
        y = np.arange(len(model.classes_))
    model._check(Dataset(None, Matrix.of(np.empty((y.size, 0))), np.arange(y.size), y))


def _class_counts(model: Any, summary: DatasetSummary) -> Array:
    labels = model.classes_.tolist() if is_classifier(model) else []
    return np.array([summary.class_counts[label] for label in labels])


def _with_statistics(
    model: Any, cluster: Cluster, reader: Reader, summary: DatasetSummary
) -> Reader:
    encoder = with_level_codes(reader.encoder, summary, model._coverage(), reader.n_copies)
    if not encoder.lookups:
        return reader
    reader, typical = replace(reader, encoder=encoder), summary.targets and summary.targets.values
    sums = map_reduce(cluster, _sum_levels, reader=reader, typical=typical)
    for own in sums:
        centre(own)
    kept = [k for k, own in enumerate(sums) if has_signal(own.sum(axis=1))]
    encoder = replace(encoder, lookups=tuple(encoder.lookups[k] for k in kept))
    statistics, model._schema_ = Statistics.learn(encoder, sums[kept], model._coverage().counts)
    return replace(reader, encoder=encoder, statistics=statistics if kept else None)


def _sum_levels(worker: Worker, reader: Reader, typical: Array | None) -> Array | None:
    n_classes = 0 if reader.scaling.classes is None else len(reader.scaling.classes)
    with ThreadPool(worker.n_threads) as pool:
        chunks = reader.chunks(worker, pool, keyed=True)
        return total(
            sums_by_fold(c.dataset, c.keys, reader.encoder, n_classes, typical) for c in chunks
        )


def _hold_out(model: Any, summary: DatasetSummary) -> HoldOut:
    fraction = float(model.validation_fraction or HELD_OUT)
    rare = np.flatnonzero(_class_counts(model, summary) * (1 - fraction) < 10)
    typical = summary.targets.values if summary.targets else None
    return HoldOut(fraction, derive(model._seed_, -1), rare, typical)


def _recipe(
    model: Any, rows: Dataset, mean_weight: float, summary: DatasetSummary, stops: bool
) -> presets.Recipe:
    """Return the recipe that a large table gets in memory. The rows are `condensed`."""
    if model.preset == "plain":
        return presets.PLAIN
    if seen := summary.targets:
        ends = np.array([seen.lowest, seen.highest])
        if is_outlier(ends, seen.values).any():  # Then the mean says nothing of the other rows.
            y = np.union1d(seen.values, ends)
            rows = replace(rows, rows=np.arange(y.size), y=y)
    weight = rows.weight_or_ones()
    shape = model._shape(replace(rows, weight=weight / weight.mean() * mean_weight))
    shape = shape._replace(n_rows=summary.n_rows, n_columns=model._schema_.sources.size)
    return presets.single_recipe(shape, stops)
