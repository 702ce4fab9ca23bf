"""Training from disk and on Dask, beside the fit in memory and XGBoost's same modes. Linux only.

    python examples/benchmarks/large_tables.py [--disk-rows N] [--dask-rows N] [--trees N]

From disk, the budget is a quarter of the table's size as float32. Each fit has a fresh process,
which fits a small table first, so that loading code is not counted as its memory or time.
On Dask, two worker processes have one thread each, and hold the table before the clock starts.
"""

import argparse
import functools
import pickle
import tempfile
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost
from common import Peak, in_fresh_process, print_row, timed
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss
from speed import THREADS, newton
from synthetic import dense
from xgboost import dask as xgboost_dask

import skensemble as ske
from skensemble.dask._cluster import DaskCluster

WIDTH, FILE_ROWS = 28, 1_000_000
XGBOOST = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1, "tree_method": "hist"}


def as_table(X):
    return pa.table({f"x{j}": np.ascontiguousarray(X[:, j]) for j in range(WIDTH)})


def write_files(folder, n_rows):
    folder.mkdir()
    for number, first in enumerate(range(0, n_rows, FILE_ROWS)):
        X, y = dense(min(FILE_ROWS, n_rows - first), seed=2 + number)
        pq.write_table(as_table(X).append_column("y", [y]), folder / f"{number}.parquet")
    return folder


def as_arrays(table):
    *columns, y = (column.to_numpy() for column in table.columns)
    return np.column_stack(columns), y


class Batches(xgboost.DataIter):
    def __init__(self, folder, cache):
        self.folder = folder
        super().__init__(cache_prefix=f"{cache}/cache")
        self.reset()

    def reset(self):
        files = map(pq.ParquetFile, sorted(self.folder.iterdir()))
        self.batches = (batch for file in files for batch in file.iter_batches(250_000))

    def next(self, give):
        if (batch := next(self.batches, None)) is not None:
            X, y = as_arrays(batch)
            give(data=X, label=y)
        return batch is not None


def ours(n_trees):
    return newton(max_depth=6).set_params(n_estimators=n_trees)


def in_memory(folder, n_trees, budget):
    X, y = as_arrays(pq.read_table(folder))
    model = ours(n_trees)
    return functools.partial(model.fit, X, y), lambda X: model.predict_proba(X)[:, 1]


def from_disk(folder, n_trees, budget):
    model = ours(n_trees)
    fit = functools.partial(ske.disk.fit, model, folder, "y", memory_budget=budget)
    return fit, lambda X: model.predict_proba(as_table(X))[:, 1]


def xgboost_from_disk(folder, n_trees, budget):
    fitted = []

    def fit():
        with tempfile.TemporaryDirectory() as cache:
            table = xgboost.ExtMemQuantileDMatrix(Batches(folder, cache), nthread=THREADS)
            fitted.append(xgboost.train(XGBOOST | {"nthread": THREADS}, table, n_trees))
            del table

    return fit, lambda X: fitted[0].inplace_predict(X)


def measure(contestant, small, large, n_trees, budget):
    contestant(small, 2, budget)[0]()
    fit, predict = contestant(large, n_trees, budget)
    peak = Peak()
    seconds = timed(fit)
    megabytes, (X, y) = peak.megabytes(), dense(200_000, seed=1)
    return seconds, megabytes, f"{log_loss(y, predict(X)):.6f}"


def on_disk(n_rows, n_trees):
    budget = n_rows * WIDTH
    print_row(f"{n_rows:,} rows in {budget / 1e6:g} MB", "seconds", "MB", "test loss", first=28)
    with tempfile.TemporaryDirectory() as name:
        folders = write_files(Path(name, "small"), 3000), write_files(Path(name, "large"), n_rows)
        for contestant in (in_memory, from_disk, xgboost_from_disk):
            found = in_fresh_process(measure, contestant, *folders, n_trees, budget)
            print_row(f"  {contestant.__name__}", *found, first=28)


def bytes_per_tree(X, y):
    """Return what one worker is sent and sends back for the third tree."""
    responses, totals = DaskCluster.responses, []

    def counted(self, question):
        found = responses(self, question)
        totals[-1] += len(pickle.dumps([question, found[0]])) * (
            question.func.__name__ == "make_pass"
        )
        return found

    with mock.patch.object(DaskCluster, "answers", counted):
        for n_trees in (2, 3):
            totals.append(0)
            ske.dask.fit(ours(n_trees), X, y)
    return totals[1] - totals[0]


def on_dask(n_rows, n_trees):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=THREADS, **options) as cluster, Client(cluster) as client:
        X, y = dense(n_rows)
        parts = [
            [
                da.from_delayed(client.scatter(part, [w]), part.shape, part.dtype)
                for w, part in zip(client.nthreads(), np.array_split(array, THREADS))
            ]
            for array in (X, y)
        ]
        X, y = client.persist([*map(da.concatenate, parts)])
        wait([X, y])

        def with_ours(n_trees):
            model = ske.dask.fit(ours(n_trees).set_params(n_jobs=None), X, y)
            return lambda X: model.predict_proba(X)[:, 1]

        def with_xgboost(n_trees):
            table = xgboost_dask.DaskQuantileDMatrix(client, X, y)
            return xgboost_dask.train(client, XGBOOST, table, n_trees)["booster"].inplace_predict

        print_row(f"{n_rows:,} rows on Dask", "seconds", "test loss", first=28)
        X_test, y_test = dense(200_000, seed=1)
        for fit in (with_ours, with_xgboost):
            fit(1)
            fitted = []
            seconds = min(timed(lambda f=fit, m=fitted: m.append(f(n_trees))) for _ in range(2))
            print_row(
                f"  {fit.__name__}", seconds, f"{log_loss(y_test, fitted[0](X_test)):.6f}", first=28
            )
        print(f"  {bytes_per_tree(X, y) / 1e6:.2f} MB per tree and worker")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--disk-rows", type=int, default=10_000_000, help="0 skips this part")
    parser.add_argument("--dask-rows", type=int, default=2_000_000, help="0 skips this part")
    parser.add_argument("--trees", type=int, default=100)
    arguments = parser.parse_args()
    for part, n_rows in ((on_disk, arguments.disk_rows), (on_dask, arguments.dask_rows)):
        if n_rows:
            part(n_rows, arguments.trees)


if __name__ == "__main__":
    main()
