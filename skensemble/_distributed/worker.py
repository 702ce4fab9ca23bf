"""The workers that hold the rows. A fit maps a function over them, and adds up the results."""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from skensemble._distributed.batches import Batch
from skensemble._runtime.jit import Array

T = TypeVar("T")

#: Ranks of stored arrays: those written in every pass, those written for every tree and read in
#: every pass, those that are seldom read, and those that are never written again.
PARTITIONS, PAIRS, SCORES, LASTING = range(4)


@dataclass(frozen=True)
class Budget:
    """How a worker's memory is shared out. Reading is over before the passes begin."""

    n_bytes: int

    @property
    def chunk_cells(self) -> int:
        """Rows are read in chunks of doubles, of which a few copies are alive at once."""
        return min(self.n_bytes // 160, 2**21)

    @property
    def reading_bytes(self) -> int:
        """For the buffers of a file's reader, or for the summaries of some columns."""
        return self.n_bytes // 4

    @property
    def page_bytes(self) -> int:
        return min(self.n_bytes // 12, 2**24)

    @property
    def open_pages(self) -> int:
        return self.n_bytes // 3 // self.page_bytes

    @property
    def histogram_bytes(self) -> int:
        return self.n_bytes // 6

    @property
    def stored_bytes(self) -> int:
        return self.n_bytes // 3


class Store:
    """Arrays by key, in memory."""

    def __init__(self) -> None:
        self.arrays: dict[Hashable, Array] = {}

    def put(self, key: Hashable, array: Array, rank: int = LASTING) -> None:
        """Keep an array, or its new content. A lower rank has an earlier claim to memory."""
        self.arrays[key] = array

    def get(self, key: Hashable) -> Array:
        return self.arrays[key]

    def clear(self, claims: Sequence[int]) -> None:
        """Drop everything, and expect so many bytes of each of the first ranks."""
        self.arrays.clear()

    def ahead(self, items: Iterator[T]) -> Iterator[T]:
        """Pass on items that are read from the store as they are asked for."""
        return items


@dataclass
class Worker:
    """Some of a table's rows: at first as the user's batches, then as pages in the store."""

    number: int
    source: Iterable[Batch]
    store: Store
    budget: Budget
    n_threads: int
    state: Any = None  # What one `map` leaves for the next.

    def batches(self) -> Iterator[Batch]:
        for batch in self.source:
            yield from batch.pieces(self.budget.chunk_cells)

    @property
    def first_row(self) -> int:
        """Where its rows' numbers start, so that no two workers draw alike."""
        return self.number << 40


class Cluster(Protocol):
    """All workers of a table."""

    budget: Budget
    n_results: int  # How many results of one `map` are in the client's memory at once.

    def map(self, function: Callable[[Worker], T]) -> Sequence[T]: ...

    def checkpoint(self, calls: Sequence[Callable[[Worker], Any]]) -> None:
        """Note calls that would bring a new worker to the state that all have now."""


class LocalCluster:
    """One worker, in this process."""

    def __init__(self, worker: Worker) -> None:
        self.worker, self.budget, self.n_results = worker, worker.budget, worker.n_threads

    def map(self, function: Callable[[Worker], T]) -> list[T]:
        return [function(self.worker)]

    def checkpoint(self, calls: Sequence[Callable[[Worker], Any]]) -> None:
        """It cannot be lost."""


def total(parts: Iterable[Any]) -> Any:
    """Add up results. None stands for no rows."""
    given = (part for part in parts if part is not None)
    return functools.reduce(operator.add, given, next(given, None))


def map_reduce(cluster: Cluster, function: Callable[..., Any], **arguments: Any) -> Any:
    return total(cluster.map(functools.partial(function, **arguments)))
