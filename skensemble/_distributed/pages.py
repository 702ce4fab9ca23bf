"""A worker's binned rows, in pages that are each a shard, and passes over them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.bins import Bins, apply_bins
from skensemble._data.exact import target_sums
from skensemble._data.holdout import KeyedHoldOut
from skensemble._distributed.batches import Block, regroup
from skensemble._distributed.reader import Reader
from skensemble._distributed.worker import PAIRS, PARTITIONS, SCORES, Worker, total
from skensemble._model.running_sum import RunningSum
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.histogram.binned_rows import ByColumn, ByRow, as_words
from skensemble._tree.histogram.bundles import SPARE_CELLS, RowFormat
from skensemble._tree.histogram.cells import (
    CELL,
    added,
)
from skensemble._tree.histogram.shard import RowPartition, Tile

RAW = ("raw", None)
_RANKS = {"partition": PARTITIONS, "pairs": PAIRS, "raw": SCORES}
_SPAN_WORDS = 8  # A node's spans, in 32-bit words.


@dataclass(frozen=True)
class PageIndex:
    """What a worker remembers of its pages."""

    bounds: list[int]  # Page k has the rows from bounds[k] up to bounds[k + 1].
    names: list[str]  # Of the lasting arrays that each has.
    offsets: Array
    n_cells: int


def make_pages(
    worker: Worker,
    reader: Reader,
    bins: Bins,
    hold_out: KeyedHoldOut | None,
    n_outputs: int,
    n_rows: int,
    so_far: tuple[Sequence[TreeStage], Array] | None = None,
) -> Array:
    """Bin the rows into the store. Return their number, that held out, and `target_sums`.

    A worker that joins in the middle of a fit is given the stages `so_far`, and their baseline.
    """
    width, classes = bins.categorical.size, reader.targets.classes
    n_classes, changing = 0 if classes is None else len(classes), 28 * n_outputs
    sums = np.zeros(2 + (n_classes or 2), object)

    def binned(pool: ThreadPool) -> Iterator[Block]:
        for chunk in reader.chunks(worker, pool, keyed=hold_out is not None):
            dataset = chunk.dataset
            block: dict[Any, Array] = {
                "y": dataset.y,
                "words": apply_bins(dataset.matrix, bins, pool)[0].reshape(-1, width),
            }
            optional = {"weight": dataset.weight, "offset": dataset.offset}
            block |= {name: array for name, array in optional.items() if array is not None}
            if hold_out:
                block["held out"] = hold_out.flags(dataset, chunk.keys)
            if so_far:
                block[RAW] = RunningSum.after(*so_far, dataset, pool).sums
            sums[:] += [
                len(dataset),
                int(np.sum(block.get("held out", 0))),
                *target_sums(dataset.y, dataset.weight, n_classes),
            ]
            yield block

    worker.store.clear([4 * n_outputs * n_rows, CELL.itemsize * n_outputs * n_rows])
    bounds, page, row_format = [worker.first_row], {}, RowFormat.of(bins, np.arange(width))
    with ThreadPool(worker.n_threads) as pool:
        for page in regroup(binned(pool), worker.budget.page_bytes // (width + changing + 16)):
            size = len(page["y"])
            page["words"] = as_words(page["words"].ravel(), width, np.arange(size), row_format)
            for name, array in page.items():
                worker.store.put((len(bounds) - 1, name), array)
            bounds.append(bounds[-1] + size)
    worker.state = PageIndex(bounds, list(page), row_format.offsets, bins.edges.size)
    return sums


class Workspace:
    """One thread's room to work."""

    def __init__(self, index: PageIndex, n_histograms: int) -> None:
        self.histograms = np.zeros((n_histograms, index.n_cells + SPARE_CELLS), CELL)
        self.spare = np.empty(np.diff(index.bounds).max(initial=0) + 1, np.uint32)
        self.tile = Tile.of(ByRow(self.spare, index.offsets))


class Page:
    """A page during one pass. Its arrays are fetched when asked for, and stored if changed."""

    def __init__(self, worker: Worker, number: int) -> None:
        self.store, self.index, self.number = worker.store, worker.state, number
        self.first_row, stop = self.index.bounds[number : number + 2]
        self.n_rows = stop - self.first_row
        self.arrays: dict[Any, Array] = {}
        self.changed: set[Any] = set()
        self.by_row = ByRow(self["words"], self.index.offsets)
        self.by_column = ByColumn.within(self.by_row)

    def __getitem__(self, name: Any) -> Array:
        if name not in self.arrays:
            self.arrays[name] = self.store.get((self.number, name))
        return self.arrays[name]

    def get(self, name: str) -> Array | None:
        """Return one of the lasting arrays that not every table has."""
        return self[name] if name in self.index.names else None

    def __setitem__(self, name: Any, array: Array) -> None:
        self.arrays[name] = array
        self.changed.add(name)

    def put_back(self) -> None:
        for name in self.changed:
            self.store.put((self.number, name), self[name], _RANKS[name[0]])

    def start_tree(self, output: int, max_nodes: int) -> None:
        self["partition", output] = np.zeros(_SPAN_WORDS * max_nodes + self.n_rows, np.uint32)

    def partition(self, output: int, workspace: Workspace) -> RowPartition:
        """Spans and rows are stored as one array."""
        stored = self["partition", output]
        spans, rows = stored[: -self.n_rows], stored[-self.n_rows :]
        return RowPartition(rows, workspace.spare, spans.view(np.int64).reshape(-1, 2, 2))


#: Something to do to every page. What it returns for each is added up.
Step = Callable[[Page, Workspace], Any]


@dataclass(frozen=True)
class PassResult:
    histograms: Array
    result: Any  # Of the last step.

    def __add__(self, other: "PassResult") -> "PassResult":
        return PassResult(
            added(self.histograms, other.histograms), total([self.result, other.result])
        )


def make_pass(worker: Worker, steps: list[Step], n_histograms: int) -> PassResult:
    """Take each page through all steps, so that it is read once."""
    index, n_pages = worker.state, len(worker.state.bounds) - 1
    pages = worker.store.ahead(Page(worker, number) for number in range(n_pages))
    results: list[Any] = [None] * n_pages
    lock = threading.Lock()

    def work(_: int) -> Array:
        workspace = Workspace(index, n_histograms)
        while True:
            pool.check()
            with lock:
                page = next(pages, None)
            if page is None:
                return workspace.histograms
            for step in steps:
                results[page.number] = step(page, workspace)
            page.put_back()

    with ThreadPool(max(1, min(worker.n_threads, n_pages))) as pool:
        histograms, *others = pool.together(work, range(pool.size))
    for other in others:
        added(histograms, other, out=histograms)
    return PassResult(histograms, total(results))
