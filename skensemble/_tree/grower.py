"""What the growers of gradient trees share: settings in, integers, and a finished tree out."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from skensemble._runtime.jit import Array
from skensemble._runtime.threads import Team
from skensemble._tree.fixed_point import Counting, Units, quantize
from skensemble._tree.format import Trees
from skensemble._tree.frontier import Frontier, Limits
from skensemble._tree.split import Penalties

#: Kernels return to Python after this many splits, so that even a huge tree hears Ctrl-C.
SPLITS_PER_CALL = 256


@dataclass(frozen=True)
class Growth:
    """The settings of a gradient tree, in the units of the loss."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_rows: int = 1
    min_hessian: float = 0.0
    min_share: float = 0.0  # Of the whole tree's Hessian.
    l2: float = 0.0
    l1: float = 0.0
    min_gain: float = 0.0  # Compared with G_L²/(H_L+λ) + G_R²/(H_R+λ) − G²/(H+λ).
    max_step: float = math.inf
    level_smoothing: float = 0.0  # In rows of average Hessian.
    level_cost: float = 0.0  # In multiples of the gain that noise alone would give one level.
    random_cuts: bool = False
    features: tuple[int, int, int] | None = None  # How many are drawn per tree, level and node.
    monotonic: Array | None = None
    groups: Array | None = None
    max_interacting: int = 0

    def limits(self, n_rows: int, n_features: int) -> Limits:
        max_depth = int(self.max_depth or n_rows)
        possible = min(2 ** min(max_depth, 32), n_rows)
        max_leaves = min(int(self.max_leaves or possible), possible)
        per_tree, per_level, per_node = map(int, self.features or [n_features] * 3)
        monotonic = np.zeros(n_features, np.int8) if self.monotonic is None else self.monotonic
        groups = np.empty((0, n_features), bool) if self.groups is None else self.groups
        shape = max_depth, max_leaves, max_leaves < possible
        return Limits(
            *shape, per_tree, per_level, per_node, monotonic, groups, self.max_interacting
        )


class Grower(ABC):
    """Grows one tree after another on the same rows."""

    def __init__(
        self,
        growth: Growth,
        n_rows: int,
        n_features: int,
        has_levels: bool,
        n_threads: int,
        team: Team,
    ) -> None:
        self.growth, self.team = growth, team
        self.limits = growth.limits(n_rows, n_features)
        self.counting = Counting.of(int(growth.min_rows), n_rows)
        self.pairs = np.empty(2 * n_rows, np.int64)
        self.has_levels = has_levels
        self.everyone = np.ones(n_rows, bool)
        self.frontiers = [Frontier.of(self.limits.max_leaves, n_features) for _ in range(n_threads)]

    def grow(
        self, gradient: Array, hessian: Array, active: Array | None, key: int, leaves: Array
    ) -> Trees:
        """Fit a tree to the `active` rows, and write the leaf of every row into `leaves`."""
        active = self.everyone if active is None else active
        units = quantize(gradient, hessian, active, self.counting, self.pairs, self.team)
        value_unit = units.gradient / units.hessian
        for frontier in self.frontiers:
            frontier.plant(units.total_g, units.total_mass, key, self.growth.max_step / value_unit)
        self._grow(self._penalties(units, active), active, leaves)

        frontier = self.frontiers[0]
        size = frontier.sizes[0]
        states = frontier.states[:size]
        return Trees.one(
            frontier.nodes[:size],
            values=states["value"][:, None] * value_unit,
            cover=(states["mass"] >> self.counting.bits) * units.hessian,
            gain=states["gain"] * (units.gradient * value_unit),
            level_sets=frontier.splits["levels"],
        )

    @abstractmethod
    def _grow(self, penalties: Penalties, active: Array, leaves: Array) -> None:
        """Grow every thread's frontier from its root."""

    def _penalties(self, units: Units, active: Array) -> Penalties:
        growth = self.growth
        hessian = units.total_mass >> self.counting.bits
        min_hessian = max(growth.min_hessian / units.hessian, growth.min_share * hessian)
        smoothing = cost = 0.0
        if self.has_levels and (growth.level_smoothing or growth.level_cost):
            smoothing = growth.level_smoothing * hessian / np.count_nonzero(active)
            cost = (
                growth.level_cost * float(np.square(self.pairs[::2], dtype=float).sum()) / hessian
            )
        return Penalties(
            l2=float(growth.l2) / units.hessian,
            l1=float(growth.l1) / units.gradient,
            min_gain=float(growth.min_gain) / units.gradient * units.hessian / units.gradient,
            min_hessian=math.ceil(min(min_hessian, 2**62 - 1)),
            counting=self.counting,
            level_smoothing=float(smoothing),
            level_cost=cost,
            random_cuts=growth.random_cuts,
        )
