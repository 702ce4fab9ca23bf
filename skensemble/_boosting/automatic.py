"""The presets of Newton boosting at work: target statistics, trials and the final fits."""

import copy
import math
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import is_classifier

from skensemble._boosting import presets
from skensemble._boosting.additive import SUBSAMPLE
from skensemble._boosting.loop import RATE, Job, Run, Training
from skensemble._boosting.tree_booster import TreeBooster
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import is_outlier
from skensemble._data.target_encoding import EncodingConfig
from skensemble._estimator.parameters import AUTO, FLAG, SHARE, estimator, fitted, one_of, whole
from skensemble._runtime.seeds import derive
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Tweedie


@estimator
class Automatic(TreeBooster):
    preset: Annotated[
        str,
        one_of("auto", "plain"),
        """What becomes of the parameters that are left at "auto". "auto" tries a few recipes on
        held-out rows, and blends the good ones.
        "plain" is the textbook algorithm: 100 rounds at rate 0.1, depth 6, λ = 1, no draws.""",
    ] = "auto"
    n_estimators: Annotated[Any, whole(1) | AUTO, "The most rounds of boosting."] = "auto"
    learning_rate: Annotated[Any, RATE | AUTO, "The factor that shrinks each round."] = "auto"
    subsample: Annotated[Any, SHARE | AUTO, SUBSAMPLE] = "auto"
    early_stopping: Annotated[
        bool | str,
        FLAG | AUTO,
        """Whether validation rows decide the number of rounds. "auto" lets them under the auto
        preset (but for ranking), if `fit` is given `X_val`, or if you set `n_iter_no_change` or
        `validation_fraction`.""",
    ] = "auto"
    n_iter_no_change: Annotated[
        Any,
        whole(1) | AUTO,
        """Early stopping ends the fit after this many rounds without a better score. Unused with
        ``early_stopping=False``.""",
    ] = "auto"

    settings_: list[dict[str, Any]] = fitted(
        "list of dict",
        """For each recipe, the value of every parameter that can be "auto", with "n_estimators"
        the rounds that it has in the model, and its "weight" there.""",
    )

    def _coverage(self) -> EncodingConfig:
        if self.preset == "plain":
            return EncodingConfig(only_if_lost=True)
        return EncodingConfig(counts=True, pairs=getattr(self, "interaction_cst", None) is None)

    def _splits_on_ties(self) -> bool:
        return self.preset == "auto"

    def _stops(self, has_validation: bool) -> bool:
        return super()._stops(has_validation or self.preset == "auto")

    def _make_runs(self, training: Training, held: Dataset | None) -> list[Run]:
        dataset, stops = training.dataset, self._stops(held is not None)
        is_small = len(dataset) <= presets.MAX_ROWS_FOR_TRIALS
        if stops and held is None and is_small and self._tries_recipes(dataset):
            fraction = self.validation_fraction or presets.TRIAL_FRACTION
            seeds = [
                derive(training.seed, -4, k) for k in range(presets.count_trials(len(dataset)))
            ]
            splits = [self._hold_out(replace(training, seed=seed), fraction) for seed in seeds]
            if usable := [(rest, out) for rest, out in splits if out is not None]:
                return self._try_recipes(training, usable)
            stops = False
        model = self._following(self._recipe(dataset, stops)).set_params(early_stopping=stops)
        (run,) = super(Automatic, model)._make_runs(training, held)
        self.settings_ = [model._settings(training.first_round + run.n_kept, 1)]
        return [run]

    def _tries_recipes(self, dataset: Dataset) -> bool:
        return self.preset == "auto" and not self.warm_start and not self._has_far_target(dataset)

    def _has_far_target(self, dataset: Dataset) -> bool:
        return isinstance(self._loss_, SquaredError | Tweedie) and bool(is_outlier(dataset.y).any())

    def _recipe(self, dataset: Dataset, stops: bool) -> presets.Recipe:
        if self.preset == "plain":
            return presets.PLAIN
        return presets.single_recipe(self._shape(dataset), stops)

    def _try_recipes(self, training: Training, splits: list[tuple[Dataset, Dataset]]) -> list[Run]:
        """Stop each recipe on held-out rows and weigh it there, then fit it on all rows."""
        models = [*map(self._following, presets.recipes_to_try(self._shape(training.dataset)))]
        parts = [(replace(training, dataset=rest, keeps_facts=False), out) for rest, out in splits]
        done = self._run_all([Job(model, *part, stops=True) for model in models for part in parts])
        trials = [done[k : k + len(splits)] for k in range(0, len(done), len(splits))]

        held = Dataset.join([out for _, out in splits])
        start = self._raw_of(self._initial_state(held))
        sums = np.array([np.concatenate([run.raw for run in own]) - start for own in trials])
        weights = presets.blend_weights(self._judged_loss_, held, start, sums)

        more_rows = len(training.dataset) / len(splits[0][0])  # They bear that many more rounds.
        for model, own, weight in zip(models, trials, weights):
            wanted = math.ceil(np.mean([run.n_kept for run in own]) * more_rows)
            model.n_estimators = min(wanted, model.n_estimators) if weight else 0
        self.settings_ = [m._settings(m.n_estimators, w) for m, w in zip(models, weights)]
        kept, lead = np.flatnonzero(weights), weights.argmax()
        jobs = [Job(models[k], replace(training, keeps_facts=k == lead), None, False) for k in kept]
        runs = dict(zip(kept, self._run_all(jobs)))
        for k, run in runs.items():
            run.weight, run.scores = weights[k], trials[k][0].scores
        return [runs.pop(lead), *runs.values()]

    def _following(self, recipe: presets.Recipe) -> Self:
        """Return a copy whose "auto" parameters are the recipe's."""
        model = copy.copy(self)
        recipe = recipe | ({"max_depth": None} if getattr(self, "max_leaf_nodes", None) else {})
        return model.set_params(**{k: v for k, v in recipe.items() if getattr(self, k) == "auto"})

    def _settings(self, n_rounds: int, weight: float) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in presets.PLAIN}
        return settings | {"n_estimators": n_rounds, "weight": float(weight)}

    def _shape(self, dataset: Dataset) -> presets.Shape:
        n_rows, has_far_target = len(dataset), self._has_far_target(dataset)
        raw = self._raw_of(self._initial_state(dataset))
        if has_far_target:  # With a log link it would set the size of every row's Hessian.
            is_typical = ~is_outlier(dataset.y)
            dataset, raw = dataset.take(is_typical), raw[is_typical]
            if dataset.y.any():
                raw = raw + self._loss_.start(dataset.y, raw, dataset.weight_or_ones())
        hessian = self._curvature(self._judged_loss_.derivatives(dataset.y, raw)[1], self._loss_)
        if is_classifier(self) and raw.ndim == 1:  # However rare a class, its rows pull as hard.
            hessian = np.maximum(hessian, 0.25)
        mean = float(np.mean(np.transpose(hessian) * dataset.weight_or_ones()))
        n_columns = dataset.matrix.n_columns
        return presets.Shape(n_rows, n_columns, self._start_.size, mean, has_far_target)
