"""From holders of rows to an ordinary fitted estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._boosting import presets
from skensemble._boosting.balance import totals_of
from skensemble._boosting.loop import HELD_OUT, check_validation
from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._data.holdout import far_off
from skensemble._data.matrix import Matrix
from skensemble._data.sample import Sample, condensed
from skensemble._data.target_statistics import has_signal
from skensemble._estimator.parameters import check_parameters
from skensemble._estimator.progress import progress
from skensemble._estimator.reading import Given
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import Team
from skensemble._spread.binning import learn_bins
from skensemble._spread.census import Census
from skensemble._spread.holder import Crew, Holder, ask, total
from skensemble._spread.pages import HoldOut, make_pages
from skensemble._spread.reader import Reader, check_same_rows, survey
from skensemble._spread.rounds import Rounds
from skensemble._spread.statistics import Statistics, centre, sums_by_turn, with_level_codes
from skensemble._tree.predict.predictor import Predictor

MAX_LEAVES = 2**12


def check_servable(model: Any, validation: Given) -> None:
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


def fit_spread(model: Any, crew: Crew, validation: Given) -> None:
    with model._fitting() as team:
        class_weight = getattr(model, "class_weight", None)
        has_statistics = not model._coverage().only_if_lost
        reader, census = survey(
            crew, is_classifier(model), model.categorical_features, class_weight, has_statistics
        )
        _adopt(model, reader, census)
        reader = _with_statistics(model, crew, reader, census)
        model.feature_types_ = model._schema_.types
        held = None if validation.X is None else model._read_labelled(validation)
        if held is not None:
            model._check(held)
        bins = learn_bins(crew, reader, model._schema_, census, model._bin_limit())

        hold_out = _hold_out(model, census) if held is None and model._stops(False) else None
        layout = {
            "reader": reader,
            "bins": bins,
            "n_outputs": model._count_outputs(),
            "n_rows": census.n_rows,
        }
        n_rows, n_held, *sums = ask(crew, make_pages, hold_out=hold_out, **layout)
        check_same_rows(n_rows, census)
        if n_held == n_rows:
            n_held = ask(crew, make_pages, hold_out=None, **layout)[1]
        stops = n_held > 0 or (held is not None and model._stops(True))

        n_classes = len(getattr(model, "classes_", ()))
        model._start_from(rows := condensed(np.array(sums, object), n_classes))
        mean_weight = float((sum(sums) if n_classes else sums[0]) / n_rows)
        follower = model._following(_recipe(model, rows, mean_weight, census, stops))
        with progress(model, follower.n_estimators) as tick:
            rounds = iter(Rounds(follower, crew, bins, n_rows, n_held))
            run = follower._boost(rounds, 0, held, stops, team, tick)
        model.settings_ = [follower._settings(run.n_kept, 1)]
        model._conclude([run], 0)
        totals = None
        if model._has_log_link():
            final = Reader(reader.weighing, model._schema_)
            totals = ask(
                crew, _totals, reader=final, predictor=model._predictor_, start=model._start_
            )
        model._balance(totals)


def _totals(holder: Holder, reader: Reader, predictor: Predictor, start: Array) -> Array | None:
    def of_rows(rows: Sample) -> Array:
        raw = np.tile(start, (len(rows), 1))
        predictor.add_to(raw, rows.matrix, team)
        return totals_of(rows, raw[:, 0])

    with Team(holder.n_threads) as team:
        return total(of_rows(chunk.sample) for chunk in reader.chunks(holder, team))


def _adopt(model: Any, reader: Reader, census: Census) -> None:
    """Give the model what it would have learned from reading the whole table."""
    model._schema_, model.n_features_in_ = reader.schema, reader.schema.n_columns
    if census.names and all(isinstance(name, str) for name in census.names):
        model.feature_names_in_ = np.array(census.names, object)
    if census.targets:
        y = np.array([census.targets.lowest, census.targets.highest])
    else:
        model.classes_ = reader.weighing.classes
        y = np.arange(len(model.classes_))
    model._check(Sample(None, Matrix.of(np.empty((y.size, 0))), np.arange(y.size), y))


def _class_counts(model: Any, census: Census) -> Array:
    labels = model.classes_.tolist() if is_classifier(model) else []
    return np.array([census.class_counts[label] for label in labels])


def _with_statistics(model: Any, crew: Crew, reader: Reader, census: Census) -> Reader:
    schema = with_level_codes(reader.schema, census, model._coverage(), reader.n_copies)
    if not schema.lookups:
        return reader
    reader, typical = replace(reader, schema=schema), census.targets and census.targets.values
    sums = ask(crew, _sum_levels, reader=reader, typical=typical)
    for own in sums:
        centre(own)
    kept = [k for k, own in enumerate(sums) if has_signal(own.sum(axis=1))]
    schema = replace(schema, lookups=tuple(schema.lookups[k] for k in kept))
    statistics, model._schema_ = Statistics.learn(schema, sums[kept], model._coverage().counts)
    return replace(reader, schema=schema, statistics=statistics if kept else None)


def _sum_levels(holder: Holder, reader: Reader, typical: Array | None) -> Array | None:
    n_classes = 0 if reader.weighing.classes is None else len(reader.weighing.classes)
    with Team(holder.n_threads) as team:
        chunks = reader.chunks(holder, team, keyed=True)
        return total(
            sums_by_turn(c.sample, c.keys, reader.schema, n_classes, typical) for c in chunks
        )


def _hold_out(model: Any, census: Census) -> HoldOut:
    fraction = float(model.validation_fraction or HELD_OUT)
    rare = np.flatnonzero(_class_counts(model, census) * (1 - fraction) < 10)
    typical = census.targets.values if census.targets else None
    return HoldOut(fraction, derive(model._seed_, -1), rare, typical)


def _recipe(
    model: Any, rows: Sample, mean_weight: float, census: Census, stops: bool
) -> presets.Recipe:
    """Return the recipe that a large table gets in memory. The rows are `condensed`."""
    if model.preset == "plain":
        return presets.PLAIN
    if seen := census.targets:
        ends = np.array([seen.lowest, seen.highest])
        if far_off(ends, seen.values).any():  # Then the mean says nothing of the other rows.
            y = np.union1d(seen.values, ends)
            rows = replace(rows, rows=np.arange(y.size), y=y)
    weight = rows.weight_or_ones()
    shape = model._shape(replace(rows, weight=weight / weight.mean() * mean_weight))
    shape = shape._replace(n_rows=census.n_rows, n_columns=model._schema_.sources.size)
    return presets.single_recipe(shape, stops)
