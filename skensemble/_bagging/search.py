"""A grid search that scores by out-of-bag rows, and so fits each candidate once."""

import time
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from skensemble._bagging.bagger import Bagger
from skensemble._bagging.forest import RandomForestOOB
from skensemble._data.pipelines import unwrap
from skensemble._estimator.base import Ensemble
from skensemble._estimator.members import row_keywords, seeded_clone
from skensemble._estimator.parameters import (
    DICT,
    ESTIMATOR,
    LIST,
    NONE,
    Verbose,
    estimator,
    fitted,
    positional,
)
from skensemble._estimator.progress import with_progress
from skensemble._estimator.scoring import SCORING
from skensemble._estimator.state import write_state
from skensemble._runtime.jit import Array


def _last_step(model: Any) -> Any:
    return unwrap(model)[0]


def _delegate(name: str) -> Any:
    def method(self: "GridSearchOOB", X: Any, *args: Any, **kwargs: Any) -> Any:
        self._check_fitted()
        return getattr(self.best_estimator_, name)(X, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"Call `{name}` of the best estimator."
    return available_if(lambda self: hasattr(self._template(), name))(method)


@estimator
class GridSearchOOB(MetaEstimatorMixin, Ensemble):
    """Search a grid of parameters by out-of-bag score instead of cross-validation.

    Each candidate is fitted once, on all rows, and all draw the same rows. In a `Pipeline`, the
    steps before the ensemble see all rows, so any that learn from y make the scores too good.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skensemble import GridSearchOOB, RandomForestOOB
    >>> X, y = load_digits(return_X_y=True)
    >>> GridSearchOOB(RandomForestOOB(), {"max_depth": [2, None]}).fit(X, y).best_params_
    {'max_depth': None}
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    estimator: Annotated[
        Any,
        ESTIMATOR | NONE,
        "One of our forests or bagging estimators, or a `Pipeline` that ends in one. None is "
        "`RandomForestOOB`.",
    ] = positional(None)
    param_grid: Annotated[
        Any,
        DICT | LIST | NONE,
        "The values to try, as in `GridSearchCV`. None tries the estimator as it is.",
    ] = positional(None)
    scoring: Annotated[Any, SCORING, "The scorer. None keeps the estimator's own `scoring`."] = None
    verbose: Verbose = 0

    cv_results_: dict[str, Any] = fitted(
        "dict", "A column per result and a row per candidate, named as by `GridSearchCV`."
    )
    best_estimator_: Any = fitted("estimator", "The best candidate, fitted.")
    best_score_: float = fitted("float", "Its out-of-bag score.")
    best_params_: dict[str, Any] = fitted("dict", "Its parameters.")
    best_index_: int = fitted("int", "Its row in `cv_results_`.")
    scorer_: Callable[..., float] = fitted("callable", "The scorer that `score` uses.")
    n_splits_: int = fitted("int", "Always 1.")
    refit_time_: float = fitted("float", "Always 0, as the best candidate needs no second fit.")
    classes_: Array = fitted("ndarray of shape (n_classes,)", "The labels, for a classifier.")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every candidate, and keep the best. The arguments are those of the estimator."""
        with self._fitting():
            grid = list(ParameterGrid({} if self.param_grid is None else self.param_grid))
            candidates = [self._candidate(params) for params in grid]
            scores, seconds = np.full((2, len(grid)), np.nan)
            for k in with_progress(range(len(grid)), self, len(grid)):
                model, candidates[k], began = candidates[k], None, time.perf_counter()
                model.fit(X, y, **row_keywords(model, sample_weight, groups))
                scores[k], seconds[k] = _last_step(model).oob_score_, time.perf_counter() - began
                if np.nan_to_num(scores, nan=-np.inf).argmax() == k:
                    self.best_index_, self.best_estimator_ = k, model
            self._publish(grid, scores, seconds)
        return self

    def _template(self) -> Any:
        return RandomForestOOB() if self.estimator is None else self.estimator

    def _candidate(self, params: dict[str, Any]) -> Any:
        model = clone(self._template()).set_params(**clone(params, safe=False))
        model = seeded_clone(model, self._seed_, overwrite=False)
        last = _last_step(model)
        if not isinstance(last, Bagger):
            raise ValueError(f"estimator must end in one of our out-of-bag models, not {last!r}.")
        own = {"scoring": self.scoring, "n_jobs": self.n_jobs}
        last.set_params(**{name: value for name, value in own.items() if value is not None})
        return model

    def _publish(self, grid: list[dict[str, Any]], scores: Array, seconds: Array) -> None:
        results: dict[str, Any] = {"params": grid, "mean_fit_time": seconds}
        for name in sorted({name for params in grid for name in params}):
            results[f"param_{name}"] = np.ma.masked_all(len(grid), object)
            for k, params in enumerate(grid):
                if name in params:
                    results[f"param_{name}"][k] = params[name]
        for name in ("std_fit_time", "mean_score_time", "std_score_time", "std_test_score"):
            results[name] = np.zeros(len(grid))
        results["split0_test_score"] = results["mean_test_score"] = scores
        results["rank_test_score"] = rankdata(-np.nan_to_num(scores, nan=-np.inf), "min").astype(
            int
        )
        self.cv_results_, self.n_splits_, self.refit_time_ = results, 1, 0.0
        self.best_params_, self.best_score_ = (
            grid[self.best_index_],
            float(scores[self.best_index_]),
        )
        best = self.best_estimator_
        self._restore()
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(best, name):
                setattr(self, name, getattr(best, name))

    def __getstate__(self) -> dict[str, Any]:
        return write_state({name: value for name, value in vars(self).items() if name != "scorer_"})

    def _restore(self) -> None:
        self.scorer_ = check_scoring(self.best_estimator_, _last_step(self.best_estimator_).scoring)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the best estimator with the search's scorer."""
        self._check_fitted()
        weight = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.scorer_(self.best_estimator_, X, y, **weight)

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    predict_quantiles = _delegate("predict_quantiles")
    predict_interval = _delegate("predict_interval")

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._template())
