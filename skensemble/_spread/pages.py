"""A holder's binned rows, in pages that are each a shard, and passes over them."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.bins import Bins, apply_bins
from skensemble._data.exact import target_sums
from skensemble._data.holdout import far_off
from skensemble._data.sample import Sample
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import hash_each
from skensemble._runtime.threads import Team
from skensemble._spread.batches import Block, regroup
from skensemble._spread.holder import PAIRS, PLACES, SCORES, Holder, total
from skensemble._spread.reader import Reader
from skensemble._tree.histogram.binned_rows import (
    SPARE_CELLS,
    ByColumn,
    ByRow,
    as_words,
    offsets_of,
)
from skensemble._tree.histogram.shard import Places, Tile

_RANKS = {"places": PLACES, "raw": SCORES}
_SPAN_WORDS = 8  # A node's spans, in 32-bit words.


@dataclass(frozen=True)
class HoldOut:
    """Which rows judge the model: about a `fraction`, drawn by their keys."""

    fraction: float
    seed: int
    rare_classes: Array  # They cannot spare a row.
    typical_targets: Array | None  # The error on one far from these would drown out all others.

    def flags(self, sample: Sample, keys: Array) -> Array:
        held = hash_each(keys, self.seed) < int(self.fraction * 2**64)
        if self.typical_targets is None:
            return held & ~np.isin(sample.y, self.rare_classes)
        return held & ~far_off(sample.y, self.typical_targets)


@dataclass(frozen=True)
class Shelf:
    """What a holder remembers of its pages."""

    bounds: list[int]  # Page k has the rows from bounds[k] up to bounds[k + 1].
    names: list[str]  # Of the lasting arrays that each has.
    offsets: Array
    n_cells: int


def make_pages(
    holder: Holder,
    reader: Reader,
    bins: Bins,
    hold_out: HoldOut | None,
    n_outputs: int,
    n_rows: int,
) -> Array:
    """Bin the rows into the store. Return their number, that held out, and `target_sums`."""
    width, classes = bins.categorical.size, reader.weighing.classes
    n_classes, changing = 0 if classes is None else len(classes), 4 + 24 * n_outputs
    sums = np.zeros(2 + (n_classes or 2), object)

    def binned(team: Team) -> Iterator[Block]:
        for chunk in reader.chunks(holder, team, keyed=hold_out is not None):
            sample = chunk.sample
            block = {
                "y": sample.y,
                "words": apply_bins(sample.matrix, bins, team)[0].reshape(-1, width),
            }
            if sample.weight is not None:
                block["weight"] = sample.weight
            if hold_out:
                block["held"] = hold_out.flags(sample, chunk.keys)
            sums[:] += [
                len(sample),
                int(np.sum(block.get("held", 0))),
                *target_sums(sample.y, sample.weight, n_classes),
            ]
            yield block

    holder.store.clear([4 * n_rows, 16 * n_outputs * n_rows])
    bounds, page = [holder.first_row], {}
    with Team(holder.n_threads) as team:
        for page in regroup(binned(team), holder.budget.page_bytes // (width + changing + 16)):
            size = len(page["y"])
            page["words"] = as_words(page["words"].ravel(), width, np.arange(size), width)
            for name, array in page.items():
                holder.store.put((len(bounds) - 1, name), array)
            bounds.append(bounds[-1] + size)
    holder.memo = Shelf(bounds, list(page), offsets_of(bins, range(width)), 2 * bins.edges.size)
    return sums


class Desk:
    """One thread's room to work."""

    def __init__(self, shelf: Shelf, n_histograms: int) -> None:
        self.histograms = np.zeros((n_histograms, shelf.n_cells + SPARE_CELLS), np.int64)
        self.spare = np.empty(np.diff(shelf.bounds).max(initial=0) + 1, np.uint32)
        self.tile = Tile.of(ByRow(self.spare, shelf.offsets))


class Page:
    """A page during one pass. Its arrays are fetched when asked for, and stored if changed."""

    def __init__(self, holder: Holder, number: int) -> None:
        self.store, self.shelf, self.number = holder.store, holder.memo, number
        self.first_row, stop = self.shelf.bounds[number : number + 2]
        self.n_rows = stop - self.first_row
        self.arrays: dict[Any, Array] = {}
        self.changed: set[Any] = set()
        self.by_row = ByRow(self["words"], self.shelf.offsets)
        self.by_column = ByColumn.within(self.by_row)

    def __getitem__(self, name: Any) -> Array:
        if name not in self.arrays:
            self.arrays[name] = self.store.get((self.number, name))
        return self.arrays[name]

    def get(self, name: str) -> Array | None:
        """Return one of the lasting arrays that not every table has."""
        return self[name] if name in self.shelf.names else None

    def __setitem__(self, name: Any, array: Array) -> None:
        self.arrays[name] = array
        self.changed.add(name)

    def put_back(self) -> None:
        for name in self.changed:
            self.store.put((self.number, name), self[name], _RANKS.get(name, PAIRS))

    def start_tree(self, max_nodes: int) -> None:
        self["places"] = np.zeros(_SPAN_WORDS * max_nodes + self.n_rows, np.uint32)

    def places(self, desk: Desk) -> Places:
        """Spans and rows are stored as one array."""
        spans, rows = self["places"][: -self.n_rows], self["places"][-self.n_rows :]
        return Places(rows, desk.spare, spans.view(np.int64).reshape(-1, 2, 2))


#: Something to do to every page. What it returns for each is added up.
Step = Callable[[Page, Desk], Any]


@dataclass(frozen=True)
class Answer:
    histograms: Array
    result: Any  # Of the last step.

    def __add__(self, other: "Answer") -> "Answer":
        return Answer(self.histograms + other.histograms, total([self.result, other.result]))


def make_pass(holder: Holder, steps: list[Step], n_histograms: int) -> Answer:
    """Take each page through all steps, so that it is read once."""
    shelf, n_pages = holder.memo, len(holder.memo.bounds) - 1
    pages = holder.store.ahead(Page(holder, number) for number in range(n_pages))
    results: list[Any] = [None] * n_pages
    turn = threading.Lock()

    def work(_: int) -> Array:
        desk = Desk(shelf, n_histograms)
        while True:
            team.check()
            with turn:
                page = next(pages, None)
            if page is None:
                return desk.histograms
            for step in steps:
                results[page.number] = step(page, desk)
            page.put_back()

    with Team(max(1, min(holder.n_threads, n_pages))) as team:
        histograms, *others = team.together(work, range(team.size))
    for other in others:
        histograms += other
    return Answer(histograms, total(results))
