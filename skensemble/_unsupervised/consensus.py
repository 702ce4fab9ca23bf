"""Consensus clustering by evidence accumulation (Fred and Jain, 2005)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from skensemble._data.categories import MAX_FLAGGED
from skensemble._data.dataset import Dataset
from skensemble._data.prepare import FitArgs, InputConfig
from skensemble._estimator.base import BaseEnsemble, narrowed_to, thread_pool, without_target
from skensemble._estimator.fitting import FitContext, config_from, fitting
from skensemble._estimator.inputs import read_rows, read_unlabelled
from skensemble._estimator.rules import ESTIMATOR
from skensemble._model.consensus import Clusterings, Consensus, memberships
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread
from skensemble._runtime.seeds import derive
from skensemble._unsupervised.base_clusterings import Base, bases_of, run_all
from skensemble._unsupervised.coassociation import (
    best_number,
    co_association,
    cut,
    evidence_of,
    gap_after,
    leaks_of,
)
from skensemble._unsupervised.reference import without_clusters
from skensemble._unsupervised.space import dithered, space_of

_N_REFERENCES, _COARSE = 4, 0.4


@dataclass(frozen=True)
class _Runs:
    """All base clusterings of some rows."""

    members: list[Clusterings]
    starts: Array
    flags: sparse.csr_array

    @classmethod
    def of(cls, bases: list[Base], weight: Array | None, seed: int, n_jobs: int | None) -> Self:
        members = [run_all(base, weight, derive(seed, k), n_jobs) for k, base in enumerate(bases)]
        labels = np.hstack([own.labels(b.points) for own, b in zip(members, bases)])
        starts = np.append(0, np.cumsum(labels.max(axis=0).clip(0) + 1))
        return cls(members, starts, memberships(labels, starts))

    def together(self) -> Array:
        return co_association(self.flags, self.starts.size - 1)


def _fit_consensus(model: "ConsensusClustering", sample: Dataset, fit: FitContext) -> Consensus:
    least_k, weight = 1 if model.n_clusters == "auto" else model.n_clusters, sample.weight_or_ones()
    if least_k > len(sample):
        raise ValueError(
            f"n_clusters={least_k}, but there are only n_samples={len(sample)} different rows to "
            "cluster, within max_samples."
        )
    if model.estimators is None:
        space, points = space_of(sample, fit.seed)
        bases = [Base(None, points, None, model.n_estimators, least_k)]
    else:
        space, bases = None, bases_of(model.estimators, sample, model.n_estimators, fit.seed)
    runs, model.evidence_ = _weigh_numbers(bases, sample, model.n_jobs, fit)
    k = best_number(model.evidence_) if model.n_clusters == "auto" else least_k

    if model.estimators is not None:
        runs = _Runs.of(bases, sample.weight, derive(fit.seed, 0), model.n_jobs)
    elif k > 1:  # Fine runs follow shapes; coarse ones suit overlaps, and rows of few values.
        coarser = [replace(bases[0], least_k=k, fineness=_COARSE)]
        both = runs, _Runs.of(coarser, sample.weight, derive(fit.seed, -1), model.n_jobs)
        gaps = fit.pool.each(lambda own: gap_after(k, leaks_of(own.together(), weight)), both)
        runs = both[np.argmax(gaps)]
    labels = cut(runs.together(), weight, bases[0].points, k, fit.seed)
    consensus = Consensus(space, runs.members, runs.starts, _shares(runs.flags, labels, weight))
    return _largest_first(consensus, consensus.assign(sample, fit.pool)[0], weight)


def _weigh_numbers(
    bases: list[Base], sample: Dataset, n_jobs: int | None, fit: FitContext
) -> tuple[_Runs, Array]:
    """Return runs of k-means, and their evidence against the same on rows without clusters.

    Other clusterers cannot be judged so: some fall apart on a Gaussian, and some cut it alike in
    every run. So k-means stands in for them, on what they see.
    """

    def k_means(number: int) -> _Runs:
        key = derive(fit.seed, number)
        tables = [without_clusters(b.points, key) if number else b.points for b in bases]
        own = [
            replace(b, points=dithered(table, derive(key, -1)), clusterer=None)
            for b, table in zip(bases, tables)
        ]
        return _Runs.of(own, sample.weight, key, n_jobs)

    runs, weight = [*map(k_means, range(1 + _N_REFERENCES))], sample.weight_or_ones()
    leaks = fit.pool.each(lambda own: leaks_of(own.together(), weight), runs)
    most = min(np.diff(runs[0].starts).max(), len(sample) // 3)
    return runs[0], evidence_of(leaks[0], np.array(leaks[1:]), most)


def _shares(flags: sparse.csr_array, labels: Array, weight: Array) -> Array:
    """Return base clusters × clusters."""
    shares = flags.T @ ((labels[:, None] == np.arange(labels.max() + 1)) * weight[:, None])
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _largest_first(consensus: Consensus, labels: Array, weight: Array) -> Consensus:
    """A cluster that wins no row is left out."""
    won, firsts, index = np.unique(labels, return_index=True, return_inverse=True)
    order = won[np.lexsort((firsts, -np.bincount(index, weight)))]
    return replace(consensus, shares=consensus.shares[:, order])


class ConsensusClustering(ClusterMixin, BaseEnsemble):
    """Clusters of any shape, from how often many clusterings put rows together.

    It also tells how many clusters there are, which may be one.

    Parameters
    ----------
    n_clusters : int in [1, 1000] or "auto", default="auto"
        The number of clusters. "auto" takes the largest whose `evidence_` is 0.5 or more, or
        at least half of the highest.
    estimators : list of clusterers or None, default=None
        The clusterers to run by turns, or pipelines that end in them; they get X as it is. None
        is k-means with many clusters, a random number, on the output of `TableEncoder`.
    n_estimators : int in [1, 10000000], default=50
        The number of runs, of which each clusterer gets at least one.
    max_samples : int in [2, 10000], default=2000
        The most rows from which the clusters are found. All rows are then labelled as in
        `predict`. Memory grows with the square of this, and time with the cube.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates. Unused with
        `estimators`.
    random_state : int in [0, 4294967295] or RandomState or None, default=None
        The seed of all random draws. It gives the same model whatever `n_jobs` is.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, numbered from the largest down.
    n_clusters_ : int
        The number of clusters.
    stability_ : ndarray of shape (n_samples,)
        For each row, the share of the rows that the runs put with it which are in its cluster.
        It is 1 deep inside a cluster, about 0.5 between two, and lower if runs call it noise.
    evidence_ : ndarray
        The evidence for one cluster, which is 0, then for two, and so on. A positive value is
        more than rows without clusters would give. It always comes from runs of k-means, on what
        any `estimators` see.
    feature_types_ : ndarray of str
        How each column is read, as by `TableEncoder`. Not set with `estimators`.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skensemble import ConsensusClustering
    >>> X, _ = make_moons(500, noise=0.05, random_state=0)
    >>> ConsensusClustering(random_state=0).fit(X).n_clusters_
    2
    """

    labels_: Array
    n_clusters_: int
    stability_: Array
    evidence_: Array

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = "auto",
        *,
        estimators: Sequence[Any] | None = None,
        n_estimators: int = 50,
        max_samples: int = 2000,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.estimators = estimators
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows. Text, categories, dates and missing values need no preparation.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        self
        """
        with fitting(self, args := FitArgs(X, None, sample_weight)) as fit, one_blas_thread():
            reading = {"estimator": self.estimators, "max_categories": MAX_FLAGGED}
            train = read_unlabelled(self, args, config_from(InputConfig, self, **reading), fit)
            self._model = _fit_consensus(self, train.at_most(self.max_samples), fit)
            self.labels_, self.stability_ = self._model.assign(read_rows(self, X), fit.pool)
            self.n_clusters_ = self._model.shares.shape[1]
        if self.n_clusters not in ("auto", self.n_clusters_):
            warnings.warn(
                f"n_clusters={self.n_clusters}, but the runs tell only {self.n_clusters_} apart.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> Array:
        """Give each row the cluster of most of the rows that the runs put with it."""
        rows = read_rows(self, X)
        with thread_pool(self) as pool:
            return self._model.assign(rows, pool)[0]

    def __sklearn_tags__(self) -> Any:
        given = self.estimators if isinstance(self.estimators, list | tuple) else ()
        return narrowed_to(
            filter(ESTIMATOR.allows, given), without_target(super().__sklearn_tags__())
        )
