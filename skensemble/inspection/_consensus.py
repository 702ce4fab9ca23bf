"""The consensus of many clusterings."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from skensemble._data.pipelines import unwrap
from skensemble._estimator.inputs import read_rows
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._unsupervised.coassociation import co_association
from skensemble.inspection._display import Display, fitted_model

_MAX_ROWS = 400


@dataclass(eq=False)
class ConsensusDisplay(Display):
    """How often rows were clustered together, and the evidence for each number of clusters.

    Parameters
    ----------
    co_association : ndarray of shape (n_rows, n_rows)
        The share of the runs that put two rows together.
    labels : ndarray of shape (n_rows,)
        The cluster of each of those rows, in ascending order.
    evidence : ndarray
        The evidence for one cluster, for two, and so on.
    """

    co_association: Array
    labels: Array
    evidence: Array

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None) -> Self:
        """Plot a fitted `ConsensusClustering` on up to 400 rows, taken evenly through X."""
        model = fitted_model(estimator, ["evidence_"], "a ConsensusClustering")
        rows = read_rows(*unwrap(estimator, X))
        rows = replace(rows, rows=rows.rows[:: -(-len(rows) // _MAX_ROWS)])
        together = co_association(model._model.memberships(rows), model._model.starts.size - 1)
        labels = model._model.assign(rows, ThreadPool(1))[0]
        order = leaves_list(linkage(together, "average")) if len(rows) > 1 else [0]
        order = np.take(order, np.argsort(labels[order], kind="stable"))
        return cls(together[np.ix_(order, order)], labels[order], model.evidence_).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 9, 4.2

    def _draw(self, ax: Any) -> None:
        left, right = ax.get_subplotspec().subgridspec(1, 2, width_ratios=[3, 2])
        ax.set_subplotspec(left)
        image = ax.imshow(self.co_association, "Blues", vmin=0, vmax=1, interpolation="nearest")
        ax.figure.colorbar(image, ax=ax, label="share of runs together")
        names, firsts, sizes = np.unique(self.labels, return_index=True, return_counts=True)
        for first, last in zip(firsts - 0.5, firsts + sizes - 0.5):
            ax.plot(
                [first, last, last, first, first], [first, first, last, last, first], "k", lw=0.7
            )
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(firsts + sizes / 2, names)
        ax.set_xlabel("rows, by cluster")
        beside = ax.figure.add_subplot(right)
        shown = self.evidence[: max(12, 2 * np.flatnonzero(self.evidence >= 0)[-1])]
        beside.bar(np.arange(1, shown.size + 1), shown)
        beside.locator_params(axis="x", integer=True)
        beside.set(xlabel="number of clusters", ylabel="evidence")
