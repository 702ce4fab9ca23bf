"""LambdaMART (Burges, 2010): Newton boosting on the gradients of NDCG's pairwise surrogate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from skensemble._boosting import presets
from skensemble._boosting.early_stopping import StoppingConfig
from skensemble._boosting.loop import boost
from skensemble._boosting.ndcg import Queries, check_relevance
from skensemble._boosting.newton import newton_publisher, newton_run
from skensemble._boosting.newton_config import NewtonConfig
from skensemble._boosting.objective import MAX_SCORED_ROWS, Differentiator
from skensemble._data.dataset import Dataset
from skensemble._data.prepare import FitArgs, InputConfig, read_targets_and_weights
from skensemble._estimator.base import BaseEnsemble
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import read_training, read_validation
from skensemble._estimator.predicting import raw_scores, staged_raw_scores
from skensemble._estimator.scoring import Scorer
from skensemble._model.links import IDENTITY
from skensemble._model.running_sum import RunningSum
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._base import Loss


@dataclass(frozen=True)
class LambdaRank:
    """The objective. Training rows must be sorted by query."""

    ndcg_at: int | None
    earlier: Sequence[Any]

    baseline: ClassVar = np.zeros(1)
    link: ClassVar = IDENTITY
    loss: ClassVar = IDENTITY.loss  # Only to say that steps are Newton's, and have no limit.
    scored_loss: ClassVar = None
    has_classes: ClassVar = False
    softmax_size: ClassVar = 1
    loss_by_output: ClassVar = None
    sizes: ClassVar = np.ones(1)

    def accumulator(self, rows: Dataset, pool: ThreadPool) -> RunningSum:
        return RunningSum.after(self.earlier, self.baseline, rows, pool)

    def differentiator(self, rows: Dataset) -> Differentiator:
        queries = Queries(rows, self.ndcg_at)

        def differentiate(raw: Array, out: Array, pool: ThreadPool) -> Loss:
            queries.lambdas(raw[:, 0], out[0, :, 0], out[0, :, 1], pool)
            return self.loss

        return differentiate

    def scorer(self, rows: Dataset) -> Scorer:
        return Queries(rows, self.ndcg_at).ndcg

    def rows_to_score(self, rows: Dataset) -> slice:
        assert rows.groups is not None
        last_query = rows.groups[min(len(rows), MAX_SCORED_ROWS) - 1]
        return slice(int(np.searchsorted(rows.groups, last_query, "right")))

    def first_hessian(self, rows: Dataset) -> float:
        """Return the sum over the rows, while all scores are equal."""
        scores, gradient, hessian = np.zeros((3, len(rows)))
        Queries(rows, self.ndcg_at).lambdas(scores, gradient, hessian, ThreadPool(1))
        return float(hessian.sum())


@with_callbacks
def _fit(ranker: "NewtonBoostRanker", args: FitArgs, val: FitArgs) -> None:
    with fitting(ranker, args, val, needs_later=["growth"]) as fit:
        config, stopping = config_from(NewtonConfig, ranker), config_from(StoppingConfig, ranker)
        inputs = config_from(InputConfig, ranker, encoding=config.encoding)
        train = read_training(ranker, args, inputs, fit)
        assert train.groups is not None
        train = train.take(np.argsort(train.groups, kind="stable"))
        validation = read_validation(ranker, val, train)
        check_relevance(train)
        objective = LambdaRank(ranker.ndcg_at, fit.earlier_stages())

        if config.preset == "plain":
            config = config.resolved(presets.PLAIN_RANKING)
        else:
            config = config.resolved(presets.for_ranking(objective.first_hessian(train)))
        # Unless asked, no queries are held out: NDCG on a few is too noisy to stop by.
        stops = stopping.is_on(validation is not None)
        rows = stopping.split(train, validation, stops, fit.seed)
        runs = [newton_run(config, objective, *rows, fit, stops=stops)]
        publish = newton_publisher(objective, train.encoder, None, fit)
        boost(runs, publish, fit)
        publish(ranker, runs)


def _queries(X: Any, y: Any, sample_weight: Any, qid: Any, suffix: str = "") -> FitArgs:
    if qid is None and X is not None:
        raise ValueError(
            f"qid{suffix} is needed, to say which query each row belongs to. In a search or a "
            "Pipeline, first call sklearn.set_config(enable_metadata_routing=True)."
        )
    return FitArgs(X, y, sample_weight, groups=qid, groups_name="qid")


class NewtonBoostRanker(BaseEnsemble):
    """LambdaMART: Newton boosting that learns to order the rows of each query.

    The target is each row's relevance, from 0 to 31, and its gain is ``2**y - 1``. With metadata
    routing on, `fit` and `score` ask for `qid` by default.

    Parameters
    ----------
    ndcg_at : int in [1, 10000000] or None, default=10
        How many top rows of a query NDCG counts. None counts all.
    scoring : None, default=None
        Rounds are always scored by NDCG.
    max_depth : int in [1, 10000000] or None or "auto", default="auto"
        The most splits from a root to a leaf. With `max_leaf_nodes`, "auto" is no limit.
    max_leaf_nodes : int in [2, 10000000] or None, default=None
        The most leaves in a tree. The best leaf is split first.
    min_child_weight : float in [0, inf) or "auto", default="auto"
        The least sum of Hessians in a leaf.
    reg_lambda : float in [0, inf) or "auto", default="auto"
        The L2 penalty on leaf values, λ.
    reg_alpha : float in [0, inf), default=0.0
        The L1 penalty on leaf values.
    gamma : float in [0, inf), default=0.0
        The least gain of a split. As in the XGBoost library, the gain has no factor of ½.
    max_delta_step : float in [0, inf] or None, default=None
        The largest size of a leaf's value before shrinkage. 0 is no limit. None is 1 for
        losses with a log link, and otherwise no limit.
    colsample_bytree : float in (0, 1], default=1.0
        The share of columns drawn for each tree.
    colsample_bylevel : float in (0, 1], default=1.0
        The share of those drawn for each depth.
    colsample_bynode : float in (0, 1] or "auto", default="auto"
        The share of those drawn for each split.
    splitter : {"best", "random"} or "auto", default="auto"
        Whether a numeric column offers its best threshold or a random one.
    category_penalty : float in [0, inf) or "auto", default="auto"
        What a categorical split pays for each category past the second, as a multiple of the
        gain that noise alone would give a category.
    tree_method : {"hist", "exact", "approx"}, default="hist"
        Which thresholds are tried: the edges of fixed bins, all, or a sketch's proposals.
    max_bins : int in [2, 255], default=255
        The most bins that a numeric column is cut into.
    sketch : {"global", "local"}, default="global"
        Whether "approx" proposes thresholds per tree or per node. Unused by other methods.
    sketch_eps : float in (0, 1), default=0.01
        The most of a column's Hessian, as a share, between two thresholds that "approx"
        proposes. Unused by other methods.
    monotonic_cst : dict or list or None, default=None
        1 where the prediction may only rise with a column, -1 where it may only fall, and 0
        elsewhere: a dict by column name or position, or a list. Not for more than two classes.
    interaction_cst : {"pairwise", "no_interactions"} or list or None, default=None
        Lists of column names or positions. Each branch of a tree uses the columns of one list.
        Columns that are in no list make up one more.
    preset : {"auto", "plain"}, default="auto"
        What becomes of the parameters that are left at "auto". "auto" tries a few kinds of tree
        on held-out rows, and blends the good ones. "plain" is the textbook algorithm: 100
        rounds at rate 0.1, depth 6, λ = 1, no draws.
    n_estimators : int in [1, 10000000] or "auto", default="auto"
        The most rounds of boosting.
    learning_rate : float in (0, 100] or "auto", default="auto"
        The factor that shrinks each round.
    subsample : float in (0, 1] or "auto", default="auto"
        The share of rows that each round draws, without replacement, to fit on.
    sampling_method : {"uniform", "gradient_based"} or "auto", default="auto"
        How those rows are drawn. "gradient_based" prefers rows with large gradients, and weighs
        them to make up for that, so a far smaller `subsample` will do; "auto" is then 0.25.
    early_stopping : bool or "auto", default="auto"
        Whether validation rows decide the number of rounds. "auto" lets them under the auto
        preset (but for ranking), if `fit` is given `X_val`, or if you set `n_iter_no_change` or
        `validation_fraction`.
    n_iter_no_change : int in [1, 10000000] or "auto", default="auto"
        Early stopping ends the fit after this many rounds without a better score. Unused with
        ``early_stopping=False``.
    min_samples_leaf : int in [1, 10000000], default=1
        The fewest training rows in a leaf.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the last fit, up to `n_estimators` in all.
    validation_fraction : float in (0, 1) or None, default=None
        The share of rows that early stopping holds out; None leaves that to the estimator.
        Unused with ``early_stopping=False`` or `X_val`.
    validation_splitter : splitter or list or None, default=None
        What chooses the validation rows in place of a random draw, such as `TimeSeriesSplit`,
        or a list of (train, test) rows. Unused with ``early_stopping=False`` or `X_val`.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    verbose : int in [0, 10000000] or bool, default=0
        Whether `fit` shows a progress bar with the current loss.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    settings_ : list of dict
        For each kind of tree that was tried, the value of every parameter that can be "auto",
        with "n_estimators" the rounds that it has in the model, and its "weight" there.
    train_score_ : ndarray
        The score after each round that was run, on at most 10,000 of the training rows.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    n_estimators_ : int
        The number of rounds in the model.
    validation_score_ : ndarray
        The score after each round that was run, higher being better. If several models are
        added up, that of the one with the largest weight. Empty if there were no validation
        rows.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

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

    settings_: list[dict[str, Any]]
    train_score_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array

    def __init__(
        self,
        *,
        ndcg_at: int | None = 10,
        scoring: None = None,
        max_depth: int | Literal["auto"] | None = "auto",
        max_leaf_nodes: int | None = None,
        min_child_weight: float | Literal["auto"] = "auto",
        reg_lambda: float | Literal["auto"] = "auto",
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        max_delta_step: float | None = None,
        colsample_bytree: float = 1.0,
        colsample_bylevel: float = 1.0,
        colsample_bynode: float | Literal["auto"] = "auto",
        splitter: Literal["best", "random", "auto"] = "auto",
        category_penalty: float | Literal["auto"] = "auto",
        tree_method: Literal["hist", "exact", "approx"] = "hist",
        max_bins: int = 255,
        sketch: Literal["global", "local"] = "global",
        sketch_eps: float = 0.01,
        monotonic_cst: Mapping[Any, Any] | ArrayLike | None = None,
        interaction_cst: Literal["pairwise", "no_interactions"] | Sequence[Any] | None = None,
        preset: Literal["auto", "plain"] = "auto",
        n_estimators: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        subsample: float | Literal["auto"] = "auto",
        sampling_method: Literal["uniform", "gradient_based", "auto"] = "auto",
        early_stopping: bool | Literal["auto"] = "auto",
        n_iter_no_change: int | Literal["auto"] = "auto",
        min_samples_leaf: int = 1,
        warm_start: bool = False,
        validation_fraction: float | None = None,
        validation_splitter: Any = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ndcg_at = ndcg_at
        self.scoring = scoring
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_child_weight = min_child_weight
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.gamma = gamma
        self.max_delta_step = max_delta_step
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.splitter = splitter
        self.category_penalty = category_penalty
        self.tree_method = tree_method
        self.max_bins = max_bins
        self.sketch = sketch
        self.sketch_eps = sketch_eps
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.preset = preset
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.min_samples_leaf = min_samples_leaf
        self.warm_start = warm_start
        self.validation_fraction = validation_fraction
        self.validation_splitter = validation_splitter
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = {"qid": True}

    def fit(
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
        val = _queries(X_val, y_val, sample_weight_val, qid_val, "_val")
        _fit(self, _queries(X, y, sample_weight, qid), val)
        return self

    def predict(self, X: Any) -> Array:
        """Return a score for each row. Within a query, higher scores rank first."""
        return raw_scores(self, X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return staged_raw_scores(self, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None) -> float:
        """Return the mean NDCG of the queries. One without a relevant row counts as 1."""
        args, scores = _queries(X, y, sample_weight, qid), self.predict(X)
        rows = read_targets_and_weights(args, len(scores))
        return Queries(rows, self.ndcg_at).ndcg(scores[rows.rows])
