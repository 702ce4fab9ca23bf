import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from threadpoolctl import threadpool_info, threadpool_limits

from skensemble import KFoldStackerRegressor, NewtonBoostRegressor
from skensemble._runtime.threads import ThreadPool
from skensemble._stacking import nystroem
from skensemble._stacking.nystroem import NystroemRidge, NystroemRidgeRegressor, fit_expansion


def slanted(n_rows, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.sin(X[:, :4].sum(axis=1) / 2) + 0.1 * rng.normal(size=n_rows)


def test_with_every_row_a_landmark_it_is_kernel_ridge(monkeypatch):
    monkeypatch.setattr(nystroem, "_PENALTIES", np.array([0.3]))
    monkeypatch.setattr(nystroem, "ROWS_PER_TASK", 15)
    X, y = slanted(40)
    weight = np.random.default_rng(0).uniform(0.5, 2, 40)
    bumps, left_out = fit_expansion(X, y[:, None], weight, X, ThreadPool(1))
    peer = KernelRidge(alpha=0.3, kernel="rbf", gamma=bumps.gamma)
    assert_allclose(bumps(X, ThreadPool(1))[:, 0], peer.fit(X, y, weight).predict(X), 0, 1e-4)
    expected = cross_val_predict(peer, X, y, cv=LeaveOneOut(), params={"sample_weight": weight})
    assert_allclose(left_out[:, 0], expected, 0, 1e-4)


def test_sentinels_infinities_and_gaps_spoil_only_their_own_rows():
    X, y = slanted(1000)
    X[:3, 0], X[3, 1], X[4:9, 2] = -1e300, np.inf, np.nan
    assert NystroemRidgeRegressor().fit(X, y).score(*slanted(500, seed=1)) > 0.93


def test_of_a_wide_sparse_table_it_keeps_the_columns_that_matter():
    rng = np.random.default_rng(0)
    X = sparse.random(1200, 700, 0.1, "csr", random_state=rng)
    y = X[:, [690]].toarray().ravel() > 0
    model = NystroemRidge().fit(X[:900], y[:900])
    assert model.score(X[900:], y[900:]) > 0.97
    assert_array_equal(
        model.predict_proba(X), NystroemRidge().fit(X[:900].toarray(), y[:900]).predict_proba(X)
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_the_threads_of_blas_change_nothing_and_are_left_as_they_were(threads):
    X, y = slanted(1500)
    expected = NystroemRidgeRegressor().fit(X, y).predict(X)
    with threadpool_limits(threads):
        before = threadpool_info()
        assert_array_equal(NystroemRidgeRegressor().fit(X, y).predict(X), expected)
        assert threadpool_info() == before


def test_the_default_stack_beats_its_booster_on_a_smooth_target():
    (X, y), (X_test, y_test) = slanted(400), slanted(2000, seed=1)
    stack = KFoldStackerRegressor(random_state=0).fit(X, y)
    along_columns = NewtonBoostRegressor(oblique_splits=False, random_state=0).fit(X, y)
    stack, booster, along_columns = (
        root_mean_squared_error(y_test, model.predict(X_test))
        for model in (stack, stack.named_estimators_["booster"], along_columns)
    )
    assert stack < min(booster, 0.9 * along_columns)
