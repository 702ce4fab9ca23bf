"""How categories are named and matched, and which of them a model may keep."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skensemble._data.columns import Labels
from skensemble._data.text import KINDS, read_cell, read_value
from skensemble._runtime.jit import Array

MAX_CATEGORIES = 255
#: Of more categories than this, a table that is read in parts can find only those that are common.
MAX_COUNTED_CATEGORIES = 2**15
#: For models that need numbers, so many of a column's most common categories get a flag each.
MAX_FLAGGED = 30
_MANY_CATEGORIES = 50
_COMMON = 20  # Rows.
_LARGE_SHARE = 0.02


def category_name(value: Any) -> str:
    """Name a category, so that 1, 1.0 and "1" are one category whichever way a file was parsed."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


@dataclass(frozen=True)
class Categories:
    """A column's sorted names, and each row's position among them, or -1 if it is missing."""

    names: list[str]
    codes: Array

    @classmethod
    def of(cls, column: Labels) -> Self:
        texts = [(v if type(v) is str else category_name(v)).strip() for v in column.values]
        names = sorted(set(texts) - {""})
        positions = map(dict(zip(names, itertools.count())).get, texts, itertools.repeat(-1))
        return cls(names, np.array([*positions, -1])[column.codes])

    def counts(self, rows: Array) -> Array:
        return Labels(self.codes, self.names).counts(rows)

    def renumbered(self, kept: Array) -> Array:
        """Return each row's position among the kept names, or NaN."""
        return np.append(np.where(kept, np.cumsum(kept) - 1, np.nan), np.nan)[self.codes]


def learnable(counts: Array, n_uncounted: int = 0) -> Array:
    """Flag the categories that may go into a model: never one of a single row, nor an identifier.

    Where nearly every rare value has a single row, the few that repeat are identifiers too.
    Rows that are `n_uncounted` are taken to have a value of their own.
    """
    n_single = np.count_nonzero(counts == 1) + n_uncounted
    n_rare = counts[counts < _COMMON].sum() + n_uncounted
    return counts >= (_COMMON if n_single >= max(_COMMON, 0.8 * n_rare) else 2)


def splittable(
    counts: Array,
    n_rows: int,
    has_statistics: bool,
    n_uncounted: int = 0,
    most: int = MAX_CATEGORIES,
) -> Array:
    """Flag the categories that trees split on directly. There, the others count as missing."""
    n_distinct = np.count_nonzero(counts) + n_uncounted
    least = n_rows / MAX_COUNTED_CATEGORIES if n_distinct > MAX_COUNTED_CATEGORIES else 0
    kept = learnable(counts, n_uncounted) & (counts > least)
    if has_statistics and np.count_nonzero(kept) >= _MANY_CATEGORIES:
        kept &= counts >= _COMMON  # Some set of many small categories fits any target.
    kept[np.argsort(-counts, kind="stable")[most:]] = False
    has_long_tail = _MANY_CATEGORIES <= np.count_nonzero(kept) < n_distinct / 2
    if has_statistics and has_long_tail and counts[~kept].sum() >= (large := _LARGE_SHARE * n_rows):
        kept &= counts >= large  # Most need a mean anyway, and trees do better if nearly all do.
    if n_distinct > MAX_CATEGORIES and counts[kept].sum() < n_rows / 2:
        # Among so many, some are frequent by chance alone, and a tree would memorise them.
        kept &= counts >= max(_COMMON, n_rows / 2000)
    return kept


def are_sentences(names: list[str], counts: Array) -> bool:
    """Whether the names that occur have three words or more, on average."""
    used = np.flatnonzero(counts)
    sample = used[:: used.size // 1000 + 1]
    return 0 < 3 * sample.size <= sum(len(names[k].split()) for k in sample)


def is_free_text(names: list[str], counts: Array, n_uncounted: int = 0) -> bool:
    """Whether a column holds sentences, of which a tenth or more are lost as categories."""
    n_lost = counts[~learnable(counts, n_uncounted)].sum() + n_uncounted
    return 10 * n_lost >= counts.sum() + n_uncounted and are_sentences(names, counts)


class Matcher:
    """Finds a value among known categories, even if its file was parsed in another way."""

    def __init__(self, categories: tuple[str, ...]) -> None:
        self.by_name = {category: code for code, category in enumerate(categories)}

    def codes_of(self, values: list[Any]) -> Array:
        """Return `code_of` each value. Most are spelled just as their category is."""
        codes = np.array([*map(self.by_name.get, values, itertools.repeat(np.nan))], float)
        for k in np.flatnonzero(np.isnan(codes)).tolist() if self.by_name else ():
            codes[k] = self.code_of(values[k])
        return codes

    def code_of(self, value: Any) -> float:
        """Return the position of the category with this name, or else this value; or NaN."""
        text = category_name(value)
        code = self.by_name.get(text, self.by_name.get(text.strip()))
        if code is None and self.by_value:
            code = self.by_value.get(read_value(text))
        return np.nan if code is None else code

    @cached_property
    def cells(self) -> list[tuple[str, Any]]:
        return [*map(read_cell, self.by_name)]

    @cached_property
    def by_value(self) -> dict[Any, int | None]:
        """Categories by the number or instant that they spell. None if several spell it."""
        codes: dict[Any, int | None] = {}
        for code, value in enumerate(map(read_value, self.by_name)):
            if value is not None:
                codes[value] = None if value in codes else code
        return codes

    @cached_property
    def kinds(self) -> set[str | None]:
        """What the categories spell. None stands for any other text."""
        return {KINDS.get(form) for form, _ in self.cells}
