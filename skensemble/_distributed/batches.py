"""The parts in which a table arrives, and their regrouping into parts of a size that suits us."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.table import Table, count_rows, take_rows
from skensemble._data.target import read_vector
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import even_slices

#: Arrays with an element per row, by name.
Block = dict[str, Array]

OPTIONAL = ("sample_weight", "offset", "groups")


@dataclass(frozen=True)
class Batch:
    name: str  # Where it comes from, for messages.
    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None

    @property
    def given(self) -> list[str]:
        """Which of the optional arguments it has."""
        return [name for name in OPTIONAL if getattr(self, name) is not None]

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Let errors say which batch they are about."""
        try:
            yield
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In {self.name}: {error}") from error

    def pieces(self, max_cells: int) -> Iterator["Batch"]:
        """Cut it so that no piece, made dense, has many more cells. An empty batch has none."""
        with self.blamed():
            if count_rows(self.X) == count_rows(self.y) == 0:
                return
            n_rows, width = Table(self.X).shape
            per_row = {n: read_vector(getattr(self, n), n, n_rows) for n in ["y", *self.given]}
        parts = even_slices(n_rows, -(-n_rows // rows_for(max_cells, width)))
        if len(parts) == 1:
            yield Batch(self.name, self.X, **per_row)
            return
        for part in parts:
            name = f"{self.name}, counting from its row {part.start}"
            yield Batch(name, take_rows(self.X, part), **{n: a[part] for n, a in per_row.items()})


def rows_for(max_cells: int, width: int) -> int:
    """Return how many rows to read at once. Each also has a target, a weight, a hash and so on."""
    return max(16, max_cells // (width + 8))


def regroup(blocks: Iterable[Block], n_rows: int) -> Iterator[Block]:
    """Join blocks until another like the last would make more than `n_rows`."""
    waiting: list[Block] = []
    count = 0
    for block in blocks:
        waiting.append(block)
        size = len(next(iter(block.values())))
        count += size
        if count + size > n_rows:
            yield _take_all(waiting)
            count = 0
    if count:
        yield _take_all(waiting)


def _take_all(blocks: list[Block]) -> Block:
    joined = blocks[0]
    if len(blocks) > 1:
        joined = {name: np.concatenate([block[name] for block in blocks]) for name in joined}
    blocks.clear()
    return joined
