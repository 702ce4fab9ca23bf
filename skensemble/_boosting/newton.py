"""Newton boosting (Chen and Guestrin, 2016)."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from skensemble._boosting import presets
from skensemble._boosting.additive import publish_trees, totals_in_memory
from skensemble._boosting.base import LossClassifier, LossRegressor
from skensemble._boosting.early_stopping import (
    EarlyStopping,
    StoppingByOutput,
    StoppingConfig,
)
from skensemble._boosting.in_memory import Backend, InMemory
from skensemble._boosting.loop import Round, Run, boost
from skensemble._boosting.newton_config import NewtonConfig
from skensemble._boosting.objective import LossObjective, Objective, check_targets, target_transform
from skensemble._boosting.trials import Candidates
from skensemble._boosting.tuning import trial_splits
from skensemble._data.dataset import Dataset
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.base import with_several_targets
from skensemble._estimator.fitting import FitContext, config_from, fitting
from skensemble._estimator.inputs import read_training, read_validation
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.monotonic import made_monotonic
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._names import make_loss


def newton_rounds(
    backend: Backend,
    config: NewtonConfig,
    seed: int,
    first: int = 0,
    steps_of: Callable[[list[Trees]], list[Array]] | None = None,
    unfinished: Callable[[], Array | None] = lambda: None,
) -> Iterator[Round]:
    """The algorithm: compute gradients, grow trees on them, shrink those, update the scores.

    Each leaf of a grown tree holds its Newton step, −G / (H + λ), unless `steps_of` knows better.
    Outputs with trees of their own get them only while they are `unfinished`.
    """
    for number in itertools.count(first):
        backend.compute_gradients()
        backend.draw_rows(config.subsample, derive(seed, number), config.samples_by_gradient)
        flags = unfinished() if backend.n_trees > 1 else None
        outputs = [k for k in range(backend.n_trees) if flags is None or flags[k]]
        trees = backend.grow_trees({k: derive(seed, number, k) for k in outputs})
        steps = steps_of(trees) if steps_of else [tree.values for tree in trees]
        stage = TreeStage.per_output(
            trees, [config.learning_rate * step for step in steps], outputs
        )
        backend.add(stage)
        train, validation = backend.scores()
        history = {} if train is None else {"train_score_": train}
        yield Round(stage, None if train is None else -train, history, validation)


@with_callbacks
def _fit(estimator: "NewtonBoost | NewtonBoostRegressor", args: FitArgs, val: FitArgs) -> None:
    """Read the rows, resolve what is "auto", and boost: one model, or a blend of a few."""
    with fitting(estimator, args, val, needs_later=["growth"]) as fit:
        loss, config = make_loss(vars(estimator)), config_from(NewtonConfig, estimator)
        stopping, is_auto = config_from(StoppingConfig, estimator), config.preset != "plain"
        encoding = {"encoding": config.encoding, "transform": partial(target_transform, loss)}
        train = read_training(estimator, args, config_from(InputConfig, estimator, **encoding), fit)
        assert train.encoder
        if train.n_classes and train.n_targets > 1:  # As in scikit-learn's one-vs-rest.
            estimator.__dict__.update(classes_=np.arange(train.n_targets), _labels=train.labels)
        validation = read_validation(estimator, val, train)
        check_targets(loss, train, validation)
        objective = LossObjective.fit(
            loss, train, fit, scoring=estimator.scoring, breaks_ties=is_auto
        )
        publish = newton_publisher(objective, train.encoder, totals_in_memory(train, fit.pool), fit)
        stops = stopping.is_on(by_default=is_auto or validation is not None)
        if objective.baseline.size > 1:
            config = config.with_settled_strategy(train.encoder, fit.earlier)

        settings, blend = (
            presets.PLAIN,
            Candidates(config, objective, train, newton_run, publish, fit),
        )
        if not isinstance(config.preset, str):
            return publish(estimator, blend.repeat(validation))
        if is_auto:
            shape = presets.shape_of(
                train, objective, train.matrix.n_columns, config.multi_strategy
            )
            may_tune = stops and validation is None and not estimator.warm_start
            if may_tune and presets.allows_trials(shape):
                if splits := trial_splits(train, loss, stopping, fit.seed):
                    return publish(estimator, blend.try_and_refit(shape, splits))
                stops = False  # The table is too small to hold any rows out.
            settings = presets.single_model(shape, stops)

        rows = stopping.split(train, validation, stops, fit.seed)
        runs = [newton_run(config.resolved(settings), objective, *rows, fit, stops=stops)]
        boost(runs, publish, fit)
        return publish(estimator, runs)


def newton_run(
    config: NewtonConfig,
    objective: Objective,
    train: Dataset,
    validation: Dataset | None,
    fit: FitContext,
    *,
    stops: bool,
    weight: float | Array = 1.0,
    is_scored: Any = True,
) -> Run:
    """Set up one model of Newton boosting on rows in memory. `boost` gives it seed and threads."""
    assert train.encoder
    params = config.tree_params(train.encoder, objective)

    def rounds(seed: int, pool: ThreadPool) -> Iterator[Round]:
        make_grower, is_vector = (
            partial(config.grower, params, objective),
            config.has_vector_leaves(objective),
        )
        backend = InMemory(train, objective, make_grower, pool, is_scored, is_vector)

        def robust_steps(trees: list[Trees]) -> list[Array]:
            """A loss without a useful Hessian sets the leaves itself, within the same limits."""
            limit = params.max_step
            steps = [step.clip(-limit, limit) for step in backend.best_steps(trees)]
            if params.monotonic is None:
                return steps
            return [
                made_monotonic(tree, step, params.monotonic) for tree, step in zip(trees, steps)
            ]

        steps_of = None if objective.loss.has_hessian else robust_steps
        return newton_rounds(backend, config, seed, fit.n_earlier, steps_of, stopping.unfinished)

    stopping = EarlyStopping(objective, validation, config.n_iter_no_change if stops else None)
    if stops and validation and config.preset == "auto" and (loss := objective.loss_by_output):
        pooled = objective.baseline.size >= presets.MANY_TARGETS
        stopping = StoppingByOutput(objective, loss, validation, config.n_iter_no_change, pooled)
    return Run(rounds, fit.count_new(config.n_estimators), stopping, weight, config, train.encoder)


def newton_publisher(
    objective: Objective, encoder: Any, totals: Any, fit: FitContext
) -> Callable[[Any, list[Run]], None]:
    """Return what sets an estimator's model and fitted attributes from the runs so far.

    With a log link it also corrects the intercept, for which `totals` sums the training rows.
    """

    def publish(estimator: Any, runs: list[Run]) -> None:
        needed = [encoder, *(run.encoder for run in runs if run.encoder and run.mean_weight)]
        widest = max(needed, key=lambda own: len(own.derived))
        publish_trees(estimator, runs, objective, widest, totals, fit)
        estimator.settings_ = [
            run.config.settings(
                vars(estimator), fit.n_earlier + run.stopping.n_kept, run.mean_weight
            )
            for run in runs
        ]

    return publish


class NewtonBoost(LossClassifier):
    """Second-order tree boosting, as in XGBoost and LightGBM, for classes.

    Each round grows a tree on the first and second derivatives of the loss, one per class if
    there are more than two, with penalties on its leaves.

    Parameters
    ----------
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
    multi_strategy : {"one_output_per_tree", "multi_output_tree"} or "auto", default="auto"
        Whether a round grows a tree for each class, target or quantile, or one tree with a value
        for each in its leaves. That needs ``tree_method="hist"`` and no `monotonic_cst`.
    oblique_splits : False or "auto", default="auto"
        Whether the auto preset may also split on weighted sums of numeric columns, which it
        learns.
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
    preset : {"auto", "plain"} or list, default="auto"
        What becomes of the parameters that are left at "auto". "auto" tries a few kinds of tree
        on held-out rows, and blends the good ones. "plain" is the textbook algorithm: 100
        rounds at rate 0.1, depth 6, λ = 1, no draws. The `settings_` of an earlier fit of one
        target repeat what that chose, its rounds included, without trials.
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
    loss : {"log_loss", "exponential"} or ClassificationLoss, default="log_loss"
        The loss to minimise; see `skensemble.losses`. Only log loss takes more than two
        classes.
    class_weight : dict or "balanced" or None, default=None
        A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes
        the same total.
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
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer that scores each round. None uses minus the mean loss, as do
        validation rows that lack a class.
    offset_column : str or int in [0, 10000000] or None, default=None
        The name or position of a column of X that is an offset, not a feature: a known part of
        the raw score, such as the log of an exposure.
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
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several targets their positions, as `predict_proba` then has a
        column for each.
    train_score_ : ndarray
        The score after each round that was run, on at most 10,000 of the training rows.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    n_estimators_ : int
        The number of rounds in the model.
    validation_score_ : ndarray
        The score after each round that was run, higher being better. If several models are
        added up, that of the weightiest one's trial, which is shorter than its final fit. Each
        of a trial's long steps is repeated for the rounds that it stands for.
        Empty if there were no validation rows.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import NewtonBoost
    >>> X = pd.DataFrame({"city": ["Oslo", "Lima", None] * 20, "age": range(60)})
    >>> y = ["cold", "warm", "warm"] * 20
    >>> NewtonBoost(random_state=0).fit(X, y).predict(X[:3]).tolist()
    ['cold', 'warm', 'warm']
    """

    settings_: list[dict[str, Any]]
    train_score_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array
    n_outputs_: int

    def __init__(
        self,
        *,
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
        multi_strategy: Literal["one_output_per_tree", "multi_output_tree", "auto"] = "auto",
        oblique_splits: Literal["auto", False] = "auto",
        tree_method: Literal["hist", "exact", "approx"] = "hist",
        max_bins: int = 255,
        sketch: Literal["global", "local"] = "global",
        sketch_eps: float = 0.01,
        monotonic_cst: Mapping[Any, Any] | ArrayLike | None = None,
        interaction_cst: Literal["pairwise", "no_interactions"] | Sequence[Any] | None = None,
        preset: Literal["auto", "plain"] | Sequence[Mapping[str, Any]] = "auto",
        n_estimators: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        subsample: float | Literal["auto"] = "auto",
        sampling_method: Literal["uniform", "gradient_based", "auto"] = "auto",
        early_stopping: bool | Literal["auto"] = "auto",
        n_iter_no_change: int | Literal["auto"] = "auto",
        loss: Literal["log_loss", "exponential"] | ClassificationLoss = "log_loss",
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        min_samples_leaf: int = 1,
        warm_start: bool = False,
        validation_fraction: float | None = None,
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        offset_column: str | int | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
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
        self.multi_strategy = multi_strategy
        self.oblique_splits = oblique_splits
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
        self.loss = loss
        self.class_weight = class_weight
        self.min_samples_leaf = min_samples_leaf
        self.warm_start = warm_start
        self.validation_fraction = validation_fraction
        self.validation_splitter = validation_splitter
        self.scoring = scoring
        self.offset_column = offset_column
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target; or several, which share two labels such as 0 and 1.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        offset : array-like of shape (n_samples,), optional
            As `offset_column`, but searches then score without it. The methods
            that predict take it too, and use 0 without it. Not for more than two classes, or
            for several targets or quantiles.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val, offset_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, offset, groups, has_classes=True, takes_several=True)
        _fit(self, args, FitArgs(X_val, y_val, sample_weight_val, offset_val))
        return self

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())


class NewtonBoostRegressor(LossRegressor):
    """Second-order tree boosting, as in XGBoost and LightGBM, for numbers.

    Each round grows a tree on the first and second derivatives of the loss, with penalties on
    its leaves.

    Parameters
    ----------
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
    multi_strategy : {"one_output_per_tree", "multi_output_tree"} or "auto", default="auto"
        Whether a round grows a tree for each class, target or quantile, or one tree with a value
        for each in its leaves. That needs ``tree_method="hist"`` and no `monotonic_cst`.
    oblique_splits : False or "auto", default="auto"
        Whether the auto preset may also split on weighted sums of numeric columns, which it
        learns.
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
    preset : {"auto", "plain"} or list, default="auto"
        What becomes of the parameters that are left at "auto". "auto" tries a few kinds of tree
        on held-out rows, and blends the good ones. "plain" is the textbook algorithm: 100
        rounds at rate 0.1, depth 6, λ = 1, no draws. The `settings_` of an earlier fit of one
        target repeat what that chose, its rounds included, without trials.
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
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"} \
            or regression Loss, default="squared_error"
        The loss to minimise; see `skensemble.losses`.
    quantile : float in (0, 1) or list, default=0.9
        For ``loss="quantile"``, the quantile to predict; a list gives a column for each, which
        never cross. For ``"huber"``, the share of residuals that are squared. Unused by other
        losses.
    power : float in [1, 2], default=1.5
        The variance power of ``loss="tweedie"``. Unused by other losses.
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
    scoring : scorer name or callable or None, default=None
        The scikit-learn scorer that scores each round. None uses minus the mean loss, as do
        validation rows that lack a class.
    offset_column : str or int in [0, 10000000] or None, default=None
        The name or position of a column of X that is an offset, not a feature: a known part of
        the raw score, such as the log of an exposure.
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
        added up, that of the weightiest one's trial, which is shorter than its final fit. Each
        of a trial's long steps is repeated for the rounds that it stands for.
        Empty if there were no validation rows.
    feature_types_ : ndarray of str
        How our own trees read each column: as "numbers", "dates", "durations", "categories" or
        "words"; or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.
    n_outputs_ : int
        The number of targets.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import NewtonBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = NewtonBoostRegressor(monotonic_cst={"bmi": 1}, random_state=0).fit(X, y)
    >>> bool((model.predict(X.assign(bmi=0.1)) >= model.predict(X.assign(bmi=0))).all())
    True
    """

    settings_: list[dict[str, Any]]
    train_score_: Array
    feature_importances_: Array
    n_estimators_: int
    validation_score_: Array
    n_outputs_: int

    def __init__(
        self,
        *,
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
        multi_strategy: Literal["one_output_per_tree", "multi_output_tree", "auto"] = "auto",
        oblique_splits: Literal["auto", False] = "auto",
        tree_method: Literal["hist", "exact", "approx"] = "hist",
        max_bins: int = 255,
        sketch: Literal["global", "local"] = "global",
        sketch_eps: float = 0.01,
        monotonic_cst: Mapping[Any, Any] | ArrayLike | None = None,
        interaction_cst: Literal["pairwise", "no_interactions"] | Sequence[Any] | None = None,
        preset: Literal["auto", "plain"] | Sequence[Mapping[str, Any]] = "auto",
        n_estimators: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        subsample: float | Literal["auto"] = "auto",
        sampling_method: Literal["uniform", "gradient_based", "auto"] = "auto",
        early_stopping: bool | Literal["auto"] = "auto",
        n_iter_no_change: int | Literal["auto"] = "auto",
        loss: Literal[
            "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
        ]
        | Loss = "squared_error",
        quantile: float | Sequence[float] = 0.9,
        power: float = 1.5,
        min_samples_leaf: int = 1,
        warm_start: bool = False,
        validation_fraction: float | None = None,
        validation_splitter: Any = None,
        scoring: str | Callable[..., float] | None = None,
        offset_column: str | int | None = None,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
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
        self.multi_strategy = multi_strategy
        self.oblique_splits = oblique_splits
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
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.min_samples_leaf = min_samples_leaf
        self.warm_start = warm_start
        self.validation_fraction = validation_fraction
        self.validation_splitter = validation_splitter
        self.scoring = scoring
        self.offset_column = offset_column
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target; or several, which count alike whatever their units.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        offset : array-like of shape (n_samples,), optional
            As `offset_column`, but searches then score without it. The methods
            that predict take it too, and use 0 without it. Not for more than two classes, or
            for several targets or quantiles.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val, offset_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        args = FitArgs(X, y, sample_weight, offset, groups, takes_several=True)
        _fit(self, args, FitArgs(X_val, y_val, sample_weight_val, offset_val))
        return self

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())
