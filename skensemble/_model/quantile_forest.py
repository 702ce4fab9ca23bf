"""Quantile regression forests (Meinshausen, 2006), calibrated out of bag.

A row's distribution is that of the training targets in its node, averaged over the trees. The
leaves of full trees are too small for a noisy target, so the node is the last on the row's path
that has enough rows. Out-of-bag rows choose how many that is, and then correct the levels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._model.residuals import Residuals
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.predict.node_targets import NodeTargets

MAX_ROWS_TO_CALIBRATE = 4000
_NODE_SIZES = (1, 4, 16, 64, 256)
_LEVELS_TO_COMPARE = np.array([0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975])


@dataclass(frozen=True)
class QuantileForest:
    node_size: int
    shares: Residuals  # How much of its distribution lay below each out-of-bag row's target.
    required_coverage: Residuals  # The least at which its interval would have held that target.

    def quantiles(
        self, trees: Trees, targets: NodeTargets, rows: Dataset, levels: Array, pool: ThreadPool
    ) -> Array:
        rows = replace(rows, y=np.zeros(len(rows)))
        used = np.broadcast_to(True, (len(trees), len(rows)))
        levels = self.shares.at(levels)
        return targets.distributions(trees, rows, used, self.node_size, levels, pool)[0]

    def nominal(self, coverage: float) -> float:
        """An interval holds its ends. If many targets lie just there, a narrower one is enough."""
        return min(
            coverage, float(self.required_coverage.at(np.array(coverage))) + (1 - coverage) / 10
        )


def calibrate_quantile_forest(
    trees: Trees,
    targets: NodeTargets,
    rows: Dataset,
    left_out: Callable[[int], Array],
    other_method: Callable[[Array], Array],
) -> QuantileForest | None:
    """Return None if the `other_method` predicts these rows' quantiles better than any size."""
    used, levels = np.array([*map(left_out, range(len(trees)))]), _LEVELS_TO_COMPARE

    def pinball_loss(quantiles: Array) -> float:
        errors = rows.y[:, None] - quantiles
        losses = errors * (levels - (errors < 0)) / (levels * (1 - levels))  # So that tails count.
        return rows.mean(losses.mean(axis=1))

    found = {
        m: targets.distributions(trees, rows, used, m, levels, ThreadPool(1)) for m in _NODE_SIZES
    }
    size = min(found, key=lambda size: pinball_loss(found[size][0]))
    quantiles, (below, up_to) = found[size][0], found[size][1].T
    if pinball_loss(other_method(levels)) < pinball_loss(quantiles):
        return None
    # A target that many rows share stands for the whole step that it makes in the distribution.
    weight = rows.weight_or_ones()
    shares = Residuals.of(np.random.default_rng(0).uniform(below, up_to), weight)
    low, high = np.interp([below, up_to], shares.values, shares.levels)
    required_coverage = np.maximum(2 * low - 1, 1 - 2 * high).clip(0)
    return QuantileForest(size, shares, Residuals.of(required_coverage, weight))
