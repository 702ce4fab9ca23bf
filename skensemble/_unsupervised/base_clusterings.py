"""Many runs of a few clusterers, each on its own draw of the same rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skensemble._data.bins import content_hashes
from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix
from skensemble._data.scaling import Scaling
from skensemble._estimator.members import advising, row_keywords, seeded_clone
from skensemble._estimator.parallel import in_parallel, within_budget
from skensemble._model.consensus import Clusterings, Prototypes, as_points
from skensemble._model.encoding import Encoding
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import lowered
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool

_DRAWN = 0.8  # The share of the rows that a run is fitted on.
_STEPS = 5  # Of k-means. Runs that have not converged differ more.
_MAX_DENSE_COLUMNS = 1000


@dataclass(frozen=True)
class Base:
    """One clusterer's part in the ensemble."""

    steps: Any  # The fitted steps before it, if it ends a pipeline.
    points: Any  # The rows as it gets them.
    clusterer: Any  # None for k-means with a random k.
    n_runs: int
    least_k: int = 1
    fineness: float = 1.0  # k is drawn from one to two times this many roots of the rows.


def encoded(sample: Dataset) -> tuple[Encoding, Any]:
    """Return what `TableEncoder` would learn from these rows, and make of them."""
    assert sample.encoder
    matrix = sample.by_column().matrix
    if matrix.is_sparse and matrix.n_columns <= _MAX_DENSE_COLUMNS:
        matrix = Matrix.of(matrix.unwrap().toarray())
    encoding = Encoding(sample.encoder, Scaling.learn(matrix, sample.encoder))
    points = encoding.apply(matrix)
    if not points.shape[1]:
        raise ValueError("X has nothing to cluster by: its columns hold identifiers or free text.")
    return encoding, as_points(points)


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
    """Tiny clusters are given up, or a few outliers would always be found together and alone."""
    # Equal rows are merged, in an order that unlike their hashes does not depend on units.
    _, firsts, index = np.unique(hashes, return_index=True, return_inverse=True)
    order, k = np.argsort(firsts), min(k, firsts.size)
    distinct, weight = points[firsts[order]], np.bincount(index, weight)[order]
    starts = _far_apart(distinct, weight, rng.random(k))
    model = KMeans(k, init=starts, max_iter=_STEPS).fit(distinct, None, weight)
    sizes = np.bincount(model.labels_, np.bincount(index)[order], k)
    centres = model.cluster_centers_[sizes >= min(max(sizes.mean() / 4, 3), sizes.mean() / 2)]
    return Prototypes.of(centres, np.arange(len(centres))[:, None])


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
