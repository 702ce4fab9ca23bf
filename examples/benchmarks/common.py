"""What the benchmarks share: the data folder, timing, and tables that print as they grow."""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

DATA_HELP = "the folder of public tables; doc/benchmarks.rst gives its layout and their sources"


def parser_with_data(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=DATA_HELP)
    return parser


def read_index(folder, show_sources=True):
    """Return a folder's list of tables, having printed where each comes from."""
    index = pd.read_csv(folder / "index.csv", index_col="name")
    if show_sources:
        print(*(f"{name}: {source}" for name, source in index["source"].items()), "", sep="\n")
    return index


def read_table(folder, name):
    X = pd.read_csv(folder / f"{name}.csv.gz")
    return X, X.pop("target").to_numpy()


def read_splits(folder, name, n_rows):
    """Return the training and test rows of a table's published splits."""
    lines = (folder / f"{name}.test_rows.txt").read_text().splitlines()
    tests = [np.array(line.split(), int) for line in lines]
    return [(np.setdiff1d(np.arange(n_rows), test), test) for test in tests]


def as_codes(X):
    """Number the text columns, for peers that take nothing else."""
    text = X.select_dtypes(exclude=["number", "bool"])
    return X.assign(**{name: pd.Categorical(text[name]).codes for name in text})


def test_loss(model, X, y):
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def timed(function, *args, **kwargs):
    began = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - began


def in_fresh_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


class Peak:
    """How far this process's resident memory rises from now on, by Linux's own record."""

    def __init__(self):
        Path("/proc/self/clear_refs").write_text("5")
        self.before = self._read("VmRSS")

    def megabytes(self):
        return round((self._read("VmHWM") - self.before) * 1024 / 1e6)

    def _read(self, name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values, float)).mean()))


def print_row(*cells, first=18, width=12):
    texts = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(texts[0].ljust(first), *(text.rjust(width) for text in texts[1:]), flush=True)
