"""Growth of a forest's trees: deep, on a few random features per node, one tree per thread."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.dataset import Binned, Dataset
from skensemble._data.target_sizes import target_sizes
from skensemble._runtime.jit import Array, U
from skensemble._tree.format import CATEGORY_SET_BYTES, NODE, Trees
from skensemble._tree.growers.forest_nodes import (
    PURE,
    SPAN,
    Data,
    Rows,
    Rules,
    Tree,
    enlist,
    grow_tree,
)
from skensemble._tree.growers.prune import prune_by_cost
from skensemble._tree.histogram.binned_rows import ByColumn
from skensemble._tree.histogram.cells import CELL
from skensemble._tree.histogram.fixed_point import Counting, unit_for
from skensemble._tree.histogram.ranks import ranked_columns
from skensemble._tree.monotonic import made_monotonic
from skensemble._tree.splitting.forest import (
    BYTE_BINS,
    Tally,
)
from skensemble._tree.splitting.medians import Medians
from skensemble._tree.splitting.several_targets import (
    LANES,
    TargetSums,
    in_bands,
)
from skensemble._tree.splitting.small_nodes import Screen


@dataclass(frozen=True)
class ForestTreeParams:
    """The settings of a forest's tree."""

    max_features: int
    max_depth: int | None = None
    max_leaves: int | None = None
    min_rows: int = 1
    min_rows_to_split: int = 2
    min_share: float = 0.0  # Of the whole tree's weight, in a leaf.
    entropy: bool = False  # Of classes; or for a target of numbers, Poisson deviance.
    absolute: bool = False  # Whether the error is that, and the values are medians.
    random_thresholds: bool = False
    min_gain: float = 0.0  # A fall in the tree's mean impurity, as is `split_cost`.
    split_cost: float = 0.0
    monotonic: Array | None = None
    is_exact: bool = False  # Whether every threshold is tried, and not only the bins' edges.


class _Local(threading.local):
    """Each thread's room to work. A grower that is sent to another process leaves it behind."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Local, ()


class ForestGrower:
    """Grows trees on draws of the same rows. Several threads may call `grow` at once."""

    def __init__(
        self, dataset: Dataset, binned: Binned, n_classes: int, params: ForestTreeParams
    ) -> None:
        n_rows, bins = len(dataset), binned.bins
        if params.is_exact:
            bins, self.columns = ranked_columns(dataset, bins)
        else:
            self.columns = ByColumn.of(binned, dataset.rows)
        _, firsts, labels = np.unique(dataset.target_keys(), return_index=True, return_inverse=True)
        self.distinct = dataset.y[firsts].reshape(firsts.size, -1)
        # Two-class Gini is twice the squared error of 0 and 1.
        self.is_binary = n_classes == 2 and not params.entropy and dataset.n_targets == 1
        targets, self.bands = np.empty(0), np.empty((0, 0, LANES))
        self.centre: Any = 0.0 if n_classes or params.entropy else np.median(dataset.y, axis=0)
        self.sizes = target_sizes(dataset)
        # From the summed gains of all targets to the fall in their mean impurity.
        self.to_impurity = (2 if n_classes and dataset.n_targets > 1 else 1) / dataset.n_targets
        if params.entropy:
            self.to_impurity = (1 if n_classes else np.log(2)) / dataset.n_targets
        if dataset.n_targets > 1:
            n_classes, self.bands = 0, in_bands((dataset.y - self.centre) / self.sizes)
        elif n_classes and not self.is_binary:
            labels = dataset.y
        else:
            n_classes, targets = 0, dataset.y - self.centre
        weight, labels = dataset.weight_or_ones(), labels.astype(np.int32)
        signs = (
            np.zeros(bins.categorical.size, np.int8)
            if params.monotonic is None
            else params.monotonic
        )
        self.data = Data(bins.edges, bins.starts, bins.categorical, signs, labels, targets, weight)
        self.largest = weight.max(), abs(targets * weight[: targets.size]).max(initial=0)
        self.rules = Rules(
            int(params.max_features),
            int(params.max_depth or n_rows),
            min(int(params.max_leaves or n_rows), n_rows),
            int(max(params.min_rows_to_split, 2 * params.min_rows)),
            n_classes,
            params.entropy,
            params.random_thresholds,
            Counting.of(int(params.min_rows), n_rows),
            0.0,
            0.0,
            bool(signs.any()),
            params.is_exact,
        )
        self.params = params
        self.by_target = np.argsort(labels, kind="stable") if params.absolute else None
        self.local = _Local()

    def grow(
        self,
        draws: Array,
        key: int,
        signals: Array,
        weight: Array | None = None,
        features: Array | None = None,
    ) -> tuple[Trees, Array]:
        """Grow a tree on each row as often as it was drawn. Classes give their shares as values.

        Also return those rows in leaf order, which the thread's next call overwrites. With classes,
        a tree may have a `weight` of its own for each row. It may be held to some `features`.
        """
        if not hasattr(self.local, "space"):
            self.local.space = self._allocate()
        columns, rows, tally, tree = self.local.space
        data, largest, params, bits = self.data, self.largest, self.params, self.rules.counting.bits
        if weight is not None:
            data, largest = data._replace(weight=weight), (weight.max(), weight.max())
        features = np.arange(data.categorical.size) if features is None else features.copy()
        n_draws, rows = int(draws.sum()), rows._replace(features=features)
        w_unit = unit_for(largest[0], n_draws, bits)
        y_unit = unit_for(largest[1], n_draws, 0) if data.targets.size else w_unit
        gain_unit = y_unit if params.entropy else y_unit / w_unit * y_unit * (1 + self.is_binary)
        n_drawn, total = enlist(data, draws, 1 / y_unit, 1 / w_unit, bits, rows)
        value_unit = y_unit / w_unit
        if self.by_target is not None:
            rows.rows[:n_drawn] = self.by_target[draws[self.by_target] > 0]
            value_unit, gain_unit = 1.0, w_unit
        to_gain = total * w_unit / self.to_impurity
        min_gain = float(params.min_gain and params.min_gain * to_gain / gain_unit)
        rules = self.rules._replace(min_weight=float(params.min_share) * total, min_gain=min_gain)
        size = grow_tree(columns, data, rules, rows, n_drawn, tally, tree, U(key), signals)

        values = self._values(tree.values[:size] * value_unit, tree.spans[:size], rows.rows)
        cover, gain = tree.cover[:size] * w_unit, tree.gain[:size] * gain_unit
        grown = Trees.one(tree.nodes[:size], values, cover, gain, tree.category_sets)
        if params.split_cost:
            grown = prune_by_cost(grown, np.empty(0, np.intp), params.split_cost * to_gain)
        if rules.is_monotonic:
            last = made_monotonic(grown, grown.values[:, -1], data.signs)
            grown.values[:, 0], grown.values[:, -1] = 1 - last, last
        return grown, rows.rows[:n_drawn]

    def _values(self, means: Array, spans: Array, rows: Array) -> Array:
        if self.rules.n_classes:
            return means
        values, pure = means * self.sizes + self.centre, np.flatnonzero(spans["split_bin"] == PURE)
        firsts = rows[spans["start"][pure]]
        values[pure] = self.distinct[self.data.labels[firsts]]  # Exact to the last bit.
        return np.hstack([1 - values, values]).clip(0, 1) if self.is_binary else values

    def _allocate(self) -> tuple[ByColumn, Rows, Tally, Tree]:
        n_rows, n_classes = self.data.labels.size, self.rules.n_classes
        size = 2 * self.rules.max_leaves
        rows = Rows(
            np.empty(n_rows + 1, np.uint32),
            np.empty(n_rows + 1, np.uint32),
            np.empty(n_rows, CELL),
            np.empty(n_rows, CELL),
            np.empty(0, np.int64),
            np.empty(n_classes, np.int64),
            np.full(n_classes, -1, np.int64),
            Screen.of(self.rules.max_features),
        )
        tree = Tree(
            np.empty(size, NODE),
            np.empty(size, SPAN),
            np.empty((size, max(n_classes, self.sizes.size))),
            np.empty(size),
            np.empty(size),
            np.empty((size, CATEGORY_SET_BYTES), np.uint8),
            np.empty(size, np.int64),
        )
        n_bins = max(int(np.diff(self.data.starts).max()), BYTE_BINS)
        several = TargetSums.of(self.bands, self.sizes.size, n_bins)
        tally = Tally.of(
            n_bins, n_classes, several, Medians.of(n_rows * self.params.absolute, n_bins)
        )
        return self.columns.for_another_thread(), rows, tally, tree
