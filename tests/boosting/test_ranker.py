import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skensemble import NewtonBoostRanker
from skensemble._boosting.ndcg import Queries
from skensemble._data.dataset import Dataset
from skensemble._runtime.threads import ThreadPool


def queries(seed=0, n_rows=900):
    rng = np.random.default_rng(seed)
    X, qid = rng.normal(size=(n_rows, 4)), rng.integers(n_rows // 15, size=n_rows)
    y = np.digitize(X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=n_rows), [0, 1, 2])
    return X, y, np.char.add("q", qid.astype(str))


@pytest.mark.parametrize("top", [3, None])
def test_the_score_is_scikit_learns_ndcg_ties_included(top):
    X, y, qid = queries()
    model = NewtonBoostRanker(n_estimators=1, max_depth=2, ndcg_at=top).fit(X, y, qid=qid)
    rows, scores = [qid == name for name in set(qid)], model.predict(X)
    expected = [ndcg_score([2 ** y[r] - 1], [scores[r]], k=top) if y[r].any() else 1 for r in rows]
    assert model.score(X, y, qid=qid) == pytest.approx(np.mean(expected))


def test_lambdas_follow_the_formula():
    rng = np.random.default_rng(0)
    y, scores = rng.integers(4, size=9).astype(float), rng.normal(size=9)
    gradient, hessian, expected = np.zeros(9), np.zeros(9), np.zeros((2, 9))
    dataset = Dataset(None, None, np.arange(9), y, groups=np.zeros(9, int))
    Queries(dataset, None).lambdas(scores, gradient, hessian, ThreadPool(1))
    total = 0
    for i, j in itertools.permutations(range(9), 2):
        if y[i] > y[j]:
            swapped = scores.copy()
            swapped[[i, j]] = scores[[j, i]]
            change = abs(ndcg_score([2**y - 1], [swapped]) - ndcg_score([2**y - 1], [scores]))
            rho = 1 / (1 + np.exp(scores[i] - scores[j]))
            expected[:, [i, j]] += change * rho * np.array([[-1, 1], [1 - rho, 1 - rho]])
            total += 2 * change * rho
    assert_allclose([gradient, hessian], expected * np.log2(1 + total) / total)


def test_it_learns_from_rows_in_any_order():
    (X, y, qid), (X_new, y_new, qid_new) = queries(), queries(1)
    order = np.argsort(qid, kind="stable")[::-1]
    model = NewtonBoostRanker(random_state=0, subsample=0.8).fit(X, y, qid=qid)
    other = NewtonBoostRanker(random_state=0, subsample=0.8).fit(X[order], y[order], qid=qid[order])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_new), other.predict(X_new))
    assert model.score(X_new, y_new, qid=qid_new) > 0.95


def test_early_stopping_scores_by_ndcg():
    (X, y, qid), (X_val, y_val, qid_val) = queries(), queries(1)
    model = NewtonBoostRanker(n_estimators=2000, random_state=0)
    model.fit(X, y, qid=qid, X_val=X_val, y_val=y_val, qid_val=qid_val)
    assert model.validation_score_.max() == pytest.approx(model.score(X_val, y_val, qid=qid_val))
    assert model.set_params(early_stopping=True).fit(X, y, qid=qid).n_estimators_ < 1000


def test_weights_choose_between_queries_that_disagree():
    X, y, qid = np.tile([[0.0], [1.0]], (20, 1)), [0, 1] * 10 + [1, 0] * 10, np.arange(40) // 2
    for weights, sign in (([3, 1], 1), ([1, 3], -1)):
        model = NewtonBoostRanker(random_state=0).fit(X, y, np.repeat(weights, 20), qid=qid)
        assert np.sign(np.diff(model.predict(X[:2]))) == sign


def test_grid_search_routes_the_queries():
    X, y, qid = queries()
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), NewtonBoostRanker(max_depth=2, random_state=0))
        grid = {"newtonboostranker__n_estimators": [1, 50]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), error_score="raise")
        search.fit(X, y, qid=qid, groups=qid)
    assert search.best_params_ == {"newtonboostranker__n_estimators": 50}
    assert search.best_score_ > 0.9


def test_bad_queries_and_relevance_are_named():
    X, y, qid = queries()
    for target, ids, message in [
        (y, None, "qid is needed"),
        (y, qid[1:], "qid has 899"),
        (y - 1, qid, "Relevance must be from 0 to 31"),
        (y * 99, qid, "Relevance must be from 0 to 31"),
    ]:
        with pytest.raises(ValueError, match=message):
            NewtonBoostRanker().fit(X, target, qid=ids)


@pytest.mark.parametrize("n_queries", [2, 4, 20])
@pytest.mark.parametrize("n_without_relevant_rows", [0, 500])
def test_a_few_queries_are_enough_to_learn_from(n_queries, n_without_relevant_rows):
    qid = np.arange(n_queries + n_without_relevant_rows).repeat(2)
    X = np.arange(qid.size)[:, None] % 2
    model = NewtonBoostRanker(random_state=0).fit(X, 2 * X[:, 0] * (qid < n_queries), qid=qid)
    worse, better = model.predict(X[:2])
    assert worse < better
