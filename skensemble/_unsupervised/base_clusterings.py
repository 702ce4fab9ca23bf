"""Many runs of a few clusterers, each on its own draw of the same rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skensemble._data.bins import content_hashes
from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix
from skensemble._estimator.members import advising, row_keywords, seeded_clone
from skensemble._estimator.parallel import in_parallel, within_budget
from skensemble._model.consensus import Clusterings, Prototypes, as_points
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import lowered
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool

_DRAWN = 0.8  # The share of the rows that a run is fitted on.
_STEPS = 5  # Of k-means. Runs that have not converged differ more.


@dataclass(frozen=True)
class Base:
    """One clusterer's part in the ensemble."""

    steps: Any  # The fitted steps before it, if it ends a pipeline.
    points: Any  # The rows as it gets them.
    clusterer: Any  # None for k-means with a random k.
    n_runs: int
    least_k: int = 1
    fineness: float = 1.0  # k is drawn from one to two times this many roots of the rows.


def bases_of(estimators: Any, sample: Dataset, n_runs: int, seed: int) -> list[Base]:
    """Share the runs out among the user's clusterers, and fit any steps before those once."""
    bases, X = [], sample.features()
    for k, own in enumerate(estimators):
        own = seeded_clone(own, derive(seed, -1, k), overwrite=False)
        steps, last = (own[:-1] or None, own[-1]) if isinstance(own, Pipeline) else (None, own)
        if get_tags(last).input_tags.pairwise or not hasattr(last, "fit_predict"):
            raise ValueError(f"estimators must cluster rows by their columns, unlike {last!r}.")
        with advising(own, X):
            points = as_points(steps.fit_transform(X) if steps else X)
        bases.append(Base(steps, points, last, max(len(range(k, n_runs, len(estimators))), 1)))
    return bases


def run_all(base: Base, weight: Array | None, seed: int, n_jobs: int | None) -> Clusterings:
    points, n_rows = base.points, base.points.shape[0]
    hashes = content_hashes(Matrix.of(points), np.arange(n_rows), ThreadPool(1))

    def run(number: int) -> Any:
        rng = np.random.default_rng(key := derive(seed, number))
        rows = np.sort(rng.permutation(n_rows)[: max(math.ceil(_DRAWN * n_rows), base.least_k)])
        own_weight = None if weight is None else weight[rows]
        with lowered("openmp", 1):  # The last bits of k-means depend on its threads.
            if base.clusterer is None:
                k = round(max(base.fineness * math.sqrt(n_rows), base.least_k) * 2 ** rng.random())
                return _k_means(points[rows], own_weight, hashes[rows], k, rng)
            return _run_own(seeded_clone(base.clusterer, key), points, own_weight, rows)

    runs = list(in_parallel(run, range(base.n_runs), n_jobs))
    if isinstance(runs[0], np.ndarray):  # So a new row gets the labels of the nearest one.
        runs = [Prototypes.of(points, np.column_stack(runs))]
    return Clusterings(base.steps, runs)


def _k_means(
    points: Any, weight: Array | None, hashes: Array, k: int, rng: np.random.Generator
) -> Prototypes:
    # Equal rows are merged, in an order that unlike their hashes does not depend on units.
    _, firsts, index = np.unique(hashes, return_index=True, return_inverse=True)
    order, k = np.argsort(firsts), min(k, firsts.size)
    distinct, weight = points[firsts[order]], np.bincount(index, weight)[order]
    starts = _far_apart(distinct, weight, rng.random(k))
    model = KMeans(k, init=starts, max_iter=_STEPS).fit(distinct, None, weight)
    distances = euclidean_distances(distinct, model.cluster_centers_, squared=True)
    centres = model.cluster_centers_[_without_tiny(distances, np.bincount(index)[order])]
    return Prototypes.of(centres, np.arange(len(centres))[:, None])


def _without_tiny(distances: Array, counts: Array) -> Array:
    """Say which centres to keep, lest a few outliers always be found together and alone.

    They are given up one by one, so that tiny neighbours can add up to a cluster.
    """
    labels, is_kept = distances.argmin(axis=1), np.ones(distances.shape[1], bool)
    mean = counts.sum() / is_kept.size
    while True:
        sizes = np.where(is_kept, np.bincount(labels, counts, is_kept.size), np.inf)
        if sizes[least := sizes.argmin()] >= min(max(mean / 4, 5), mean / 2):
            return is_kept
        is_kept[least], moved = False, labels == least
        labels[moved] = np.where(is_kept, distances[moved], np.inf).argmin(axis=1)


def _far_apart(points: Any, weight: Array, draws: Array) -> Array:
    """k-means++ (Arthur and Vassilvitskii, 2007). scikit-learn's would be half of the whole fit."""
    squares, starts = (points * points).sum(axis=1), np.empty((draws.size, points.shape[1]))
    nearest = np.full(weight.size, np.inf)
    for k, draw in enumerate(draws):
        ends = np.cumsum(weight * nearest if k else weight)
        row = np.searchsorted(ends, draw * ends[-1])
        starts[k] = points[[row]].toarray() if sparse.issparse(points) else points[row]
        nearest = np.minimum(nearest, abs(squares - 2 * (points @ starts[k]) + squares[row]))
    return starts


def _run_own(clusterer: Any, points: Any, weight: Array | None, rows: Array) -> Any:
    """Return the fitted clusterer if it can predict, and otherwise the labels of all `points`."""
    with within_budget(clusterer):
        found = clusterer.fit_predict(points[rows], **row_keywords(clusterer, weight, None))
    if hasattr(clusterer, "predict"):
        return clusterer
    return Prototypes.of(points[rows], np.asarray(found)).predict(points)
