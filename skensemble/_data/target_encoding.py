"""The categories that trees cannot split on, as numbers: each one's mean target.

A training row's mean comes only from the rows before it in a random order, which is the same
for all columns (Prokhorenkova et al., 2018). With its own target in the mean, a column of rare
names would look like a perfect predictor. A category is either split on or has a mean, never both:
a tree that knew a row's category could tell from the changes in that mean what the other rows'
targets were.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skensemble._data.categories import learnable
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import (
    ColumnEncoding,
    DataEncoder,
    TargetEncoding,
    category_keys,
    with_columns,
)
from skensemble._data.holdout import find_units
from skensemble._data.matrix import Matrix
from skensemble._data.parsed_table import ParsedTable
from skensemble._data.target_sizes import deviations, is_outlier
from skensemble._runtime.jit import Array, kernel
from skensemble._runtime.threads import ThreadPool

_MIN_CATEGORIES_TO_PAIR, _MAX_PAIRED, _MAX_PAIRED_CLASSES = 100, 8, 6
_MAX_CLASSES = 24  # Up to so many get a column each.
_PRIOR_ROWS = 0.1, 100.0
_MOST_LOST = 0.1  # As a share of the rows.


@dataclass(frozen=True)
class EncodingConfig:
    """Which columns get a target encoding, and what it holds."""

    only_if_lost: bool = False  # Only those whose categories trees mostly cannot split on.
    counts: bool = False  # Whether to say how common a category is, roughly.
    pairs: bool = False

    def field(
        self, names: list[str], counts: Array, direct: ColumnEncoding, n_uncounted: int = 0
    ) -> ColumnEncoding:
        """Return the categories to keep statistics of, which are none if the column needs none."""
        kept = learnable(counts, n_uncounted) & np.isnan(direct.codes_of(names)[:-1])
        least = _MOST_LOST * (counts.sum() + n_uncounted) if self.only_if_lost else 0
        return ColumnEncoding.of_categories(names, kept & (counts[kept].sum() > least))


def choose_columns(
    parsed: ParsedTable, encoder: DataEncoder, rows: Array, config: EncodingConfig, n_outputs: int
) -> list[tuple[int, ...]]:
    """Return the columns, and pairs of the widest, that get statistics."""
    counts = {j: found.counts(rows) for j, found in sorted(parsed.categories.items())}
    singles = [
        (j,)
        for j in counts
        if config.field(parsed.categories[j].names, counts[j], encoder.columns[j]).categories
    ]
    sizes = {j: np.count_nonzero(learnable(counts[j])) for j in counts}
    has_pairs = config.pairs and n_outputs <= _MAX_PAIRED_CLASSES
    wide = [j for j, size in sizes.items() if has_pairs and size >= _MIN_CATEGORIES_TO_PAIR]
    widest = sorted(wide, key=lambda j: -sizes[j])[:_MAX_PAIRED]
    return [*singles, *itertools.combinations(sorted(widest), 2)]


def number_categories(
    parsed: ParsedTable, encoder: DataEncoder, positions: list[tuple[int, ...]], rows: Array
) -> tuple[list[TargetEncoding], Array]:
    """Return encodings that have their keys but no values yet, and each row's index in each."""

    @functools.cache
    def numbered(j: int, is_alone: bool) -> tuple[ColumnEncoding, Array]:
        found, direct = parsed.categories[j], encoder.columns[j] if is_alone else ColumnEncoding()
        field = EncodingConfig().field(found.names, found.counts(rows), direct)
        return field, parsed.codes(j, field)

    target_encodings, indices = [], []
    for own in positions:
        own_columns, codes = zip(*(numbered(j, len(own) == 1) for j in own))
        keys = category_keys(own_columns, list(codes))
        distinct, counts = np.unique(keys[rows], return_counts=True)
        kept = distinct[(distinct >= 0) & (counts > 1)]
        target_encodings.append(
            TargetEncoding(own, own_columns, kept, np.empty((kept.size + 1, 0)))
        )
        indices.append(target_encodings[-1].indices(keys))
    return target_encodings, np.column_stack(indices)


@dataclass(frozen=True)
class TargetTransform:
    """Gives the columns whose means per category are wanted, and their weights."""

    n_classes: int
    typical: Array  # Targets of a regression, by which to tell its outliers.

    @classmethod
    def of(cls, rows: Dataset) -> Self:
        return cls(rows.n_classes, rows.y)

    @property
    def centre(self) -> float:
        return 0.0 if self.n_classes else float(np.median(self.typical))

    def __call__(self, rows: Dataset) -> tuple[Array, Array]:
        y, weight = rows.y, rows.weight_or_ones()
        if rows.n_targets > 1:
            return self._of_several(rows), weight
        if self.n_classes > _MAX_CLASSES:  # In a square, a class is known by its row and column.
            side = np.arange(math.isqrt(self.n_classes - 1) + 1)
            flags = [place[:, None] == side for place in divmod(y, side.size)]
            return np.hstack(flags).astype(float), weight
        if self.n_classes > 2:
            return (y[:, None] == np.arange(self.n_classes)).astype(float), weight
        if not self.n_classes:  # One outlier would drown out the means of all other categories.
            usual = self.typical[~is_outlier(self.typical)]
            y = np.where(is_outlier(y, self.typical), y.clip(usual.min(), usual.max()), y)
        return y[:, None].astype(float), weight

    def _of_several(self, rows: Dataset) -> Array:
        """Targets count alike. If there are too many for a column each, they share one by turns."""
        alone = (replace(self, typical=own) for own in self.typical.T)
        columns = np.hstack([own(rows.of_target(k))[0] for k, own in enumerate(alone)])
        columns /= 1.0 if self.n_classes else deviations(columns, rows.weight)
        width = min(rows.n_targets, _MAX_CLASSES)
        return np.column_stack([columns[:, k::width].sum(axis=1) for k in range(width)])


def terms_of(centred: Array, weight: Array) -> Array:
    """Return what is summed per category: 1, w, w × each target, and w × their squares' sum."""
    squares = np.square(centred).sum(axis=1)
    return np.column_stack(
        [np.ones(weight.size), weight, centred * weight[:, None], squares * weight]
    )


def sums_by(index: Array, terms: Array, size: int) -> Array:
    return np.column_stack([np.bincount(index, column, size) for column in terms.T])


def prior_rows(sums: Array) -> float:
    """Estimate the variance within categories over that between them (empirical Bayes).

    Shrunk by so many rows, a mean is the best guess of its category's true one whether it rests on
    few rows or on many. So it means the same for training rows and for new ones.
    """
    return float(np.clip(_analyse_variance(sums[:-1])[0], *_PRIOR_ROWS))


def has_signal(sums: Array) -> bool:
    """Whether a row's category, or how common that is, says anything of its target.

    The last row of `sums` is for the rows without a category.
    """
    by_octave = sums_by(np.append(np.frexp(sums[:-1, 0])[1], 0), sums, 1)
    return _analyse_variance(sums[:-1])[1] or _analyse_variance(by_octave)[1]


def _analyse_variance(sums: Array) -> tuple[float, bool]:
    """Also say whether the means differ by three standard errors more than chance would have it."""
    sums = sums[sums[:, 1] > 0]
    targets = sums[:, 2:-1]
    explained = (np.square(targets).sum(axis=1) / sums[:, 1]).sum()
    n_spare = max(sums[:, 0].sum() - len(sums), 1)
    within = (sums[:, -1].sum() - explained) / n_spare
    between = explained - len(sums) * within
    ratio = within * sums[:, 1].sum() / between if between > 0 else np.inf
    error = within * np.sqrt(2 * len(sums) * (1 + len(sums) / n_spare) / targets.shape[1])
    return ratio, between > 3 * error


def statistics_of(sums: Array, n_rows: Array, prior: float, with_counts: bool) -> Array:
    """Return the shrunk means, after the count's octave. A category of one row is unknown."""
    is_known = n_rows >= 2
    means = sums[:, 2:-1] / (sums[:, 1:2] + prior)
    means[~is_known | (sums[:, 0] == 0)] = 0
    return np.column_stack([np.frexp(n_rows)[1] * is_known, means]) if with_counts else means


def with_values(
    encoding: TargetEncoding, totals: Array, prior: float, with_counts: bool
) -> TargetEncoding:
    values = statistics_of(totals, totals[:, 0], prior, with_counts)
    return replace(encoding, values=values, counts=totals[:, 0].round().astype(np.int64))


class Turns(NamedTuple):
    """The rows in a random order. Those of one turn, such as a group, are blind to each other."""

    rows: Array
    starts: Array

    @classmethod
    def of(cls, turns: Array) -> Self:
        """Take each row's turn."""
        return cls(np.argsort(turns, kind="stable"), np.append(0, np.bincount(turns).cumsum()))


@dataclass(frozen=True)
class Statistics:
    """An encoding, and its columns for the training rows."""

    encoding: TargetEncoding
    earlier: Array  # From the rows before each: to learn from.
    others: Array  # From all other rows: like a new row's, and so fit to score by.

    @classmethod
    def learn(
        cls, encoding: TargetEncoding, indices: Array, terms: Array, turns: Turns, with_counts: bool
    ) -> Self:
        totals = np.zeros((len(encoding.values), terms.shape[1]))
        before, own = np.empty((2, *terms.shape))
        _add_in_turn(indices, np.ascontiguousarray(terms), *turns, totals, before, own)
        prior, others = prior_rows(totals), totals[indices] - own
        return cls(
            with_values(encoding, totals, prior, with_counts),
            statistics_of(before, others[:, 0], prior, with_counts),
            statistics_of(others, others[:, 0], prior, with_counts),
        )


@kernel
def _add_in_turn(
    indices: Array,
    terms: Array,
    rows: Array,
    starts: Array,
    totals: Array,
    before: Array,
    own: Array,
) -> None:
    """Note for each row what its category had `before` its turn, and what its `own` turn added."""
    for turn in range(starts.size - 1):
        together = rows[starts[turn] : starts[turn + 1]]
        for row in together:
            for k in range(terms.shape[1]):
                before[row, k] = totals[indices[row], k]
        for row in together:
            if indices[row] < len(totals) - 1:  # The last is for rows without a category.
                for k in range(terms.shape[1]):
                    totals[indices[row], k] += terms[row, k]
        for row in together:
            for k in range(terms.shape[1]):
                own[row, k] = totals[indices[row], k] - before[row, k]


def with_statistics(
    dataset: Dataset,
    target_encodings: list[TargetEncoding],
    targets: Array,
    weight: Array,
    with_counts: bool,
    keep_all: bool,
    pool: ThreadPool,
) -> tuple[list[TargetEncoding], Dataset]:
    """Take rows whose last columns are indices into the encodings, and put statistics there."""
    table, width = dataset.matrix.unwrap(), dataset.matrix.n_columns - len(target_encodings)
    indices = table[:, width:].toarray() if dataset.matrix.is_sparse else table[:, width:]
    terms = terms_of(targets - np.average(targets, 0, weight), weight / weight.mean())
    units = find_units(dataset)  # The rows' order is by their hashes, so any seed will do.
    by_row = np.random.default_rng(0).permutation(units.max() + 1)[units]
    turns = Turns.of(by_row)

    def learn(k: int) -> tuple[TargetEncoding, Array, Array] | None:
        encoding, own = target_encodings[k], indices[:, k].astype(np.intp)
        if not keep_all and not has_signal(sums_by(own[dataset.rows], terms, len(encoding.values))):
            return None
        found = Statistics.learn(encoding, own[dataset.rows], terms, turns, with_counts)
        earlier, others = found.encoding.values[own], found.encoding.values[own]
        earlier[dataset.rows], others[dataset.rows] = found.earlier, found.others
        return found.encoding, earlier, others

    if not (kept := [*filter(None, pool.each(learn, range(len(target_encodings))))]):
        return [], dataset.on(Matrix.of(table[:, :width]))
    encodings, *blocks = zip(*kept)
    matrix, as_new = pool.each(lambda own: with_columns(table[:, :width], *own), blocks)
    dataset = replace(
        dataset, matrix=matrix, matrix_as_new=as_new, turns=dataset.by_table_row(by_row)
    )
    return [*encodings], dataset


def refreshed(old: TargetEncoding, new: TargetEncoding) -> TargetEncoding:
    """Give each category the statistics of whichever encoding saw more of its rows."""
    rows: dict[tuple[str, ...], tuple[int, Array]] = {}
    for encoding in (old, new):
        assert encoding.counts is not None
        for names, count, values in zip(encoding.combinations(), encoding.counts, encoding.values):
            if names not in rows or count >= rows[names][0]:
                rows[names] = count, values
    columns = tuple(
        replace(a, categories=tuple(sorted({*a.categories, *b.categories})))
        for a, b in zip(old.columns, new.columns)
    )
    known = sorted(rows)  # Which sorts the keys too, as the categories are sorted.
    codes = [field.codes_of([names[k] for names in known])[:-1] for k, field in enumerate(columns)]
    counts, values = map(np.array, zip(*(rows[names] for names in known), (0, new.values[-1])))
    return TargetEncoding(new.positions, columns, category_keys(columns, codes), values, counts)
