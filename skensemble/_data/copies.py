"""Whether a table's equal rows are copies of one observation, and their merging if so.

A copy among the training rows would give its twin's target away. But equal rows may as well be
separate observations, such as two clicks on one ad, and then a model must be scored on the one
after seeing the other. This is decided once for the table, so no row's own target decides it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from skensemble._data.bins import content_hashes
from skensemble._data.columns import Kind
from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import hash_each
from skensemble._runtime.threads import ThreadPool

_MAX_PATTERNS, _MAX_EXAMPLES, _MAX_EXAMPLE_CELLS = 2**14, 2**10, 2**18
_NEGLIGIBLE = 0.01  # As a share of the rows.
_FEW_REPEATS, _MANY_PATTERNS = 5, 100


def most_copies(n_rows: int) -> float:
    """A row that is present more often is a common pattern, which every fold needs to see."""
    return max(10, n_rows / 100)


@dataclass(frozen=True)
class Patterns:
    """The distinct rows with the lowest hashes. Those of a table's parts add up."""

    examples: Any  # The first ones' values, in an array or a sparse matrix.
    hashes: Array
    sizes: Array
    lowest: Array  # Of each one's targets.
    highest: Array

    @classmethod
    def of(cls, dataset: Dataset, hashes: Array) -> Self:
        table, y = dataset.matrix.unwrap(), dataset.target_keys()
        summary, firsts = _lowest(hashes, np.ones(len(dataset), np.int64), y, y)
        return cls(table[dataset.rows[firsts[: _count_examples(table)]]], *summary)

    def __add__(self, other: Self) -> Self:
        both = [(p.hashes, p.sizes, p.lowest, p.highest) for p in (self, other)]
        summary, firsts = _lowest(*map(np.concatenate, zip(*both)))
        # What is among the first of both is among the first of each.
        n_mine, firsts = len(self.examples), firsts[: _count_examples(self.examples)]
        firsts = np.where(firsts < self.hashes.size, firsts, firsts - self.hashes.size + n_mine)
        return type(self)(np.vstack([self.examples, other.examples])[firsts], *summary)

    def repeats(self, n_rows: int) -> Array:
        """Flag the patterns that could be copies."""
        return (self.sizes > 1) & (self.sizes <= most_copies(n_rows))

    def usual_most(self, n_rows: int) -> int:
        """Return how often a row with copies is present at most, but for the rare exception."""
        return int(np.quantile(self.sizes[self.repeats(n_rows)], 0.99, method="higher"))

    def are_copies(self, n_rows: int, kinds: Mapping[int, Kind]) -> bool:
        """Decide for a table, given the kinds of its columns that are not plain numbers."""
        repeats, total = self.repeats(n_rows), self.sizes.sum()
        sizes = self.sizes[repeats]
        if (sizes - 1).sum() < _NEGLIGIBLE * total:
            return False
        shares = np.bincount(np.unique(self.lowest, return_inverse=True)[1], self.sizes) / total
        differ_by_chance = 1 - np.square(shares).sum()
        if (self.lowest != self.highest)[repeats].mean() > max(differ_by_chance / 10, 0):
            return False

        # Equal targets could still follow from a category, as a price does from a product.
        measured, named = self._told_apart_by(kinds)
        are_many = self.sizes.size >= _MANY_PATTERNS
        if sizes[sizes > _FEW_REPEATS].sum() > _NEGLIGIBLE * total:
            return measured and not named
        n_categories = sum(kind == "categories" for kind in kinds.values())
        return measured or (are_many and n_categories < self.examples.shape[1])

    def _told_apart_by(self, kinds: Mapping[int, Kind]) -> tuple[bool, bool]:
        """Whether a measurement, and whether a category or integer, tells most rows apart."""
        table, measured, named = self.examples, False, False
        half, columns = table.shape[0] / 2, np.arange(table.shape[1])
        if sparse.issparse(table):
            columns = np.flatnonzero(table.count_nonzero(axis=0) + 1 >= half)
            table = table[:, columns].toarray()
        for column, values in zip(columns.tolist(), table.T):
            values = np.unique(values[~np.isnan(values)])
            kind = kinds.get(column, "numbers")
            if values.size >= half and kind in ("categories", "numbers"):  # A date could be either.
                is_name = kind == "categories" or (values == values.round()).all()
                measured, named = measured or not is_name, named or bool(is_name)
        return measured, named


def _count_examples(table: Any) -> int:
    return min(max(_MAX_EXAMPLE_CELLS // table.shape[1], 32), _MAX_EXAMPLES)


def _lowest(hashes: Array, sizes: Array, lowest: Array, highest: Array) -> tuple[Any, Array]:
    """Sum up by hash, and keep the lowest. Also return a position of each."""
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    if starts.size > _MAX_PATTERNS:
        order, starts = order[: starts[_MAX_PATTERNS]], starts[:_MAX_PATTERNS]
    summary = (
        hashes[order[starts]],
        np.add.reduceat(sizes[order], starts),
        np.minimum.reduceat(lowest[order], starts),
        np.maximum.reduceat(highest[order], starts),
    )
    return summary, order[starts]


def with_copies_found(dataset: Dataset, kinds: Mapping[int, Kind], pool: ThreadPool) -> Dataset:
    """Give copies one unit, if the table has copies. Groups have the last word."""
    if dataset.groups is not None:
        return dataset
    hashes = content_hashes(dataset.matrix, dataset.rows, pool)
    if dataset.offset is not None:
        hashes = hash_each(hashes ^ dataset.offset.view(np.uint64), 0)
    ordered = np.sort(hashes)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < _NEGLIGIBLE * len(dataset):
        return dataset
    if not Patterns.of(dataset, hashes).are_copies(len(dataset), kinds):
        return dataset
    _, first, pattern, size = np.unique(hashes, True, True, True)
    units = np.arange(dataset.matrix.n_rows)
    is_copy = (size <= most_copies(len(dataset)))[pattern]
    units[dataset.rows[is_copy]] = dataset.rows[first[pattern[is_copy]]]
    return replace(dataset, units=units)


def merge_copies(dataset: Dataset) -> Dataset:
    """Make one row, with their summed weight, of the copies that have the same target."""
    if dataset.units is None:
        return dataset
    units, weight, y = dataset.units[dataset.rows], dataset.weight_or_ones(), dataset.target_keys()
    order = np.lexsort((weight, y, units))
    is_new = (np.diff(units[order]) != 0) | (np.diff(y[order]) != 0)
    starts = np.flatnonzero(np.append(True, is_new))
    return replace(dataset.take(order[starts]), weight=np.add.reduceat(weight[order], starts))
