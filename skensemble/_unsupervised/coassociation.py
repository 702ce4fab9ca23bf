"""From co-association (Fred and Jain, 2005) to clusters, by the spectrum of a random walk on it.

The walk steps from a row to another as often as the two were clustered together. Its k-th *leak*,
one less its k-th eigenvalue, is near 0 just if the rows fall into k groups that it seldom leaves.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import lowered

_LEAST_LEAK = 1e-4  # About that of one stray pair of rows.
_LEAST_EVIDENCE, _CHANCE = 0.45, 2.5  # What shapes other than a Gaussian's reach; standard errors.
_ALONG_A_LINE = 4.0  # Leaks grow as 1, 4, 9, so such a step is just a long cluster cut in two.
_STRONG, _TIE = 0.5, 1e-6


def co_association(flags: sparse.csr_array, n_runs: int) -> Array:
    """Take rows × base clusters. Return the share of the runs that put two rows together."""
    return (flags @ flags.T).toarray() / n_runs


def leaks_of(together: Array, weight: Array) -> Array:
    """Return them in ascending order."""
    return (1 - np.linalg.eigvalsh(_walk(together, weight).astype(np.float32))[::-1]).clip(0)


def evidence_of(leaks: Array, references: Array, most: int) -> Array:
    """Weigh each number of clusters up to the `most` against one, whose evidence is 0.

    For k clusters, the k-th leak must be small against the next, more so than in the `references`,
    which have no clusters; and it must be small against theirs.
    """
    own, others = (
        np.log(values[..., 1 : most + 1] + _LEAST_LEAK) for values in (leaks, references)
    )
    gaps = np.diff(others)
    found = np.minimum(np.diff(own) - gaps.mean(axis=0), (others.mean(axis=0) - own)[:-1])
    variances = gaps.var(axis=0, ddof=1)
    # A few references tell one variance badly, so each is at least the mean of those so far.
    errors = np.sqrt(np.maximum(variances, np.cumsum(variances) / np.arange(1, variances.size + 1)))
    evidence = found - _LEAST_EVIDENCE - _CHANCE * errors
    beyond_a_line = np.diff(own) - np.log(_ALONG_A_LINE)
    return np.append(0, np.where(beyond_a_line < 0, np.minimum(evidence, beyond_a_line), evidence))


def gap_after(k: int, leaks: Array) -> float:
    """Say how clearly the rows fall into k groups, and no more."""
    return float(np.ptp(np.log(leaks[k - 1 : k + 1] + _LEAST_LEAK)))


def best_number(evidence: Array) -> int:
    """Clusters can nest, so take the finest level whose evidence is strong, or near the highest."""
    return int(np.flatnonzero(evidence >= min(_STRONG, evidence.max() / 2))[-1]) + 1


def cut(together: Array, weight: Array, points: Any, k: int, seed: int) -> Array:
    """Label the rows by the walk's first k eigenvectors (Ng, Jordan and Weiss, 2002).

    Groups that no run has joined are faintly joined by distance, so that near ones merge first.
    """
    if k == 1:
        return np.zeros(weight.size, np.intp)
    squares = euclidean_distances(
        points if sparse.issparse(points) else points - points[0], squared=True
    )
    walk = _walk(together + _TIE / (1 + squares / (0.1 * squares.mean() or 1.0)), weight)
    vectors = linalg.eigh(walk, subset_by_index=[weight.size - k, weight.size - 1])[1]
    with lowered("openmp", 1):
        return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(vectors), None, weight)


def _walk(together: Array, weight: Array) -> Array:
    """Return the symmetric matrix that has the eigenvalues of the walk. It never stays put."""
    edges = together * np.outer(shares := weight / weight.max(), shares)
    np.fill_diagonal(edges, 0)
    factors = 1 / np.sqrt(np.maximum(edges.sum(axis=1), np.finfo(float).tiny))
    edges *= factors
    edges *= factors[:, None]
    return edges
