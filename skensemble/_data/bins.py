"""Each value as one byte: the number of its bin. Bin 0 is for missing values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skensemble._data.matrix import Matrix, hash_rows, lower_bound, stored
from skensemble._runtime.jit import Array, S, U, inline, kernel, on_demand, step
from skensemble._runtime.seeds import mix
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import aligned_zeros, count_true, load

MAX_BINS = 255
BLOCK = 256  # Rows that are binned, or predicted, side by side.
_GROUP = 16

SAMPLE_ROWS = 200_000
_CELLS_PER_TASK = 2**18
# When one value fills most of a column, the others get at most this many times their share of
# the bins. Wide sparse tables would otherwise have huge histograms of nearly empty bins.
_MAX_ZOOM = 16
# Tails may take one bin in this many. A bin is in a tail if its spread, which is its width times
# the root of its weight, is this many times the typical one.
_TAIL_DIVISOR, _TAIL_SPREAD = 4, 50
_LARGEST = np.finfo(float).max

#: Gives the distinct values of each of some columns.
Summaries = Callable[[list[int]], Iterable["Distinct"]]


@dataclass(frozen=True)
class Bins:
    """The bins of all columns, laid end to end as in a histogram.

    Column j owns ``edges[starts[j] : starts[j + 1]]``: NaN for its missing bin, then each bin's
    inclusive upper edge, the last being infinity.
    """

    edges: Array
    starts: Array
    categorical: Array

    @classmethod
    def of(cls, edges: list[Array], categorical: Array) -> Self:
        starts = np.cumsum([0] + [column.size + 1 for column in edges])
        gaps = starts[:-1] - np.arange(len(edges))
        return cls(np.insert(np.concatenate(edges), gaps, np.nan), starts, categorical)

    def __add__(self, more: Self) -> Self:
        starts = np.append(self.starts, self.starts[-1] + more.starts[1:])
        categorical = np.append(self.categorical, more.categorical)
        return type(self)(np.append(self.edges, more.edges), starts, categorical)

    @property
    def n_categories(self) -> dict[int, int]:
        """The number of categories of each categorical column, by position."""
        sizes = np.diff(self.starts) - 1
        return {int(column): int(sizes[column]) for column in np.flatnonzero(self.categorical)}

    @cached_property
    def zero_bins(self) -> Array:
        """For each column, the bin of the values that a sparse matrix leaves out."""
        negative = np.add.reduceat(self.edges < 0, self.starts[:-1], dtype=np.intp)
        return np.minimum(negative + 1, np.diff(self.starts) - 1).astype(np.uint8)


def learn_bins(
    matrix: Matrix,
    rows: Array,
    weight: Array | None,
    n_categories: dict[int, int],
    max_bins: int,
    pool: ThreadPool,
    sample_size: int | None = None,
) -> Bins:
    """Give each category or distinct value a bin. If they are too many, cut at quantiles."""
    weight = None if weight is None else whole_weights(weight, weight.max())
    everything = sample = _Columns(matrix, rows, weight)
    if rows.size > (sample_size := sample_size or SAMPLE_ROWS):
        picked = in_sample(matrix, rows, sample_size, rows.size, pool)
        sample = _Columns(matrix, rows[picked], None if weight is None else weight[picked])

    def edges_of(part: slice) -> list[Array]:
        return choose_edges(
            range(part.start, part.stop),
            n_categories,
            max_bins,
            sampled=lambda columns: map(sample.distinct, columns),
            complete=None if sample is everything else lambda c: map(everything.distinct, c),
        )

    parts = pool.blocks(edges_of, matrix.n_columns, _CELLS_PER_TASK // rows.size)
    edges = [column for part in parts for column in part]
    return Bins.of(edges, np.isin(np.arange(matrix.n_columns), list(n_categories)))


def choose_edges(
    columns: range,
    n_categories: dict[int, int],
    max_bins: int,
    sampled: Summaries,
    complete: Summaries | None,
) -> list[Array]:
    """Bin columns by their values in a sample of rows. `complete` is None if that is all rows."""
    edges = {j: _category_edges(n_categories[j]) for j in columns if j in n_categories}
    numeric = [j for j in columns if j not in edges]
    for j, found in zip(numeric, sampled(numeric)):
        if found.values.size > max_bins or not complete:
            edges[j] = found.edges(max_bins)
    if complete and (few := [j for j in numeric if j not in edges]):  # It may lack a rare value.
        edges |= {j: found.edges(max_bins) for j, found in zip(few, complete(few))}
    return [edges[j] for j in columns]


def _category_edges(n_categories: int) -> Array:
    edges = np.arange(n_categories) + 0.5
    edges[-1:] = np.inf
    return edges


def whole_weights(weight: Array, largest: float) -> Array:
    """Round weights up to integers, so that their sums are exact."""
    return np.ceil(np.ldexp(weight, 20 - np.frexp(largest)[1])).astype(np.int64)


def in_sample(matrix: Matrix, rows: Array, size: int, n_rows: int, pool: ThreadPool) -> Array:
    """Pick by content, so that neither the order of all `n_rows` nor their division matters."""
    return content_hashes(matrix, rows, pool) <= min(2**64 * size // n_rows, 2**64 - 1)


def content_hashes(matrix: Matrix, rows: Array, pool: ThreadPool) -> Array:
    hashes = np.empty(rows.size, np.uint64)
    pool.blocks(lambda part: hash_rows(matrix, rows[part], hashes[part]), rows.size, 2**13)
    return hashes


@dataclass(frozen=True)
class Distinct:
    """A column's distinct values, ascending, and the whole-number weight of each."""

    values: Array
    weights: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> Self:
        if weights is None or (weights == weights[:1]).all():  # Sorting alone is much quicker.
            values = np.sort(values).astype(float)
            weights = np.ones(values.size, np.int64) if weights is None else weights.copy()
        else:
            order = np.argsort(values)
            values, weights = values[order].astype(float), weights[order]
        count = _merge_equal(values, weights)
        return cls(values[:count], weights[:count])

    def __add__(self, other: Self) -> Self:
        return self.of(np.append(self.values, other.values), np.append(self.weights, other.weights))

    def edges(self, max_bins: int) -> Array:
        """Cut at quantiles, and more finely where a tail would be lumped together."""
        if not self.values.size:
            return np.empty(0)
        lasts = np.empty(max_bins, np.int64)  # The position of each bin's last value.
        count = _cut_evenly(self.weights, lasts)
        if self.values.size > max_bins:
            lasts = self._with_tails(lasts[:count].copy(), max_bins)
            count = lasts.size
        edges = np.full(count, np.inf)
        _midpoints(self.values, lasts[: count - 1], edges)
        return edges

    def _with_tails(self, lasts: Array, max_bins: int) -> Array:
        cuts = np.empty(lasts.size // _TAIL_DIVISOR, np.int64)
        bounds = np.empty((lasts.size + cuts.size, 2), np.int64)
        scratch = np.empty(len(bounds)), np.cumsum(self.weights)
        n_cuts = _cut_tails(self.values, lasts, bounds, *scratch, cuts)
        if lasts.size + n_cuts > max_bins:
            lasts = np.empty(max_bins - n_cuts, np.int64)
            lasts = lasts[: _cut_evenly(self.weights, lasts)]
        return np.union1d(lasts, cuts[:n_cuts])


class _Columns:
    """Some rows of a matrix, read a column at a time."""

    def __init__(self, matrix: Matrix, rows: Array, weights: Array | None) -> None:
        self.matrix, self.rows, self.weights = matrix, rows, weights
        self.values = matrix.unwrap()[rows].tocsc() if matrix.is_sparse else matrix.unwrap()
        self.total = rows.size if weights is None else weights.sum()

    def distinct(self, column: int) -> Distinct:
        if not self.matrix.is_sparse:
            return Distinct.of(self.values[:, column][self.rows], self.weights)
        span = slice(*self.values.indptr[column : column + 2])
        values, positions = self.values.data[span], self.values.indices[span]
        weights = (
            np.ones(values.size, np.int64) if self.weights is None else self.weights[positions]
        )
        if zeros := self.total - weights.sum():
            values, weights = np.append(values, 0), np.append(weights, zeros)
        return Distinct.of(values, weights)


@kernel
def _merge_equal(values: Array, weights: Array) -> int:
    count = 0
    for i in range(values.size):
        if values[i] != values[i]:  # NaN sorts last.
            break
        if count and values[i] == values[count - 1]:
            weights[count - 1] += weights[i]
        else:
            values[count], weights[count] = values[i], weights[i]
            count += 1
    return count


@inline
def midpoint(low: float, high: float) -> float:
    """Return a threshold t with ``low <= t < high``, even for neighbours and infinities."""
    middle = min(low / 2 + high / 2, _LARGEST)  # New finite values stay with the finite ones.
    return middle if low <= middle < high else low


@kernel
def _midpoints(values: Array, lasts: Array, edges: Array) -> None:
    for k in range(lasts.size):
        edges[k] = midpoint(values[lasts[k]], values[lasts[k] + 1])


@kernel
def _cut_evenly(weights: Array, lasts: Array) -> int:
    """Fill `lasts` so that heavy values have their own bins and the rest share evenly."""
    size, max_bins = weights.size, lasts.size
    total = 0
    for weight in weights:
        total += weight
    heavy = total / max_bins
    light_weight, light_bins = total, max_bins
    for weight in weights:
        if weight >= heavy:
            light_weight, light_bins = light_weight - weight, light_bins - 1
    count = filled = 0
    for i in range(size - 1):
        if weights[i] >= heavy:
            close = True
        else:
            filled += weights[i]
            share = max(light_weight / max(light_bins, 1), heavy / _MAX_ZOOM)
            close = weights[i + 1] >= heavy or filled + weights[i + 1] / 2 > share
        if size <= max_bins or (close and count < max_bins - 1):
            lasts[count] = i
            count += 1
            light_weight, light_bins, filled = light_weight - filled, light_bins - (filled > 0), 0
    lasts[count] = size - 1
    return count + 1


@inline
def _spread(values: Array, ranks: Array, first: int, last: int) -> float:
    weight = ranks[last] - (ranks[first - 1] if first else 0)
    return (values[last] / 2 - values[first] / 2) * np.sqrt(weight) if last > first else 0.0


@kernel
def _cut_tails(
    values: Array, lasts: Array, bounds: Array, spreads: Array, ranks: Array, cuts: Array
) -> int:
    """Halve the range of the most spread-out bin, while that is in a tail. Count the `cuts`."""
    size, log_sum, n_wide = lasts.size, 0.0, 0
    for k in range(size):
        bounds[k, 0], bounds[k, 1] = lasts[k - 1] + 1 if k else 0, lasts[k]
        spreads[k] = _spread(values, ranks, bounds[k, 0], bounds[k, 1])
        if 0 < spreads[k] < np.inf:
            log_sum, n_wide = log_sum + np.log(spreads[k]), n_wide + 1
    limit = _TAIL_SPREAD * np.exp(log_sum / max(n_wide, 1))
    for new in range(size, size + cuts.size):
        widest = 0
        for k in range(new):
            widest = k if spreads[k] > spreads[widest] else widest
        if spreads[widest] <= limit:
            return new - size
        first, last = bounds[widest, 0], bounds[widest, 1]
        middle = midpoint(values[first], values[last])
        cuts[new - size] = cut = lower_bound(values, first + 1, last, middle) - 1
        bounds[widest, 1], bounds[new, 0], bounds[new, 1] = cut, cut + 1, last
        spreads[widest] = _spread(values, ranks, first, cut)
        spreads[new] = _spread(values, ranks, cut + 1, last)
    return cuts.size


def apply_bins(matrix: Matrix, bins: Bins, pool: ThreadPool) -> tuple[Array, Array]:
    """Return the bin of each stored value, row after row, and a hash of each row's bins."""
    size = matrix.n_stored
    codes, keys = np.empty(size, np.uint8), np.zeros(matrix.n_rows, np.uint64)

    def work(part: slice) -> None:
        given = matrix, part.start, part.stop, bins.edges, bins.starts
        if matrix.is_sparse:
            _bin_sparse(*given, bins.zero_bins, codes, keys)
        else:
            _bin_dense(*given, edge_tree_room(), np.empty(BLOCK, np.uint8), codes, keys)

    pool.blocks(work, matrix.n_rows, max(BLOCK, _CELLS_PER_TASK * matrix.n_rows // max(size, 1)))
    return codes, keys


def edge_tree_room() -> Array:
    """Return room for `bin_block` to keep a column's edges in groups, and each group's last."""
    return aligned_zeros((_GROUP**2 + _GROUP,), float)


@step
def bin_block(
    matrix: Matrix, first: int, n_rows: int, column: int, edges: Array, tree: Array, codes: Array
) -> None:
    """Bin up to `BLOCK` rows of a dense column, given its edges with the NaN in front.

    One vector comparison finds a value's group of edges, and a second its place in the group.
    """
    for k in range(_GROUP**2):
        tree[k] = edges[U(k + 1)] if k + 1 < edges.size else np.inf
    for group in range(_GROUP):
        tree[_GROUP**2 + group] = tree[_GROUP * group + _GROUP - 1]
    position, step = first * matrix.row_step + column * matrix.column_step, U(matrix.row_step)
    if matrix.singles.size:
        _search_tree(tree, matrix.singles[position:], step, edges.size > 1, codes[:n_rows])
    else:
        _search_tree(tree, matrix.doubles[position:], step, edges.size > 1, codes[:n_rows])


@on_demand
def _search_tree(tree: Array, values: Array, step: int, has_bins: bool, codes: Array) -> None:
    ends = load(tree, _GROUP**2, _GROUP)
    for i in range(codes.size):
        value = values[U(i) * step]
        start = _GROUP * count_true(ends < value)
        codes[i] = (
            start + count_true(load(tree, start, _GROUP) < value) + ((value == value) & has_bins)
        )


@kernel
def _bin_sparse(
    matrix: Matrix,
    start: int,
    stop: int,
    edges: Array,
    starts: Array,
    zero_bins: Array,
    codes: Array,
    keys: Array,
) -> None:
    key_of_zeros = U(0)
    for column in range(matrix.n_columns):
        key_of_zeros += zero_bins[column] * mix(0, column)
    for row in range(start, stop):
        keys[row] = key_of_zeros
        for position in range(matrix.starts[row], matrix.starts[row + 1]):
            column, value = matrix.columns[position], stored(matrix, position)
            low, high = starts[column], starts[column + 1]
            code = 0
            if value == value and high > low + 1:
                code = lower_bound(edges, low + 1, high, value) - low
            codes[position] = code
            keys[row] += U(code - S(zero_bins[column])) * mix(0, column)


@kernel
def _bin_dense(
    matrix: Matrix,
    start: int,
    stop: int,
    edges: Array,
    starts: Array,
    tree: Array,
    block: Array,
    codes: Array,
    keys: Array,
) -> None:
    width = matrix.n_columns
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        for column in range(width):
            column_edges = edges[starts[column] : starts[column + 1]]
            bin_block(matrix, first, count, column, column_edges, tree, block)
            factor = mix(0, column)
            for i in range(count):
                codes[U((first + i) * width + column)] = block[i]
                keys[U(first + i)] += block[i] * factor
