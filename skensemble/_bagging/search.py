"""A grid search that scores by out-of-bag rows, and so fits each candidate once."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.callback import with_callbacks
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from skensemble._bagging.base import BaggedClassifier, BaggedRegressor
from skensemble._bagging.forest import RandomForestOOB
from skensemble._data.pipelines import unwrap
from skensemble._data.prepare import FitArgs
from skensemble._estimator.base import BaseEnsemble, check_fitted
from skensemble._estimator.fitting import fitting
from skensemble._estimator.members import row_keywords, seeded_clone
from skensemble._estimator.progress import Step
from skensemble._runtime.jit import Array


@with_callbacks
def _fit(search: "GridSearchOOB", args: FitArgs) -> None:
    with fitting(search, args) as fit:
        grid = list(ParameterGrid({} if search.param_grid is None else search.param_grid))
        candidates = [_candidate(search, params, fit.seed) for params in grid]
        scores: list[float] = []
        seconds: list[float] = []
        best: list[Any] = []  # The others are let go, as forests are large.

        def steps() -> Iterator[Step]:
            while candidates:
                model, began = candidates.pop(0), time.perf_counter()
                model.fit(args.X, args.y, **row_keywords(model, args.sample_weight, args.groups))
                seconds.append(time.perf_counter() - began)
                scores.append(unwrap(model)[0].oob_score_)
                if _ranks(scores).argmin() == len(scores) - 1:
                    best[:] = [model]
                yield Step(-np.fmax.reduce(scores), not candidates)

        def publish(search: Any) -> None:
            _publish(search, best[0], grid[: len(scores)], np.array(scores), np.array(seconds))

        fit.progress.run(steps(), "candidate", len(grid), publish)
        publish(search)


def _template(search: "GridSearchOOB") -> Any:
    return RandomForestOOB() if search.estimator is None else search.estimator


def _candidate(search: "GridSearchOOB", params: dict[str, Any], seed: int) -> Any:
    model = clone(_template(search)).set_params(**clone(params, safe=False))
    model = seeded_clone(model, seed, overwrite=False)
    last = unwrap(model)[0]
    if not isinstance(last, BaggedClassifier | BaggedRegressor):
        raise ValueError(f"estimator must end in one of our out-of-bag models, not {last!r}.")
    own = {"scoring": search.scoring, "n_jobs": search.n_jobs, "oob_score": last.oob_score or True}
    last.set_params(**{name: value for name, value in own.items() if value is not None})
    return model


def _ranks(scores: Any) -> Array:
    return rankdata(-np.nan_to_num(scores, nan=-np.inf), "min").astype(int)


def _publish(
    search: Any, best: Any, grid: list[dict[str, Any]], scores: Array, seconds: Array
) -> None:
    results: dict[str, Any] = {"params": grid, "mean_fit_time": seconds}
    for name in sorted({name for params in grid for name in params}):
        results[f"param_{name}"] = np.ma.masked_all(len(grid), object)
        for k, params in enumerate(grid):
            if name in params:
                results[f"param_{name}"][k] = params[name]
    for name in ("std_fit_time", "mean_score_time", "std_score_time", "std_test_score"):
        results[name] = np.zeros(len(grid))
    results["split0_test_score"] = results["mean_test_score"] = scores
    results["rank_test_score"] = _ranks(scores)
    search.cv_results_, search.n_splits_, search.refit_time_ = results, 1, 0.0
    search.best_estimator_, search.best_index_ = best, int(_ranks(scores).argmin())
    search.best_params_, search.best_score_ = (
        grid[search.best_index_],
        float(scores[search.best_index_]),
    )
    for name in ("classes_", "n_features_in_", "feature_names_in_"):
        if hasattr(best, name):
            setattr(search, name, getattr(best, name))


def _delegate(name: str) -> Any:
    def method(self: "GridSearchOOB", X: Any, *args: Any, **kwargs: Any) -> Any:
        check_fitted(self)
        return getattr(self.best_estimator_, name)(X, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"Call `{name}` of the best estimator."
    return available_if(lambda self: hasattr(_template(self), name))(method)


class GridSearchOOB(MetaEstimatorMixin, BaseEnsemble):
    """Search a grid of parameters by out-of-bag score instead of cross-validation.

    Each candidate is fitted once, on all rows, and all draw the same rows. In a `Pipeline`, the
    steps before the ensemble see all rows, so any that learn from y make the scores too good.

    Parameters
    ----------
    estimator : estimator or None, default=None
        One of our forests or bagging estimators, or a `Pipeline` that ends in one. None is
        `RandomForestOOB`.
    param_grid : dict or list or None, default=None
        The values to try, as in `GridSearchCV`. None tries the estimator as it is.
    scoring : scorer name or callable or None, default=None
        The scorer. None keeps the estimator's own `scoring`.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    cv_results_ : dict
        A column per result and a row per candidate, named as by `GridSearchCV`.
    best_estimator_ : estimator
        The best candidate, fitted.
    best_score_ : float
        Its out-of-bag score.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its row in `cv_results_`.
    scorer_ : callable
        The scorer that `score` uses.
    n_splits_ : int
        Always 1.
    refit_time_ : float
        Always 0, as the best candidate needs no second fit.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skensemble import GridSearchOOB, RandomForestOOB
    >>> X, y = load_digits(return_X_y=True)
    >>> GridSearchOOB(RandomForestOOB(), {"max_depth": [2, None]}).fit(X, y).best_params_
    {'max_depth': None}
    """

    cv_results_: dict[str, Any]
    best_estimator_: Any
    best_score_: float
    best_params_: dict[str, Any]
    best_index_: int
    n_splits_: int
    refit_time_: float
    classes_: Array

    def __init__(
        self,
        estimator: Any = None,
        param_grid: Mapping[Any, Any] | Sequence[Any] | None = None,
        *,
        scoring: str | Callable[..., float] | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every candidate, and keep the best. The arguments are those of the estimator."""
        _fit(self, FitArgs(X, y, sample_weight, groups=groups))
        return self

    @property
    def scorer_(self) -> Callable[..., float]:
        """The scorer that `score` uses."""
        return check_scoring(self.best_estimator_, unwrap(self.best_estimator_)[0].scoring)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the best estimator with the search's scorer."""
        check_fitted(self)
        weight = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.scorer_(self.best_estimator_, X, y, **weight)

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    predict_quantiles = _delegate("predict_quantiles")
    predict_interval = _delegate("predict_interval")

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        return get_tags(_template(self))
