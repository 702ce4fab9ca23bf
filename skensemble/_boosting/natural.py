"""Natural-gradient boosting (Duan et al., 2020)."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.base import clone, is_classifier

from skensemble._boosting.additive import Additive, Subsample
from skensemble._boosting.base_learners import HostedLearners, Term, TreeLearners
from skensemble._boosting.calibration import Width
from skensemble._boosting.loop import (
    EarlyStopping,
    Job,
    LearningRate,
    NEstimators,
    Round,
    Run,
    Training,
)
from skensemble._boosting.outputs import BoostedClassifier, BoostedRegressor
from skensemble._data.bins import MAX_BINS
from skensemble._data.dataset import Dataset
from skensemble._data.holdout import assign_folds
from skensemble._estimator.members import rows_of
from skensemble._estimator.parameters import (
    AUTO,
    ESTIMATOR,
    NONE,
    MaxBins,
    MaxDepth,
    MaxFeatures,
    MaxLeafNodes,
    MinSamplesLeaf,
    MinWeightFractionLeaf,
    Splitter,
    count_of,
    estimator,
    fitted,
    instance,
    one_of,
    whole,
)
from skensemble._estimator.quantiles import QuantileMixin, Residuals
from skensemble._estimator.tree_sum import TreeSum
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.base import CATEGORY_PENALTY, TreeParams
from skensemble.distributions._base import Distribution
from skensemble.distributions._categorical import Categorical
from skensemble.distributions._exponential import Exponential
from skensemble.distributions._gamma import Gamma
from skensemble.distributions._laplace import Laplace
from skensemble.distributions._log_normal import LogNormal
from skensemble.distributions._negative_binomial import NegativeBinomial
from skensemble.distributions._normal import Normal
from skensemble.distributions._poisson import Poisson
from skensemble.distributions._rules import ScoringRule
from skensemble.distributions._student_t import StudentT

_DISTRIBUTIONS = {
    "normal": Normal,
    "lognormal": LogNormal,
    "laplace": Laplace,
    "t": StudentT,
    "exponential": Exponential,
    "gamma": Gamma,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
}
# One far-off row has an enormous natural gradient in a logarithm. Steps in those are cut to this.
_MAX_LOG_STEP = 2.0
_USUAL_FOLDS, _MAX_ROWS_FOR_FOLDS = 6, 100_000
_MAX_DOUBLINGS, _MAX_HALVINGS = 4, 30
_FITTING_STEPS = 40  # For the marginal distribution, and for the correction of the width.
_SUREST = 1e-15  # How near to 0 and 1 a distribution function is told from them.


@estimator
class _Natural(Additive):
    estimator: Annotated[
        Any,
        ESTIMATOR | NONE,
        """The regressor to fit to each parameter's natural gradient. It gets X unchanged. None
        uses our own trees, and only those use the parameters that shape trees.""",
    ] = None
    n_estimators: NEstimators = 1000
    learning_rate: LearningRate = 0.1
    max_depth: MaxDepth = 6
    max_leaf_nodes: MaxLeafNodes = None
    min_samples_leaf: MinSamplesLeaf = 3
    min_weight_fraction_leaf: MinWeightFractionLeaf = 0.0
    max_features: MaxFeatures = None
    splitter: Splitter = "random"
    max_bins: MaxBins = MAX_BINS
    subsample: Subsample = 0.8
    early_stopping: EarlyStopping = True
    n_folds: Annotated[
        Any,
        whole(1, 100) | AUTO,
        """With more than 1, early stopping fits that many models, each judged on its own fold, and
        averages them. "auto" is 6; or 1 past 100,000 rows or if `validation_fraction` is set.
        Unused with ``early_stopping=False`` or `X_val`.""",
    ] = "auto"

    distribution_: Distribution = fitted("Distribution", "The family that is predicted.")

    def _members(self) -> list[Any]:
        return [] if self.estimator is None else [self.estimator]

    def _check(self, dataset: Dataset) -> None:
        if self.estimator is not None and is_classifier(self.estimator):
            raise ValueError(f"estimator must be a regressor, but {self.estimator!r} is not.")
        if self.n_folds not in ("auto", 1) and self.validation_fraction is not None:
            raise ValueError("n_folds and validation_fraction both say what to hold out: set one.")
        self.distribution_ = self._make_distribution()
        self.distribution_.check(dataset.y)
        self._rule_ = ScoringRule(self.distribution_, getattr(self, "scoring_rule", "log"))

    def _begin(self, training: Training) -> None:
        """Start from the marginal distribution, fitted by the same steps with no features."""
        dataset = training.dataset
        start = self.distribution_.start(dataset.y, dataset.weight_or_ones())
        self._bounds_, limits = self.distribution_.bounds(start), self._step_limits(start.size)
        theta = np.repeat(self._bounded(start[:, None]), len(dataset), axis=1)
        for _ in range(_FITTING_STEPS):
            pull = np.array([*map(dataset.mean, self._rule_.natural_gradient(dataset.y, theta))])
            direction = -pull.clip(-limits, limits)[:, None]
            if not (scale := self._line_search(dataset, theta, direction)):
                break
            theta = self._bounded(theta + scale * direction)
        self._start_ = theta[:, 0].copy()

    def _stops(self, has_validation: bool) -> bool:
        return super()._stops(has_validation or self.n_folds != "auto")

    def _patience(self) -> int:
        return 20 if self.n_iter_no_change == "auto" else self.n_iter_no_change

    def _make_runs(self, training: Training, held: Dataset | None) -> list[Run]:
        dataset, n_folds = training.dataset, self.n_folds
        if n_folds == "auto":
            is_free = self.validation_fraction is None and len(dataset) <= _MAX_ROWS_FOR_FOLDS
            n_folds = _USUAL_FOLDS if is_free else 1
        if n_folds == 1 or held is not None or not self._stops(False):
            return super()._make_runs(training, held)
        rng = np.random.default_rng(derive(training.seed, -1))
        folds = assign_folds(dataset, n_folds, is_classifier(self), rng)
        if np.ptp(folds) == 0:
            return super()._make_runs(training, held)
        masks = [folds == fold for fold in np.unique(folds)]
        runs = self._run_all(
            [
                Job(
                    self,
                    replace(training, dataset=dataset.take(~m)),
                    dataset.take(m).as_new(),
                    True,
                )
                for m in masks
            ]
        )
        return [replace(run, weight=1 / len(runs)) for run in runs]

    def _rounds(self, training: Training) -> Iterator[Round]:
        dataset, limits = training.dataset, self._step_limits(self._start_.size)
        learners = self._learners(training)
        theta = self._initial_state(dataset).T.copy()

        for number in itertools.count():
            key = derive(training.seed, number)
            active = self._draw_rows(dataset, key)
            natural = self._rule_.natural_gradient(dataset.y, self._bounded(theta))
            stage, direction = learners.fit(-natural, limits, active, key)
            scale = self.learning_rate * self._line_search(dataset, theta, direction, active)
            theta += scale * direction
            yield Round(self._scaled(stage, np.full(len(theta), scale)))

    def _line_search(
        self, dataset: Dataset, theta: Array, direction: Array, active: Array | None = None
    ) -> float:
        """Double the step while that lowers the score, or else halve it until it does."""

        def score(scale: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                scores = self._rule_.score(dataset.y, self._bounded(theta + scale * direction))
                return dataset.mean(scores if active is None else np.where(active, scores, 0))

        base, scale, best = score(0), 1.0, score(1)
        if best < base:
            while scale < 2**_MAX_DOUBLINGS and (further := score(2 * scale)) < best:
                scale, best = 2 * scale, further
            return scale
        return next((s for s in 0.5 ** np.arange(1, _MAX_HALVINGS) if score(s) < base), 0.0)

    def _step_limits(self, n_parameters: int) -> Array:
        is_log = np.isin(np.arange(n_parameters), self.distribution_.logs)
        return np.where(is_log, _MAX_LOG_STEP, np.inf)

    def _bounded(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self._bounds_[0, :, None]), self._bounds_[1, :, None])

    def _theta(self, raw: Array) -> Array:
        return self._bounded(raw.reshape(len(raw), -1).T)

    def _learners(self, training: Training) -> TreeLearners | HostedLearners:
        if self.estimator is not None:
            return HostedLearners(training.dataset, self.estimator)
        width = training.dataset.matrix.n_columns
        params = TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=self.min_samples_leaf,
            min_share=self.min_weight_fraction_leaf,
            features=(width, width, count_of(self.max_features, width, "max_features")),
            level_cost=CATEGORY_PENALTY,
            random_thresholds=self.splitter == "random",
        )
        return TreeLearners(training, params)

    def _judge(self, rows: Dataset) -> Callable[[Array], float]:
        """Judge a model as it will be once its width is corrected."""
        judge, width = super()._judge(rows), Width(self._rule_, self._start_, self._bounds_)

        def judge_corrected(raw: Array) -> float:
            width.improve(rows, self._theta(raw))
            return judge(self._raw_of(width.apply(self._theta(raw)).T))

        return judge_corrected

    def _mean_loss(self, rows: Dataset, raw: Array) -> float:
        return rows.mean(self._rule_.score(rows.y, self._theta(raw)))

    def _corrections(self, runs: list[Run]) -> tuple[Array, Array]:
        widths = [Width(self._rule_, self._start_, self._bounds_) for _ in runs]
        forecasts = []
        for run, width in zip(runs, widths):
            if run.held is not None:
                for _ in range(_FITTING_STEPS):
                    width.improve(run.held, self._theta(run.raw))
                forecasts.append((run.held, width.apply(self._theta(run.raw))))
        self._calibrate_levels(forecasts)
        factors, shifts = zip(*(width.correction() for width in widths))
        return np.array(factors), np.array(shifts)

    def _calibrate_levels(self, forecasts: list[tuple[Dataset, Array]]) -> None:
        """Learn from the parameters that were predicted for each set of held-out rows."""

    def _make_distribution(self) -> Distribution:
        raise NotImplementedError

    def _has_log_link(self) -> bool:
        return self.distribution_.link == "exp"

    def _tree_sum(self) -> TreeSum:
        link, trees = self.distribution_.link, self._predictor_.trees
        return TreeSum(trees, self._schema_, self._start_, link=link, bounds=self._bounds_)

    def predict_parameters(self, X: Any) -> Array:
        """Return each row's parameters, in the form that `distribution_` describes."""
        return self._theta(self._raw(X)).T

    def predict_dist(self, X: Any) -> Any:
        """Return the rows' distributions as one object, with SciPy's vectorised methods."""
        theta = self._theta(self._raw(X))
        return self.distribution_.frozen(theta)

    # With `estimator`, a stage is a list of terms and not trees.

    def _scaled(self, stage: Any, factors: Array) -> Any:
        if self._schema_ is not None:
            return super()._scaled(stage, factors)
        return [replace(term, factor=term.factor * factors[term.output]) for term in stage]

    def _joined(self, stages: list[Any]) -> Any:
        return super()._joined(stages) if self._schema_ else [*itertools.chain(*stages)]

    def _keep(self, stages: list[Any]) -> None:
        if self._schema_ is not None:
            return super()._keep(stages)
        self._terms_: list[list[Term]] = stages

    def _stages(self) -> Iterator[Any]:
        return super()._stages() if self._schema_ else iter(self._terms_)

    def _advance(self, state: Array, stage: Any, rows: Dataset, pool: ThreadPool) -> None:
        if self._schema_ is not None:
            return super()._advance(state, stage, rows, pool)
        X = rows_of(rows)
        for term in stage:
            state[:, term.output] += term.factor * term.step(X)


@estimator
class NaturalBoost(_Natural, BoostedClassifier):
    """Natural-gradient boosting of a categorical distribution.

    Each round fits a learner to the natural gradient of each logit, and searches one scale for
    them all.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import NaturalBoost
    >>> X, y = load_iris(return_X_y=True)
    >>> NaturalBoost(random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    def _make_distribution(self) -> Distribution:
        return Categorical(max(len(self.classes_), 2))

    def _inverse_link(self, raw: Array) -> Array:
        probabilities = self.distribution_.frozen(self._theta(raw)).probabilities
        return probabilities[:, 1] if raw.ndim == 1 else probabilities


@estimator
class NaturalBoostRegressor(QuantileMixin, _Natural, BoostedRegressor):
    """Natural-gradient boosting, which predicts a distribution for each row.

    Each round fits a learner to the natural gradient of each parameter, and searches one scale
    for them all. `predict` gives the mean. Widths and quantiles are calibrated on the rows that
    early stopping holds out, or on `X_val`; with neither, they are likely to be too narrow.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import NaturalBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = NaturalBoostRegressor(random_state=0).fit(X[:300], y[:300])
    >>> low, high = model.predict_interval(X[300:], coverage=0.9).T
    >>> print(f"{((low <= y[300:]) & (y[300:] <= high)).mean():.1f}")
    0.9
    >>> model.predict_dist(X[300:]).logpdf(y[300:]).shape
    (142,)
    """

    distribution: Annotated[
        Any,
        one_of(*_DISTRIBUTIONS) | instance("Distribution", Distribution),
        "The family to predict; see `skensemble.distributions`.",
    ] = "normal"
    scoring_rule: Annotated[
        str,
        one_of("log", "crps"),
        "What is minimised: minus the log-likelihood, or the continuous ranked probability score.",
    ] = "log"

    def _make_distribution(self) -> Distribution:
        given = self.distribution
        if isinstance(given, Categorical):
            raise ValueError("The distribution Categorical is for classes: use NaturalBoost.")
        return _DISTRIBUTIONS[given]() if isinstance(given, str) else clone(given)

    def _inverse_link(self, raw: Array) -> Array:
        return self.distribution_.mean(self._theta(raw))

    def _calibrate_levels(self, forecasts: list[tuple[Dataset, Array]]) -> None:
        """Note at which level of its forecast each held-out target lay, on the normal scale."""
        levels, weights, rng = [], [], np.random.default_rng(self._seed_)
        for rows, theta in forecasts:
            forecast = self.distribution_.frozen(theta)
            level = forecast.cdf(rows.y)
            if hasattr(forecast.dist, "pmf"):  # A count covers a range of levels.
                level -= rng.random(len(rows)) * forecast.pmf(rows.y)
            levels.append(ndtri(level.clip(_SUREST, 1 - _SUREST)))
            weights.append(rows.weight_or_ones())
        self._levels_ = None
        if forecasts:
            self._levels_ = Residuals.of(np.concatenate(levels), np.concatenate(weights))

    def _quantiles(self, X: Any, levels: Array) -> Array:
        raw = self._raw(X)
        # The levels were calibrated before the total was balanced.
        unbalanced = raw.reshape(len(raw), -1) - (self._start_ - self._unbalanced_start_)
        forecast = self.distribution_.frozen(self._theta(unbalanced))
        if self._levels_ is not None:
            # Beyond what the held-out rows can tell, the distribution's own tails take over.
            known = levels.clip(*self._levels_.levels[[0, -1]])
            scores = self._levels_.at(known) + ndtri(levels) - ndtri(known)
            levels = ndtr(scores).clip(_SUREST, 1 - _SUREST)
        quantiles, lowest = forecast.ppf(levels[:, None]), forecast.support()[0]
        # Targets at the very end of the support, such as zeros, lay at level 0.
        is_at_end = (levels[:, None] < 2 * _SUREST) & np.isfinite(lowest)
        return np.where(is_at_end, lowest, quantiles).T
