"""Measure AnomalyForest and ConsensusClustering beside scikit-learn.

    python examples/benchmarks/unsupervised.py FOLDER

Both sides get two threads, and take the same number of turns.
"""

import numpy as np
from common import (
    Peak,
    in_fresh_process,
    parser_with_data,
    print_row,
    read_index,
    read_table,
    timed,
)
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.preprocessing import scale
from synthetic import dense

from skensemble import AnomalyForest, ConsensusClustering

FORESTS = {
    "default": lambda seed: AnomalyForest(random_state=seed, n_jobs=2),
    "plain": lambda seed: AnomalyForest(preset="plain", random_state=seed, n_jobs=2),
    "scikit-learn": lambda seed: IsolationForest(random_state=seed, n_jobs=2),
}


def fit_and_score(model, X):
    return model.fit(X).score_samples(X)


def anomalies(folder):
    names, found = read_index(folder).index, []
    print_row("AUC over ten seeds", *FORESTS)
    for name in names:
        X, y = read_table(folder, name)
        areas = [
            [roc_auc_score(y, -fit_and_score(make(seed), X)) for make in FORESTS.values()]
            for seed in range(10)
        ]
        found.append(np.mean(areas, axis=0))
        print_row(name, *found[-1])
    print_row("mean", *np.mean(found, axis=0))
    print_row("\nseconds to fit, score", *FORESTS)
    for n_rows in (1000, 300_000):
        X = dense(n_rows)[0]
        turns = [[timed(fit_and_score, make(0), X) for make in FORESTS.values()] for _ in range(5)]
        print_row(f"{n_rows:,} × 28", *np.min(turns, axis=0))


def shapes(seed):
    centres, sizes = [[0, 0], [8, 0], [4, 7]], [1000, 200, 50]
    rng = np.random.default_rng(seed)
    return {
        "moons": datasets.make_moons(1000, noise=0.06, random_state=seed),
        "rings": datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=seed),
        "unequal blobs": datasets.make_blobs(
            sizes, centers=centres, cluster_std=[1.5, 0.7, 0.4], random_state=seed
        ),
        "one Gaussian": (rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 3)), np.zeros(1000)),
    }


def clusters():
    print_row("\nARI over ten seeds", "mean", "least")
    for name in shapes(0):
        scores = [
            adjusted_rand_score(y, ConsensusClustering(random_state=seed).fit_predict(X))
            for seed in range(10)
            for X, y in [shapes(seed)[name]]
        ]
        print_row(name, np.mean(scores), min(scores))
    print_row("\nARI, number given", "consensus", "k-means", "on scaled")
    for name in ("iris", "wine", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        k, scores = len(set(y)), []
        for seed in range(5):
            peer = KMeans(k, n_init=10, random_state=seed)
            ours = ConsensusClustering(k, random_state=seed).fit_predict(X)
            found = ours, peer.fit_predict(X), peer.fit_predict(scale(X))
            scores.append([adjusted_rand_score(y, labels) for labels in found])
        print_row(name, *np.mean(scores, axis=0))
    print_row("\nblobs of 10 columns", "seconds", "MB")
    for n_rows in (1000, 10_000, 100_000, 1_000_000):
        print_row(f"{n_rows:,}", *in_fresh_process(cost_of_consensus, n_rows))


def cost_of_consensus(n_rows):
    X, model = datasets.make_blobs(n_rows, 10, random_state=0)[0], ConsensusClustering(n_jobs=2)
    model.fit(X[:100])
    peak = Peak()
    return timed(model.fit, X), peak.megabytes()


if __name__ == "__main__":
    anomalies(parser_with_data(__doc__.splitlines()[0]).parse_args().data / "anomaly")
    clusters()
