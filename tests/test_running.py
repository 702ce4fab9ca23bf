"""Threads, processes and interruptions."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from skensemble import (
    BaggingOOB,
    BaggingOOBRegressor,
    KFoldStacker,
    NaturalBoostRegressor,
    NewtonBoost,
    RandomForestOOB,
)
from tests.common import (
    BAGGERS,
    BOOSTERS,
    STACKS,
    SUPERVISED,
    UNSUPERVISED,
    each,
    numbers,
    output,
    quick,
    raw_frame,
)


@each(SUPERVISED + UNSUPERVISED)
@pytest.mark.usefixtures("eight_cores")
def test_threads_and_row_order_do_not_change_a_bit(cls):
    X, y = raw_frame(cls, 20_000)  # Enough rows for every kernel to use its threads.
    order = np.random.default_rng(0).permutation(len(y))
    params = {"n_estimators": 8} if "n_estimators" in cls().get_params(deep=False) else {}
    one = quick(cls, n_jobs=1, **params).fit(X, y)
    many = quick(cls, n_jobs=8, **params).fit(X.iloc[order], y[order])
    assert_array_equal(output(one, X), output(many, X))


def fit_and_predict(cls):
    X, y = numbers(cls, 3000)
    few = {"n_estimators": 20} if hasattr(cls(), "n_estimators") else {}
    return output(quick(cls, n_jobs=2, **few).fit(X, y), X)


@each(SUPERVISED + UNSUPERVISED)
def test_several_python_threads_at_once(cls):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(fit_and_predict, [cls] * 3)
    for other in others:
        assert_array_equal(other, first)


def test_joblib_workers():
    classes = [NewtonBoost, RandomForestOOB]
    found = joblib.Parallel(2)(joblib.delayed(fit_and_predict)(cls) for cls in classes)
    assert_array_equal(found, [fit_and_predict(cls) for cls in classes])


@pytest.mark.parametrize(
    "model", [BaggingOOB(GaussianNB(), n_estimators=4), quick(KFoldStacker)], ids=["bag", "stack"]
)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_members_under_joblibs_multiprocessing_backend(model):
    (X, y), model = numbers(KFoldStacker, 3000), clone(model).set_params(n_jobs=2, random_state=0)
    expected = output(clone(model).fit(X, y), X)
    with joblib.parallel_config(backend="multiprocessing"):
        assert_array_equal(output(model.fit(X, y), X), expected)


@pytest.mark.parametrize("n_rows", [1000, 4000])
def test_learners_see_scikit_learns_settings_in_any_thread(n_rows):
    X, y = numbers(NaturalBoostRegressor, n_rows)
    by_name = make_column_transformer(("passthrough", ["x0", "x1"]))
    learner = make_pipeline(StandardScaler(), by_name, Ridge())
    with config_context(transform_output="pandas"):
        model = NaturalBoostRegressor(estimator=learner, n_estimators=2, n_jobs=2).fit(X, y)
        assert model.score(X, y) > 0


def pool_sizes():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}


class Calling(DummyRegressor):
    """Calls a function as it is fitted."""

    def __init__(self, function=None):
        super().__init__()
        self.function = function

    def fit(self, X, y):
        self.function()
        return super().fit(X, y)


def bag(function, n_estimators=1):
    model = BaggingOOBRegressor(Calling(function), n_estimators=n_estimators, n_jobs=-1)
    return model.fit(*numbers(BaggingOOBRegressor))


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_fits_leave_blas_as_it_was(first_to_end):
    began, may_end = ([threading.Event() for _ in range(2)] for _ in range(2))
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        OpenBLASController.clear_controlling_thread()  # Or it would ignore all other threads.
        before, fits = pool_sizes(), []
        for k in range(2):
            fits.append(pool.submit(bag, lambda k=k: (began[k].set(), may_end[k].wait(60))))
            assert began[k].wait(300)
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {1}
        for k in (first_to_end, 1 - first_to_end):
            may_end[k].set()
            fits[k].result()
        assert pool_sizes() == before


@pytest.mark.usefixtures("eight_cores")
def test_a_users_limit_on_blas_and_openmp_is_never_raised():
    seen = []
    with threadpool_limits(1):
        bag(lambda: seen.extend(pool_sizes().values()), n_estimators=2)
    assert set(seen) == {1}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    classes = [NewtonBoost, RandomForestOOB]
    expected = [fit_and_predict(cls) for cls in classes]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(fit_and_predict, classes).get(120), expected)


@pytest.fixture
def hears_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("hears_ctrl_c")
@each([cls for cls in BOOSTERS + BAGGERS + STACKS if cls.__name__ != "AdaBoostStumpsRegressor"])
def test_ctrl_c_ends_the_fit_and_all_its_threads(cls):
    X, y = numbers(cls, 20_000)
    quick(cls).fit(X[:200], y[:200])  # Compile.
    model = cls(n_jobs=2)
    endless = {"n_estimators": 10**7, "early_stopping": False}
    params = {
        k: endless[k.split("__")[-1]] for k in model.get_params() if k.split("__")[-1] in endless
    }
    model.set_params(**params)
    before = set(threading.enumerate())
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
    assert set(threading.enumerate()) <= before
    assert not [name for name in vars(model) if name.endswith("_")]


def run_script(script):
    """In a process of its own, a deadlock fails the test instead of hanging it."""
    start = (
        "import threading, numpy as np, skensemble as ske\n"
        "X = np.random.default_rng(0).random((30_000, 5)); y = X[:, 0] > 0.5\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", start + script], capture_output=True, text=True, timeout=400
    )
    assert done.stdout.split() == ["done"], done.stderr


def test_a_fit_in_a_thread_that_outlives_the_script():
    run_script("""
def work():
    threading.main_thread().join()
    booster = ske.NewtonBoost(preset="plain", n_estimators=2, n_jobs=2)
    members = [("booster", booster), ("forest", ske.RandomForestOOB(2, n_jobs=2))]
    for model in (*dict(members).values(), ske.KFoldStacker(members, cv=2, n_jobs=2)):
        model.fit(X, y).predict(X)
    ske.disk.fit(booster, [(X, y)], memory_budget="1MB")
    print("done")

threading.Thread(target=work).start()
""")


def test_nested_ensembles_of_svms_do_not_wait_for_each_other():
    run_script("""
from sklearn.svm import SVC

class Own(ske.BaggingOOB):
    pass

for cls in (ske.BaggingOOB, Own):
    inner = cls(SVC(), n_estimators=4, n_jobs=2)
    ske.AdaBoostStumps(inner, n_estimators=2).fit(X[:200], y[:200])
    ske.KFoldStacker([("inner", inner)], cv=2, n_jobs=1).fit(X[:200], y[:200])
print("done")
""")
