"""LambdaMART (Burges, 2010): Newton boosting on the gradients of NDCG's pairwise surrogate."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from skensemble._boosting import presets
from skensemble._boosting.automatic import Automatic
from skensemble._boosting.descent import Descent
from skensemble._boosting.loop import Training
from skensemble._boosting.ndcg import MAX_RELEVANCE, Queries
from skensemble._boosting.newton import Newton
from skensemble._boosting.tree_booster import MAX_SCORED_ROWS
from skensemble._data.bins import MAX_BINS
from skensemble._data.dataset import Binned, Dataset
from skensemble._estimator.parameters import NONE, estimator, whole
from skensemble._estimator.reading import FitArgs
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._base import Loss
from skensemble.losses._squared import SquaredError


@estimator
class NewtonBoostRanker(Newton):
    """LambdaMART: Newton boosting that learns to order the rows of each query.

    The target is each row's relevance, from 0 to 31, and its gain is ``2**y - 1``. With metadata
    routing on, `fit` and `score` ask for `qid` by default.

    Examples
    --------
    >>> import numpy as np
    >>> from skensemble import NewtonBoostRanker
    >>> X = np.random.default_rng(0).random((400, 3))
    >>> y, qid = (4 * X[:, 0]).astype(int), np.arange(400) % 20
    >>> model = NewtonBoostRanker(random_state=0).fit(X, y, qid=qid)
    >>> print(f"{model.score(X, y, qid=qid):.1f}")
    1.0
    """

    __metadata_request__fit: ClassVar = {"qid": True, "groups": UNUSED}
    __metadata_request__score: ClassVar = {"qid": True}

    ndcg_at: Annotated[
        int | None, whole(1) | NONE, "How many top rows of a query NDCG counts. None counts all."
    ] = 10
    scoring: Annotated[None, NONE, "Rounds are always judged by NDCG."] = None

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features, with the rows in any order.
        y : array-like of shape (n_samples,)
            The relevance of each row.
        sample_weight : array-like of shape (n_samples,), optional
            A query weighs the mean of its rows' weights. Rows of weight 0 are left out.
        qid : array-like of shape (n_samples,)
            The query that each row belongs to. Early stopping holds out whole queries.
        X_val, y_val, sample_weight_val, qid_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        given = _queries(X, y, sample_weight, qid)
        validation = FitArgs(X_val, y_val, sample_weight_val)
        if X_val is not None:
            validation = _queries(X_val, y_val, sample_weight_val, qid_val, "_val")
        return self._fit(given, validation)

    def predict(self, X: Any) -> Array:
        """Return a score for each row. Within a query, higher scores rank first."""
        return self._raw(X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return self._staged_raw(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None) -> float:
        """Return the mean NDCG of the queries. One without a relevant row counts as 1."""
        rows = self._read_labelled(_queries(X, y, sample_weight, qid))
        self._check_relevance(rows)
        return Queries(rows, self.ndcg_at).ndcg(self._raw(X)[rows.rows])

    def _read_training(
        self, given: FitArgs, pool: ThreadPool, bin_limit: int = MAX_BINS
    ) -> tuple[Dataset, Binned]:
        dataset, binned = super()._read_training(given, pool, bin_limit)
        assert dataset.groups is not None
        return dataset.take(np.argsort(dataset.groups, kind="stable")), binned

    def _check(self, dataset: Dataset) -> None:
        super()._check(dataset)
        self._check_relevance(dataset)

    def _check_relevance(self, rows: Dataset) -> None:
        if rows.y.min() < 0 or rows.y.max() > MAX_RELEVANCE:
            raise ValueError(
                f"Relevance must be from 0 to {MAX_RELEVANCE}, but y runs from {rows.y.min():g} "
                f"to {rows.y.max():g}."
            )

    def _stops(self, has_validation: bool) -> bool:
        """Unless asked, no queries are held out: NDCG on a few is too noisy to stop by."""
        return super(Automatic, self)._stops(has_validation)

    def _tries_recipes(self, dataset: Dataset) -> bool:
        return False

    def _recipe(self, dataset: Dataset, stops: bool) -> presets.Recipe:
        if self.preset == "plain":
            return presets.PLAIN_RANKING
        scores, gradient, hessian = np.zeros((3, len(dataset)))
        Queries(dataset, self.ndcg_at).lambdas(scores, gradient, hessian, ThreadPool(1))
        return presets.ranking_recipe(float(hessian.sum()))

    def _make_loss(self) -> Loss:
        return SquaredError()  # Only to say that steps are Newton's, and have no limit.

    def _begin(self, training: Training) -> None:
        self._start_ = np.zeros(1)

    def _differentiator(self, descent: Descent) -> Any:
        queries = Queries(descent.dataset, self.ndcg_at)
        arrays = descent.raw[:, 0], descent.derivatives[0, :, 0], descent.derivatives[0, :, 1]
        return lambda: queries.lambdas(*arrays, descent.pool)

    def _rows_to_score(self, dataset: Dataset) -> slice:
        assert dataset.groups is not None
        last_query = dataset.groups[min(len(dataset), MAX_SCORED_ROWS) - 1]
        return slice(int(np.searchsorted(dataset.groups, last_query, "right")))

    def _judge(self, rows: Dataset) -> Any:
        return Queries(rows, self.ndcg_at).ndcg


def _queries(X: Any, y: Any, sample_weight: Any, qid: Any, suffix: str = "") -> FitArgs:
    if qid is None:
        raise ValueError(
            f"qid{suffix} is needed, to say which query each row belongs to. In a search or a "
            "Pipeline, first call sklearn.set_config(enable_metadata_routing=True)."
        )
    return FitArgs(X, y, sample_weight, groups=qid, suffix=suffix, are_queries=True)
