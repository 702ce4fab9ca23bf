"""NDCG, and the gradients by which LambdaMART raises it."""

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.elementary import exp
from skensemble._runtime.jit import Array, kernel
from skensemble._runtime.threads import ThreadPool

_MAX_RELEVANCE = 31

# Pairs are formed with rows this many times as far down as NDCG counts, since those are the
# rows that may rise into the top.
_REACH = 3


def check_relevance(rows: Dataset) -> None:
    if rows.y.min() < 0 or rows.y.max() > _MAX_RELEVANCE:
        raise ValueError(
            f"Relevance must be from 0 to {_MAX_RELEVANCE}, but y runs from {rows.y.min():g} "
            f"to {rows.y.max():g}."
        )


class Queries:
    """Rows grouped by query. Positions in a ranking run through the queries one after another."""

    def __init__(self, rows: Dataset, top: int | None) -> None:
        assert rows.groups is not None
        check_relevance(rows)
        self.query = np.unique(rows.groups, return_inverse=True)[1]
        sizes = np.bincount(self.query)
        self.starts = np.append(0, np.cumsum(sizes))
        self.query_at = np.repeat(np.arange(sizes.size), sizes)
        rank = np.arange(len(rows)) - self.starts[self.query_at]
        self.top = int(top or len(rows))
        self.full_discount = 1 / np.log2(rank + 2)
        self.discount = np.where(rank < self.top, self.full_discount, 0)
        self.gain = np.exp2(rows.y) - 1
        self.weight = np.bincount(self.query, rows.weight_or_ones()) / sizes
        self.ideal = np.bincount(self.query_at, self.gain[self._ranking(self.gain)] * self.discount)

    def _ranking(self, scores: Array) -> Array:
        """List the rows of each query from the highest score down; equal ones keep their order."""
        return np.lexsort((-scores, self.query))

    def ndcg(self, scores: Array) -> float:
        """Rows with equal scores share their gains, so that their order does not matter."""
        order = self._ranking(scores)
        changes = (np.diff(scores[order]) != 0) | (np.diff(self.query_at) != 0)
        tie = np.append(0, np.cumsum(changes))
        gain = (np.bincount(tie, self.gain[order]) / np.bincount(tie))[tie]
        dcg = np.bincount(self.query_at, gain * self.discount)
        ratio = np.divide(dcg, self.ideal, out=np.ones(dcg.size), where=self.ideal > 0)
        return float(np.average(ratio, weights=self.weight))

    def lambdas(self, scores: Array, gradient: Array, hessian: Array, pool: ThreadPool) -> None:
        """Fill in each row's derivatives. The rows must be grouped by query."""
        factor = np.divide(1, self.ideal, out=np.zeros(self.ideal.size), where=self.ideal > 0)

        def work(part: slice) -> None:
            starts = self.starts[part.start : part.stop + 1]
            span = slice(starts[0], starts[-1])
            order = span.start + np.lexsort((-scores[span], self.query[span]))
            g, h = np.zeros((2, order.size))
            ranked = scores[order], self.gain[order], self.full_discount[span]
            queries = starts - span.start, factor[part], self.weight[part]
            _pairs(*ranked, *queries, _REACH * self.top, g, h)
            gradient[order], hessian[order] = g, h

        pool.blocks(work, self.ideal.size, 2**12 * self.ideal.size // scores.size)


@kernel
def _pairs(
    scores: Array,
    gain: Array,
    discount: Array,
    starts: Array,
    factor: Array,
    weight: Array,
    reach: int,
    gradient: Array,
    hessian: Array,
) -> None:
    """Each pair has a logistic loss, weighted by how much NDCG would change if it were swapped."""
    for query in range(factor.size):
        start, stop, total = starts[query], starts[query + 1], 0.0
        for i in range(start, min(stop, start + reach)):
            for j in range(i + 1, stop):
                if gain[i] != gain[j]:
                    sign = 1.0 if gain[i] > gain[j] else -1.0
                    change = (
                        sign * (gain[i] - gain[j]) * (discount[i] - discount[j]) * factor[query]
                    )
                    wrong = 1 / (1 + exp(sign * (scores[i] - scores[j])))
                    pull, curvature = change * wrong, change * wrong * (1 - wrong)
                    gradient[i], gradient[j] = gradient[i] - sign * pull, gradient[j] + sign * pull
                    hessian[i], hessian[j] = hessian[i] + curvature, hessian[j] + curvature
                    total += 2 * pull
        # Queries with many pairs would otherwise drown out the rest.
        scale = weight[query] * np.log2(1 + total) / total if total > 0 else 0.0
        for i in range(start, stop):
            gradient[i], hessian[i] = gradient[i] * scale, hessian[i] * scale
