"""How the auto preset weighs its candidates: by trials on held-out rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from skensemble._boosting.early_stopping import StoppingConfig
from skensemble._boosting.loop import Run
from skensemble._boosting.newton_config import NewtonConfig
from skensemble._boosting.objective import LossObjective
from skensemble._boosting.presets import PLAIN, VECTOR_LEAVES
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import split_by, split_off
from skensemble._estimator.parameters import RULES
from skensemble._estimator.rules import FLAG, real, whole
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread
from skensemble._runtime.seeds import derive
from skensemble.losses._base import Loss
from skensemble.losses._per_output import PerOutput, Quantiles

_TRIAL_FRACTION = 0.2
_TRIAL_STEP, _MOST_RATE, _LEAST_PATIENCE = 3, 0.45, 5
_SLACK = 1.2  # Short steps go on gaining for this much further than long ones.
_PRIOR_ROWS = 10  # How many rows' worth of evidence it takes to move the weights away from equal.
_LEAST_SHARE = 0.2  # A candidate with less of the weight is not worth fitting again.
_CHANCE, _LEAST_FACTOR = 4, 0.05  # A squared t-statistic that noise reaches; a factor.

Split = tuple[Dataset, Dataset]


class Choice(NamedTuple):
    """How to fit a candidate on all rows."""

    config: NewtonConfig
    weights: Array  # For each output, or one for all.
    limits: Array | None  # The rounds of each output, if those may differ.


class Findings(NamedTuple):
    """What the trials have shown."""

    chosen: list[Choice]
    scores: list[list[float]]  # Of each candidate on its first split, by the rounds of its refit.
    tried_on: tuple[Dataset, Array]  # The held-out rows, and their raw scores under the blend.


def step_factor(rate: float, wanted: float) -> float:
    """Return how many times as long a step may be, up to the `wanted` factor."""
    return min(wanted, _MOST_RATE / rate)


def with_long_steps(config: NewtonConfig) -> NewtonConfig:
    """A trial only has to find a weight and a number of rounds, for which coarse steps will do."""
    factor = step_factor(config.learning_rate, _TRIAL_STEP)
    return replace(
        config,
        learning_rate=config.learning_rate * factor,
        n_estimators=math.ceil(config.n_estimators / factor),
        n_iter_no_change=max(round(config.n_iter_no_change * _SLACK / factor), _LEAST_PATIENCE),
    )


def choices_from(config: NewtonConfig) -> list[Choice]:
    """Read a `preset` that is a list of settings. Parameters that are set still hold."""
    rules = {name: RULES[name] for name in PLAIN}
    rules |= {"n_estimators": whole(0), "weight": real(0), "oblique_splits": FLAG}
    are_valid = all(
        isinstance(own, Mapping)
        and own.keys() == rules.keys()
        and all(rule.allows(own[name]) for name, rule in rules.items())
        for own in config.preset
    )
    if not are_valid or not any(own["n_estimators"] and own["weight"] for own in config.preset):
        raise ValueError(f"A list as preset must be a fitted booster's settings_: {config.preset}.")
    chosen = []
    for own in config.preset:
        settled = config.resolved({name: own[name] for name in PLAIN})
        n_rounds = min(own["n_estimators"], settled.n_estimators)
        chosen.append(
            Choice(replace(settled, n_estimators=n_rounds), np.full(1, own["weight"]), None)
        )
    return chosen


def trial_splits(train: Dataset, loss: Loss, stopping: StoppingConfig, seed: int) -> list[Split]:
    """One hold-out of a small table is noisy. Of a tiny one, even three would tell little."""
    is_small = len(train) > 500 and len(train) * train.n_targets <= 2500
    if isinstance(loss, Quantiles):  # It takes many rows to tell a share to within a point.
        is_small = len(train) <= 10_000
    n_splits, fraction = 3 if is_small else 1, stopping.validation_fraction
    if (
        stopping.validation_splitter is not None
    ):  # In a series, the last are the most like new rows.
        return split_by(stopping.validation_splitter, train)[::-1][:n_splits]
    tables = [train, *[replace(train, turns=None)] * (n_splits - 1)]  # Lest all splits be the same.
    fraction = fraction or _TRIAL_FRACTION
    splits = (split_off(own, fraction, derive(seed, -4, k)) for k, own in enumerate(tables))
    return [(rest, validation) for rest, validation in splits if validation is not None]


def weigh_candidates(
    configs: list[NewtonConfig],
    trials: list[list[Run]],
    splits: list[Split],
    objective: LossObjective,
    n_rows: int,
) -> Findings:
    """Take each candidate's trial on each split. Say what to fit on all rows, with weights."""
    validation = Dataset.join([rows for _, rows in splits])
    baseline = RunningSum(objective.baseline, validation).raw
    sums = [np.concatenate([run.stopping.best_raw for run in own]) - baseline for own in trials]
    strategies = np.array([own[0].config.multi_strategy for own in trials])
    weights = _best_blend(objective.scored_loss, validation, baseline, np.array(sums), strategies)

    chosen, scores = [], []
    more_rows = n_rows / len(splits[0][0])  # They bear that many more rounds.
    if isinstance(objective.loss, Quantiles):  # But quantiles would no longer be as calibrated.
        more_rows = 1
    for config, own, weight in zip(configs, trials, weights):
        stops, step = (
            [run.stopping for run in own],
            own[0].config.learning_rate / config.learning_rate,
        )
        kept: Any = [stop.n_kept if stop.limits is None else stop.limits for stop in stops]
        stretch = step * _SLACK if step > 1 else 1
        wanted = np.ceil(np.mean(kept, axis=0) * more_rows * stretch) * (weight > 0)
        n_rounds = int(np.clip(wanted.max(), weight.any(), config.n_estimators))
        limits = wanted if wanted.size > 1 else None
        chosen.append(Choice(replace(config, n_estimators=n_rounds), weight, limits))
        scores.append(_by_short_steps(stops[0].scores, step)[: config.n_estimators])
    return Findings(chosen, scores, (validation, _blended(baseline, weights, np.array(sums))))


def _by_short_steps(scores: list[float], step: float) -> list[float]:
    """Repeat each score for the rounds of the refit that its `step` stands for."""
    return [scores[int(k / step + 1e-9)] for k in range(round(len(scores) * step))]


def _best_blend(loss: Loss, rows: Dataset, baseline: Array, sums: Array, kinds: Array) -> Array:
    """Blend the candidates of each `multi_strategy`, which cannot be mixed, and keep the best.

    Return a row of weights for each candidate. Outputs with their own trees get their own.
    """
    parts = loss.losses if isinstance(loss, PerOutput) else [loss]
    if isinstance(loss, PerOutput) and rows.n_targets > 1 and not rows.n_classes:
        # Each target counts by the loss that is left of it, as in a likelihood.
        left = np.average(loss.values(rows.y, baseline + sums.mean(axis=0)), 1, rows.weight)
        loss = replace(loss, factors=1 / np.where(left, abs(left), np.inf))
    blends = np.zeros((len(set(kinds)), kinds.size, len(parts)))
    for weights, kind in zip(blends, np.unique(kinds)):
        own = kinds == kind
        if kind == VECTOR_LEAVES or len(parts) == 1:
            weights[own] = blend_weights(loss, rows, baseline, sums[own])[:, None]
            continue
        for k, part in enumerate(parts):
            target = rows.of_target(k % rows.n_targets)  # Quantiles share theirs.
            weights[own, k] = blend_weights(part, target, baseline[:, k], sums[own, :, k])
    return min(blends, key=lambda own: rows.mean(loss.value(rows.y, _blended(baseline, own, sums))))


def _blended(baseline: Array, weights: Array, sums: Array) -> Array:
    return baseline + np.einsum("m...,m...->...", weights, sums)


def blend_weights(loss: Loss, rows: Dataset, baseline: Array, sums: Array) -> Array:
    """Return the weights, not negative, with which ``baseline + Σ weight × sums`` fits best.

    Their total is free, so it also serves as a temperature.
    """
    equal, weight = np.full(len(sums), 1 / len(sums)), rows.weight_or_ones()
    weight = weight / weight.mean()

    def raw(weights: Array) -> Array:
        return _blended(baseline, weights, sums)

    if not rows.n_classes:  # Make it a log-likelihood, whatever y's unit.
        weight /= 2 * abs(rows.mean(loss.value(rows.y, raw(equal)))) or 1.0

    def objective(weights: Array) -> tuple[float, Array]:
        scores, distance = raw(weights), weights - equal
        gradient = (loss.derivatives(rows.y, scores)[0].T * weight).T
        total = (loss.value(rows.y, scores) * weight).sum() + _PRIOR_ROWS * (distance**2).sum() / 2
        return total, (sums * gradient).reshape(len(sums), -1).sum(axis=1) + _PRIOR_ROWS * distance

    with one_blas_thread():  # Once woken, its threads would spin beside ours for a while.
        weights = minimize(objective, equal, jac=True, bounds=[(0, 1.5)] * len(sums)).x
    weights = weights if weights.any() else equal * _LEAST_FACTOR
    kept = np.where(weights >= _LEAST_SHARE * weights.sum(), weights, 0)
    return kept * weights.sum() / kept.sum() * _shrinkage(loss, rows, baseline, raw(weights))


def _shrinkage(loss: Loss, rows: Dataset, baseline: Array, raw: Array) -> float:
    """Shrink a model whose gain on the rows could be chance (James and Stein, 1961).

    These rows chose its rounds and weights, so even on pure noise it would seem to gain a little.
    """
    if not loss.has_hessian:  # Gradients that are mere signs say nothing of the size of a gain.
        return 1.0
    before, after = (
        (loss.derivatives(rows.y, scores)[0] * (raw - baseline)).reshape(len(rows), -1).sum(axis=1)
        * rows.weight_or_ones()
        for scores in (baseline, raw)
    )
    chance = _CHANCE * min(len(rows) / 120, 1)  # A handful of rows could never prove a gain.
    unit = 2.0 ** np.frexp(max(abs(before).max(), abs(after).max()))[1]  # Lest squares overflow.
    before, after = before / unit, after / unit
    signal, noise = (after - before).sum() ** 2, chance * np.square(after).sum()
    return max(1 - noise / signal, _LEAST_FACTOR) if signal else 1.0
