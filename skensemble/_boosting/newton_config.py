"""The settings of Newton boosting, and the trees that they stand for."""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Self

from skensemble._boosting import presets
from skensemble._boosting.constraints import read_interactions, read_monotonic
from skensemble._boosting.objective import Objective
from skensemble._boosting.presets import TREE_PER_OUTPUT, VECTOR_LEAVES
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.target_encoding import EncodingConfig
from skensemble._estimator.rules import count_of
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.approx import global_grower, local_grower
from skensemble._tree.growers.base import Grower, TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.growers.prune import Pruning, prune_by_gain
from skensemble._tree.growers.vector import VectorGrower

_CATEGORY_SMOOTHING = 10  # In rows, per unit of `category_penalty`.


@dataclass(frozen=True)
class NewtonConfig:
    """The estimator's parameters of the same names. The first few are "auto" until `resolved`."""

    n_estimators: Any
    learning_rate: Any
    n_iter_no_change: Any
    max_depth: Any
    min_child_weight: Any
    reg_lambda: Any
    subsample: Any
    sampling_method: str
    colsample_bynode: Any
    splitter: str
    category_penalty: Any

    preset: Any
    max_leaf_nodes: int | None
    min_samples_leaf: int
    reg_alpha: float
    gamma: float
    max_delta_step: float | None
    colsample_bytree: float
    colsample_bylevel: float
    tree_method: str
    max_bins: int
    sketch: str
    sketch_eps: float
    monotonic_cst: Any
    interaction_cst: Any
    multi_strategy: str = "auto"  # The ranker has neither of these.
    oblique_splits: Any = "auto"

    def resolved(self, settings: presets.Settings) -> Self:
        """Take from a preset's settings what is still "auto"."""
        settings = settings | ({"max_depth": None} if self.max_leaf_nodes else {})
        if self.subsample != "auto" or self.sampling_method != "auto":
            settings = presets.for_own_sampling(settings, self.samples_by_gradient)
        return replace(self, **{k: v for k, v in settings.items() if getattr(self, k) == "auto"})

    def settings(
        self, parameters: Container[str], n_rounds: int, weight: float
    ) -> presets.Settings:
        """Return an entry of `settings_`, for an estimator with these parameters."""
        settings = {name: getattr(self, name) for name in presets.PLAIN if name in parameters}
        return settings | {"n_estimators": n_rounds, "weight": float(weight)}

    @property
    def samples_by_gradient(self) -> bool:
        return self.sampling_method == "gradient_based"

    @property
    def encoding(self) -> EncodingConfig:
        if self.preset == "plain":
            return EncodingConfig(only_if_lost=True)
        return EncodingConfig(counts=True, pairs=self.interaction_cst is None)

    def tree_params(self, encoder: DataEncoder, objective: Objective) -> TreeParams:
        signs = read_monotonic(self.monotonic_cst, encoder)
        if signs is not None and signs.any() and objective.softmax_size > 1:
            raise ValueError("monotonic_cst needs one score per row: regression or two classes.")
        per_tree = count_of(float(self.colsample_bytree), encoder.sources.size, "colsample_bytree")
        per_level = count_of(float(self.colsample_bylevel), per_tree, "colsample_bylevel")
        per_node = count_of(float(self.colsample_bynode), per_level, "colsample_bynode")
        max_step = objective.loss.max_step if self.max_delta_step is None else self.max_delta_step
        return TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=self.min_samples_leaf,
            min_hessian=self.min_child_weight,
            l2=self.reg_lambda,
            l1=self.reg_alpha,
            min_gain=self.gamma,
            max_step=max_step or math.inf,
            category_cost=self.category_penalty,
            category_smoothing=_CATEGORY_SMOOTHING * self.category_penalty,
            random_thresholds=self.splitter == "random",
            features=(per_tree, per_level, per_node),
            monotonic=signs,
            **read_interactions(self.interaction_cst, encoder),
        )

    def has_vector_leaves(self, objective: Objective) -> bool:
        return self.multi_strategy == VECTOR_LEAVES and objective.baseline.size > 1

    def with_settled_strategy(self, encoder: DataEncoder, earlier: TreeEnsemble | None) -> Self:
        """Set the `multi_strategy` that other settings, or the model of a warm start, need."""
        signs, needs = read_monotonic(self.monotonic_cst, encoder), {}
        if self.tree_method != "hist":
            needs[f"tree_method={self.tree_method!r}"] = TREE_PER_OUTPUT
        if signs is not None and signs.any():
            needs["monotonic_cst"] = TREE_PER_OUTPUT
        if earlier:
            needs["warm_start"] = (
                VECTOR_LEAVES if earlier.trees.values.shape[1] > 1 else TREE_PER_OUTPUT
            )
        strategy = self.multi_strategy
        for setting, needed in needs.items():
            if strategy not in ("auto", needed):
                raise ValueError(
                    f"{setting} needs multi_strategy={needed!r} here, not {strategy!r}."
                )
            strategy = needed
        return replace(self, multi_strategy=strategy)

    def grower(
        self, params: TreeParams, objective: Objective, train: Dataset, pool: ThreadPool
    ) -> Grower | Pruning | VectorGrower:
        assert train.binned
        if self.has_vector_leaves(objective):
            return VectorGrower(train, train.binned, params, objective.sizes, pool)
        if self.tree_method == "hist":
            return HistogramGrower(train, train.binned, params, pool)
        if self.tree_method == "approx":
            make = global_grower if self.sketch == "global" else local_grower
            return make(train, train.binned, params, float(self.sketch_eps), pool)
        grower = ExactGrower(train, train.binned, replace(params, min_gain=0), pool)
        if not self.gamma:
            return grower
        return Pruning(grower, lambda tree, leaves: prune_by_gain(tree, leaves, self.gamma))
