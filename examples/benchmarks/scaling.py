"""How a fit's time follows the rows and the threads, and how much of it is the histogram loop.

    python examples/benchmarks/scaling.py [--most-rows N]

The histogram loop cannot be timed inside compiled code. So the rows of every histogram that a fit
on one thread builds are found from its trees, and the loop is run on them again alone.
"""

import argparse

import numpy as np
from common import print_row, timed
from speed import newton
from synthetic import dense

from skensemble._data.prepare import FitArgs, InputConfig, prepare
from skensemble._runtime.jit import kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.histogram.binned_rows import ByRow
from skensemble._tree.histogram.bundles import SPARE_CELLS, RowFormat
from skensemble._tree.histogram.cells import (
    CELL,
)
from skensemble._tree.histogram.shard import Tile, add_rows

EVERY = 10  # Of so many trees, one is replayed.


def summed_rows(tree, X):
    """Yield the rows of the root, and of each split's smaller child."""
    rows = {0: np.arange(len(X), dtype=np.uint32)}
    yield rows[0]
    for number, node in enumerate(tree.nodes):
        own = rows.pop(number)
        if left := node["left"]:
            goes_left = X[own, node["feature"]] <= node["threshold"]
            rows[left], rows[left + 1] = own[goes_left], own[~goes_left]
            yield min(rows[left], rows[left + 1], key=len)


def histogram_seconds(model, X, y):
    binned = prepare(FitArgs(X, y, has_classes=True), InputConfig(), ThreadPool(1)).binned
    by_row = ByRow.of(binned, np.arange(len(X)), RowFormat.of(binned.bins, np.arange(X.shape[1])))
    histogram = np.zeros(binned.bins.edges.size + SPARE_CELLS, CELL)
    rest, add = (np.ones(len(X), CELL), Tile.of(by_row), histogram), kernel(add_rows)
    add(by_row, np.zeros(1, np.uint32), *rest)  # Compile.
    trees = [model._model.trees[k : k + 1] for k in range(EVERY // 2, 100, EVERY)]
    nodes = ([*summed_rows(tree, X)] for tree in trees)
    return EVERY * sum(timed(add, by_row, rows, *rest) for own in nodes for rows in own)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--most-rows", type=int, default=10_000_000)
    most_rows = parser.parse_args().most_rows
    newton().fit(*dense(3000))  # Compile.
    print_row("rows", "2 threads, s", "1 thread, s", "gain", "histograms")
    for n_rows in (n for n in (10**4, 10**5, 10**6, 10**7) if n <= most_rows):
        X, y = dense(n_rows)
        models, repeats = (
            [newton(), newton().set_params(n_jobs=1)],
            max(1, min(5, 2 * 10**6 // n_rows)),
        )
        two, one = np.min([[timed(m.fit, X, y) for m in models] for _ in range(repeats)], axis=0)
        share = histogram_seconds(models[1], X, y) / one
        print_row(f"{n_rows:,}", two, one, one / two, f"{share:.0%}")


if __name__ == "__main__":
    main()
