"""Who holds the rows. A fit asks every holder the same question, and adds up the answers."""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from skensemble._runtime.jit import Array
from skensemble._spread.batches import Batch

T = TypeVar("T")


@dataclass(frozen=True)
class Budget:
    """How a holder's memory is shared out. Reading is over before the pages are worked on."""

    n_bytes: int

    @property
    def chunk_cells(self) -> int:
        """Rows are read in chunks of doubles, of which a few copies are alive at once."""
        return min(self.n_bytes // 256, 2**21)

    @property
    def page_bytes(self) -> int:
        return min(self.n_bytes // 32, 2**23)

    @property
    def open_pages(self) -> int:
        return self.n_bytes // 5 // self.page_bytes

    @property
    def histogram_bytes(self) -> int:
        return self.n_bytes // 5

    @property
    def stored_bytes(self) -> int:
        return self.n_bytes * 2 // 5


class Store:
    """Arrays by key, in memory."""

    def __init__(self) -> None:
        self.arrays: dict[Hashable, Array] = {}

    def put(self, key: Hashable, array: Array, lasting: bool = False) -> None:
        """Keep an array, or its new content. A `lasting` one will not be put again."""
        self.arrays[key] = array

    def get(self, key: Hashable) -> Array:
        return self.arrays[key]

    def clear(self, changing_bytes: int = 0) -> None:
        """Drop everything, and expect so many bytes that are not lasting."""
        self.arrays.clear()

    def ahead(self, load: Callable[[int], T], count: int) -> Iterator[T]:
        """Yield what `load` fetches from the store for each number."""
        return map(load, range(count))


@dataclass
class Holder:
    """Some of a table's rows: at first as the user's batches, then as pages in the store."""

    number: int
    source: Iterable[Batch]
    store: Store
    budget: Budget
    n_threads: int
    memo: Any = None  # What one question leaves for the next.

    def batches(self) -> Iterator[Batch]:
        for batch in self.source:
            yield from batch.pieces(self.budget.chunk_cells)

    @property
    def first_row(self) -> int:
        """Where its rows' numbers start, so that no two holders draw alike."""
        return self.number << 40


class Crew(Protocol):
    """All holders of a table."""

    budget: Budget
    n_copies: int  # How many answers to one question are in the asker's memory at once.

    def answers(self, question: Callable[[Holder], T]) -> Sequence[T]: ...


def total(parts: Iterable[Any]) -> Any:
    """Add up answers. None stands for no rows."""
    given = (part for part in parts if part is not None)
    return functools.reduce(operator.add, given, next(given, None))


def ask(crew: Crew, question: Callable[..., Any], **arguments: Any) -> Any:
    return total(crew.answers(functools.partial(question, **arguments)))
