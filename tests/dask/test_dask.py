"""The Dask route, on a real cluster of two processes."""

import functools
import itertools
import os
import pickle
import signal
import sys
import time
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import skensemble as ske
from skensemble import NewtonBoost, NewtonBoostRegressor
from skensemble._distributed.pages import make_pass
from skensemble._runtime.threads import count_threads
from skensemble.dask._cluster import DaskCluster
from tests.common import each, numbers, output, raw_frame
from tests.distributed.common import assert_same_model, loss, plain


def local_cluster(**options):
    options |= {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Not its fixed port.
    return LocalCluster(**options)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_workers=2, processes=True) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def expendable():
    """A client of workers that a test may kill, so that no later test waits for their restart."""
    with local_cluster(n_workers=2, processes=True) as cluster, Client(cluster) as client:
        yield client


def placed(client, table, bounds):
    """Return a Dask frame whose partitions lie on the two workers in turn."""
    workers = sorted(client.nthreads())
    parts = [
        client.scatter(table[a:b], workers=[workers[k % 2]], hash=False)
        for k, (a, b) in enumerate(itertools.pairwise(bounds))
    ]
    return dd.from_delayed([*map(dask.delayed, parts)], table[:0], verify_meta=False)


def test_an_offset_and_groups(client):
    X, y = numbers(NewtonBoostRegressor, 900)
    X, base = pd.DataFrame(X, columns=list("abcd")), np.arange(900.0)
    table = placed(client, X.assign(y=y + base, base=base, shop=base // 5), [0, 400, 900])
    others = {"offset": table["base"], "groups": table["shop"]}
    model = ske.dask.fit(plain(NewtonBoostRegressor), table[list(X)], table["y"], **others)
    assert model.predict(X) == pytest.approx(plain(NewtonBoostRegressor).fit(X, y).predict(X))


def test_uneven_and_empty_partitions_give_the_model_in_memory(client, tmp_path):
    X, y = raw_frame(NewtonBoost, 900)
    y = np.array(["no", "yes"], object)[y]
    X.loc[:9, "city"], y[:10] = "Rome", "perhaps"
    weight = np.linspace(0, 2, 900)
    table = placed(client, X.assign(label=y, weight=weight), [0, 10, 10, 11, 700, 900, 900])
    model = plain(NewtonBoost, max_leaf_nodes=12)
    found = ske.dask.fit(clone(model), table[list(X)], table["label"], table["weight"])
    assert_same_model(found, model.fit(X, y, weight))

    labels, chances = (f(found, table[list(X)]) for f in (ske.dask.predict, ske.dask.predict_proba))
    assert list(chances.columns) == ["no", "perhaps", "yes"]
    assert_array_equal(chances.compute(), model.predict_proba(X))
    labels.to_frame().to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["prediction"].to_dict() == dict(enumerate(model.predict(X)))


def test_a_worker_whose_partitions_are_all_empty(client):
    X, y = raw_frame(NewtonBoostRegressor)
    table = placed(client, X.assign(y=y), [0, 300, 300])
    found = ske.dask.fit(plain(NewtonBoostRegressor), table[list(X)], table["y"])
    assert_same_model(found, plain(NewtonBoostRegressor).fit(X, y))


@each([NewtonBoost, NewtonBoostRegressor])
def test_arrays_in_any_chunks(client, cls):
    X, y = numbers(cls, 1000)
    table = da.from_array(X, ((1, 0, 600, 399), 3))
    found = ske.dask.fit(plain(cls), table, da.from_array(y, 250))
    assert_same_model(found, plain(cls).fit(X, y))
    assert_array_equal(ske.dask.predict(found, table).compute(), found.predict(X))
    if cls is NewtonBoost:
        chances = ske.dask.predict_proba(found, table)
        assert chances.shape == (1000, 2)
        assert_array_equal(chances.compute(), found.predict_proba(X))


def test_the_default_with_sampling_loses_under_half_a_percent(client):
    (X, y), test = (numbers(NewtonBoost, 40_000, noise=2, seed=seed) for seed in (0, 1))
    model = NewtonBoost(random_state=0, subsample=0.7, max_depth=3, learning_rate=0.2)
    found = ske.dask.fit(clone(model), da.from_array(X, (9000, 4)), da.from_array(y, 9000))
    assert found.n_estimators_ < len(found.validation_score_) < 1000
    assert loss(found, *test) < 1.005 * loss(model.fit(X, y), *test)


def test_what_travels_for_a_tree_does_not_grow_with_the_rows(client, monkeypatch):
    original, sizes = DaskCluster.map, []

    def measured(self, question):
        found = original(self, question)
        if getattr(question, "func", None) is make_pass:
            sizes[-1] += len(pickle.dumps([question, found[0]]))
        return found

    monkeypatch.setattr(DaskCluster, "map", measured)
    for n_rows in (2000, 200_000):
        sizes.append(0)
        X, y = numbers(NewtonBoostRegressor, n_rows)
        model = plain(NewtonBoostRegressor, n_estimators=2, max_depth=2)
        ske.dask.fit(model, da.from_array(X, (n_rows // 2, 4)), da.from_array(y, n_rows // 2))
    assert 0 < sizes[1] < 1.05 * sizes[0]


def test_prediction_is_lazy_and_checks_the_estimator_at_once(client):
    X, y = numbers(NewtonBoost)
    failing = da.from_array(X).map_blocks(lambda block: 1 // 0, meta=X[:0])
    lazy = ske.dask.predict(plain(NewtonBoost).fit(X, y), failing)
    with pytest.raises(ZeroDivisionError):
        lazy.compute()
    with pytest.raises(NotFittedError):
        ske.dask.predict(NewtonBoost(), failing)
    with pytest.raises(ZeroDivisionError):
        ske.dask.fit(NewtonBoost(), failing, da.from_array(y))


def test_bad_input_is_named(client):
    X, y = raw_frame(NewtonBoostRegressor)
    table, series = dd.from_pandas(X, 3), functools.partial(dd.from_pandas, npartitions=3)
    for arguments, error, message in [
        ((X, y), TypeError, "X must be a Dask"),
        ((table, dd.from_pandas(pd.Series(y), 2)), ValueError, "partitioned alike"),
        (
            (table, series(pd.Series(y).mask(X.index == 299))),
            ValueError,
            "partition 2: y is missing",
        ),
        (
            (table.map_partitions(lambda part: part[::-1]), series(pd.Series(y))),
            ValueError,
            "different rows",
        ),
    ]:
        with pytest.raises(error, match=message):
            ske.dask.fit(NewtonBoostRegressor(), *arguments)
    with pytest.raises(TypeError, match=r"skensemble\.dask"):
        NewtonBoostRegressor().fit(table, y)


@pytest.mark.parametrize(
    "model",
    [
        ske.RandomForestOOB(n_estimators=8),
        ske.BaggingOOB(GaussianNB(), n_estimators=8),
        ske.KFoldStacker(
            [("linear", LogisticRegression()), ("forest", ske.RandomForestOOB(n_estimators=3))]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_members_spread_over_the_cluster_through_joblib(client, model):
    X, y = numbers(NewtonBoost)
    model = clone(model).set_params(random_state=0)
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        found = clone(model).fit(X, y)
    assert len({task["worker"] for task in stream.data}) == 2
    assert_array_equal(output(found, X), output(model.fit(X, y), X))


def before_call(monkeypatch, number, action):
    """Do something just before the workers get their call of this number."""
    original, calls = DaskCluster.map, itertools.count()

    def act_then_map(self, function):
        if next(calls) == number:
            action(self)
        return original(self, function)

    monkeypatch.setattr(DaskCluster, "map", act_then_map)


def kill_a_worker(cluster):
    victim = cluster.shares[-1].address
    os.kill(cluster.client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)


@pytest.mark.parametrize("call", [2, 24], ids=["while reading", "in a later round"])
def test_a_killed_workers_rows_are_computed_again_and_give_the_same_model(
    expendable, monkeypatch, call
):
    X, y = raw_frame(NewtonBoostRegressor, 900)
    table = dd.from_pandas(X.assign(y=np.digitize(y, [1, 3])), 4)
    model = NewtonBoost(n_estimators=4, max_depth=3, subsample=0.7, random_state=0)
    # Draws depend on which partitions share a worker.
    monkeypatch.setattr(
        "skensemble.dask._cluster._find_homes",
        lambda _, client, parts: dict(zip(sorted(client.nthreads()), [parts[:1], parts[1:]])),
    )
    expected = ske.dask.fit(clone(model), table[list(X)], table["y"])
    before = expendable.nthreads()
    before_call(monkeypatch, call, kill_a_worker)
    assert_same_model(ske.dask.fit(model, table[list(X)], table["y"]), expected)
    assert_array_equal(model.validation_score_, expected.validation_score_)
    assert expendable.nthreads() != before


def test_rows_that_cannot_be_computed_again_fail_the_fit(expendable, monkeypatch):
    X, y = raw_frame(NewtonBoost, 900)
    table = placed(expendable, X.assign(y=y), [0, 400, 900])
    before_call(monkeypatch, 12, kill_a_worker)
    with pytest.raises(RuntimeError, match=r"tcp://\S+ was lost .* cannot compute again"):
        ske.dask.fit(model := plain(NewtonBoost), table[list(X)], table["y"])
    assert not hasattr(model, "n_estimators_")


def test_rows_that_come_out_differently_fail_the_fit(expendable, monkeypatch):
    X = da.ones((400, 2), chunks=(100, 2))
    y = X[:, 0].map_blocks(lambda ones: np.random.default_rng().random(len(ones)), dtype=float)
    before_call(monkeypatch, 2, kill_a_worker)
    with pytest.raises(RuntimeError, match="came out differently"):
        ske.dask.fit(plain(NewtonBoostRegressor), X, y)


def test_an_adaptive_cluster_keeps_its_workers_until_the_fit_ends(monkeypatch):
    X, y = numbers(NewtonBoost, 900)

    def idle(cluster):
        before = cluster.client.nthreads().keys() & {share.address for share in cluster.shares}
        time.sleep(2)  # The cluster decides twenty times.
        assert cluster.client.nthreads().keys() >= before > set()

    before_call(monkeypatch, 5, idle)
    with local_cluster(n_workers=0, processes=False, protocol="tcp") as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="1ms", wait_count=3)
        found = ske.dask.fit(plain(NewtonBoost), da.from_array(X, (100, 4)), da.from_array(y, 100))
        assert not [name for name in cluster.scheduler.plugins if "skensemble" in name]
    assert_same_model(found, plain(NewtonBoost).fit(X, y))


def test_dask_knows_the_size_of_the_rows(client, monkeypatch):
    X, sizes = da.random.default_rng(0).random((50_000, 4), chunks=(25_000, 4)), []

    def measure(cluster):
        keys = [part.key for share in cluster.shares for part in share.parts]
        sizes.extend(client.nbytes(keys, summary=False).values())

    before_call(monkeypatch, 1, measure)
    ske.dask.fit(plain(NewtonBoostRegressor, n_estimators=1), X, X[:, 0])
    assert sum(sizes) == pytest.approx(X.nbytes * 1.25, rel=0.01)


def test_a_task_takes_one_core(client):
    def count(_):
        with mock.patch.dict(os.environ, clear=True):
            return count_threads(None)

    with joblib.parallel_config(backend="dask"):
        assert joblib.Parallel()(map(joblib.delayed(count), range(2))) == [1, 1]


def test_without_a_client_it_says_so():
    with pytest.raises(ValueError, match=r"distributed\.Client"):
        ske.dask.fit(NewtonBoost(), da.ones((9, 2)), da.ones(9))


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[dask\]"'):
        ske.dask.fit(NewtonBoost(), None, None)
