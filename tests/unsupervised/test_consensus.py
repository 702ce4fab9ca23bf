"""ConsensusClustering on shapes that are known, and against plain versions of its formulas."""

import pickle
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from skensemble import ConsensusClustering, TableEncoder, io
from skensemble._unsupervised.base_clusterings import _far_apart
from skensemble._unsupervised.coassociation import leaks_of
from skensemble._unsupervised.reference import without_clusters
from skensemble.inspection import ConsensusDisplay

CENTRES = [[0, 0], [9, 0], [4, 8]]
SHAPES = {
    "moons": lambda seed: datasets.make_moons(600, noise=0.06, random_state=seed),
    "rings": lambda seed: datasets.make_circles(600, noise=0.05, factor=0.5, random_state=seed),
    "unequal": lambda seed: datasets.make_blobs(
        [500, 100, 25], centers=CENTRES, cluster_std=[1.5, 0.7, 0.4], random_state=seed
    ),
    "tiny": lambda seed: datasets.make_blobs([500, 100, 10], centers=CENTRES, random_state=seed),
    "many": lambda seed: datasets.make_blobs(600, 8, centers=15, random_state=seed),
}
WITHOUT_CLUSTERS = {
    "round": lambda rng: rng.normal(size=(500, 2)),
    "line": lambda rng: rng.normal(size=(300, 1)),
    "long": lambda rng: rng.normal(size=(400, 5)) @ rng.normal(size=(5, 5)),
    "wide": lambda rng: rng.normal(size=(100, 200)),
    "even": lambda rng: rng.random((400, 3)),
    "heavy tails": lambda rng: rng.standard_t(3, (400, 4)),
    "constant": lambda rng: np.ones((50, 2)),
    "only categories": lambda rng: pd.DataFrame(rng.choice([*"xyz"], (400, 3))),
    "gaps": lambda rng: np.where(rng.random((400, 1)) < 0.3, np.nan, rng.normal(size=(400, 1))),
    "counts": lambda rng: rng.poisson([0.3, 1, 4], (400, 3)),
    "with categories": lambda rng: pd.DataFrame(
        rng.normal(size=(400, 2)), columns=["a", "b"]
    ).assign(
        city=rng.choice([*"xyz"], 400), flag=rng.random(400) < 0.4, stars=rng.integers(5, size=400)
    ),
}


def blobs(n_rows=300, seed=0):
    return datasets.make_blobs(n_rows, centers=CENTRES, random_state=seed)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_shapes_and_their_number_are_found(shape, seed):
    X, y = SHAPES[shape](seed)
    model = ConsensusClustering(random_state=seed).fit(X)
    assert adjusted_rand_score(y, model.labels_) > 0.95
    assert model.n_clusters_ == y.max() + 1
    assert model.evidence_[0] == 0 < model.evidence_[model.n_clusters_ - 1]
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("kind", WITHOUT_CLUSTERS)
@pytest.mark.parametrize("seed", range(3))
def test_rows_without_clusters_are_one(kind, seed):
    X = WITHOUT_CLUSTERS[kind](np.random.default_rng(seed))
    model = ConsensusClustering(random_state=seed).fit(X)
    assert (model.n_clusters_, model.labels_.max(), model.stability_.min()) == (1, 0, 1)


def test_given_their_number_classes_are_found_as_well_as_by_k_means():
    scores = []
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_digits):
        X, y = load(return_X_y=True)
        peer = KMeans(y.max() + 1, n_init=10, random_state=0)
        ours = ConsensusClustering(y.max() + 1, max_samples=1000, random_state=0).fit_predict(X)
        found = ours, peer.fit_predict(X), peer.fit_predict(scale(X))
        scores.append([adjusted_rand_score(y, labels) for labels in found])
    assert np.mean(scores, axis=0).argmax() == 0


def test_asked_for_too_few_it_merges_the_nearest():
    X, y = datasets.make_blobs(400, centers=[[0, 0], [14, 0], [60, 60], [60, 74]], random_state=0)
    assert adjusted_rand_score(y // 2, ConsensusClustering(2, random_state=0).fit_predict(X)) == 1


def test_a_few_outliers_are_no_cluster():
    X = np.random.default_rng(0).normal(size=(600, 2))
    X[:2] += 12
    assert ConsensusClustering(random_state=0).fit(X).n_clusters_ == 1


def test_rows_between_clusters_are_the_least_stable():
    X, _ = datasets.make_blobs(600, centers=[[-2.2], [2.2]], random_state=0)
    stability = ConsensusClustering(2, random_state=0).fit(X).stability_
    assert abs(X[stability.argmin(), 0]) < 0.6
    assert 0.5 <= stability.min() < 0.7
    assert stability[abs(X[:, 0]) > 2.2].min() > 0.99


def test_a_raw_table_and_new_rows():
    X, y = blobs(900)
    X = pd.DataFrame(X * [1e6, 1e-3], columns=["a", "b"]).assign(city=np.take([*"xyy"], y))
    X["id"] = [f"row {k}" for k in range(900)]
    model = ConsensusClustering(random_state=0).fit(X[:500])
    assert adjusted_rand_score(y, model.predict(X)) > 0.98


IDLE = {
    "boolean": lambda rng: rng.random(450) < 0.5,
    "rare boolean": lambda rng: rng.random(450) < 0.1,
    "category": lambda rng: rng.choice([*"vwxyz"], 450),
    "rating": lambda rng: rng.integers(3, size=450),
    "date": lambda rng: pd.to_datetime(rng.integers(10**8, size=450), unit="s"),
    "gaps": lambda rng: np.where(rng.random(450) < 0.3, np.nan, rng.normal(size=450)),
}


@pytest.mark.parametrize("kind", IDLE)
@pytest.mark.parametrize("seed", range(2))
def test_an_idle_column_neither_hides_nor_multiplies_clusters(kind, seed):
    X, y = blobs(450, seed)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(idle=IDLE[kind](np.random.default_rng(seed)))
    assert adjusted_rand_score(y, ConsensusClustering(random_state=seed).fit_predict(X)) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_are_clustered_as_if_they_were_rounded(seed):
    X, y = blobs(450, seed)
    model = ConsensusClustering(random_state=seed)
    assert adjusted_rand_score(y, model.fit_predict(X.round())) > 0.97
    assert model.fit((X - np.take(CENTRES, y, axis=0)).round()).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_row_with_a_gap_joins_a_cluster_by_its_other_columns(seed):
    X, y = datasets.make_blobs(450, centers=[[0, 0], [9, 18], [18, 9]], random_state=seed)
    X[:60, 0], X[60:120, 1] = np.nan, np.nan
    assert adjusted_rand_score(y, ConsensusClustering(random_state=seed).fit_predict(X)) > 0.97


@pytest.mark.parametrize(("n_columns", "noise"), [(2, 0), (10, 0.15)])
def test_categories_that_go_together_are_clusters(n_columns, noise):
    rng, y = np.random.default_rng(0), np.arange(450) % 3
    shape = 450, n_columns
    codes = np.where(rng.random(shape) < noise, rng.integers(3, size=shape), y[:, None])
    X = pd.DataFrame(np.take([*"xyz"], codes))
    assert adjusted_rand_score(y, ConsensusClustering(random_state=0).fit_predict(X)) > 0.97


def test_many_rows_need_no_matrix_of_their_pairs():
    X, y = blobs(100_000)
    tracemalloc.start()
    labels = ConsensusClustering(n_estimators=20, max_samples=500, random_state=0).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(y, labels) > 0.99
    assert peak < 100_000 * 1000


@pytest.mark.parametrize(
    "estimators",
    [
        [KMeans(3, n_init=3)],
        [KMeans(6), AgglomerativeClustering(5), GaussianMixture(4)],
        [make_pipeline(StandardScaler(), DBSCAN(eps=0.3)), make_pipeline(KMeans(8))],
    ],
)
def test_any_clusterers(estimators, tmp_path):
    X, y = blobs(500)
    model = ConsensusClustering(estimators=estimators, n_estimators=20, random_state=0)
    assert adjusted_rand_score(y, model.fit(X[:300]).predict(X)) > 0.97
    io.save(model, tmp_path / "model")
    assert_array_equal(io.load(tmp_path / "model").predict(X), model.predict(X))
    assert not hasattr(estimators[0], "n_features_in_")
    stretched = np.random.default_rng(0).normal(size=(300, 2)) * [4, 1]
    assert model.fit(stretched).n_clusters_ == 1


def test_clusterers_get_X_as_it_is():
    rng, topics = np.random.default_rng(0), np.arange(120) % 2
    words = np.arange(400).reshape(2, -1)
    texts = [" ".join(f"w{k}" for k in rng.choice(words[topic], 30)) for topic in topics]
    member = make_pipeline(TfidfVectorizer(), KMeans(4))
    model = ConsensusClustering(estimators=[member], n_estimators=20, random_state=0)
    assert adjusted_rand_score(topics, model.fit_predict(texts)) == 1


def test_a_raw_table_for_a_clusterer_that_cannot_read_it():
    X = pd.DataFrame(blobs()[0], columns=["a", "b"]).assign(city="Oslo")
    with pytest.raises(ValueError, match="TableEncoder"):
        ConsensusClustering(estimators=[KMeans(3)]).fit(X)
    member = make_pipeline(TableEncoder(), KMeans(5))
    model = ConsensusClustering(estimators=[member], n_estimators=20, random_state=0)
    assert model.fit(X).n_clusters_ == 3


def test_what_the_runs_call_noise_is_not_stable():
    X = np.vstack([blobs()[0], [[40, 40]]])
    model = ConsensusClustering(estimators=[DBSCAN(eps=1.5)], n_estimators=20, random_state=0)
    assert model.fit(X).n_clusters_ == 3
    assert model.stability_[-1] < 0.5 < 0.99 < np.median(model.stability_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 301}, "n_samples=300"),
        ({"estimators": [Ridge()]}, "must cluster rows"),
        ({"estimators": [SpectralClustering(affinity="precomputed")]}, "must cluster rows"),
        ({"estimators": KMeans()}, "list of clusterers"),
        ({"max_samples": 10**5}, "max_samples"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        ConsensusClustering(**settings).fit(blobs()[0])


def test_too_few_different_rows_get_a_warning():
    with pytest.warns(ConvergenceWarning, match="only 2"):
        ConsensusClustering(3, random_state=0).fit([[0], [1]] * 50)


def test_the_default_model_holds_no_other_librarys_estimator():
    assert b"sklearn" not in pickle.dumps(ConsensusClustering(n_estimators=3).fit(blobs()[0]))


@pytest.mark.parametrize("seed", range(3))
def test_leaks_are_those_of_the_plain_random_walk(seed):
    rng = np.random.default_rng(seed)
    labels, weight = rng.integers(4, size=(6, 30)), rng.random(30) + 0.1
    together = np.mean([own[:, None] == own for own in labels], axis=0)
    steps = (together - np.eye(30)) * weight
    expected = 1 - np.linalg.eigvals(steps / steps.sum(axis=1, keepdims=True)).real
    assert_allclose(leaks_of(together, weight), np.sort(expected), atol=1e-5)


def test_starts_are_drawn_by_weight_and_squared_distance():
    points, weight = np.array([[0.0], [1], [3], [7]]), np.array([1.0, 4, 2, 1])
    draws = (np.arange(1000) + 0.5) / 1000
    firsts = [_far_apart(points, weight, np.array([draw])).item() for draw in draws]
    seconds = [_far_apart(points, weight, np.array([0.0, draw]))[1, 0] for draw in draws]
    for starts, odds in ((firsts, weight), (seconds, weight * points[:, 0] ** 2)):
        assert_allclose((starts == points).mean(axis=1), odds / odds.sum(), atol=0.002)


def test_a_reference_keeps_the_covariance_and_the_categories():
    X, y = blobs(2000)
    drawn = without_clusters(table := np.column_stack([X, np.eye(3)[y]]), 0)
    assert_allclose(np.cov(drawn[:, :2].T), np.cov(X.T), atol=2)
    assert_array_equal(drawn[:, 2:].sum(axis=0), table[:, 2:].sum(axis=0))
    assert (drawn[:, 2:].sum(axis=1) == 1).all()
    assert abs(np.corrcoef(drawn.T)[0, 2:]).max() < 0.1


def test_the_plot_shows_the_share_of_runs_together_by_cluster():
    X = blobs(900)[0]
    model = make_pipeline(StandardScaler(), ConsensusClustering(n_estimators=10, random_state=0))
    display = ConsensusDisplay.from_estimator(model.fit(X), X)
    together, is_same = display.co_association, display.labels[:, None] == display.labels
    assert_array_equal(display.ax_.images[0].get_array(), together)
    assert_array_equal(display.labels, np.sort(model.predict(X[::3])))
    assert (together.diagonal() == 1).all()
    assert together[~is_same].sum() < 0.01 * together.sum()
    plt.close(display.figure_)
