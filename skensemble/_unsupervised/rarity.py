"""What makes a row odd by one column alone: a rare category, a rare gap, or a value in a tail.

An isolation tree sees only a few rows, and most of those samples lack what is rare. So each column
gets one more small tree, which sorts its values into kinds and lowers the score of the rare kinds.
"""

from collections.abc import Iterator

import numpy as np

from skensemble._data.calendar import Calendar
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.matrix import columns_of
from skensemble._runtime.jit import Array
from skensemble._tree.format import NO_CATEGORY_SETS, NODE, Trees

_RARE = 0.125  # As a share of the rows.
_TAIL, _FENCE = 0.01, 1.0  # A value is far out this many ranges past all but these tails.
_LATER = 50 * 365 * 86_400.0  # Later dates are to be expected, for so many seconds.
_PERIODS = {"hour": 24, "weekday": 7}
_HALVINGS = 7  # Of the share of the rows that lie further out, from `_RARE` on.
_MAX_COLUMNS = 1000  # In a wider table, a column without gaps gets no tree.


def rarity_trees(train: Dataset, sample: Dataset, has_fences: bool) -> Iterator[Trees]:
    """The trees' values are minus the `surprise`. Numbers are judged by an unweighted `sample`."""
    assert train.encoder
    yield from _of_categories(train, train.encoder)
    yield from _of_hours_and_weekdays(sample, train.encoder)
    yield from _of_numbers(sample, train.encoder, has_fences)


def _of_categories(train: Dataset, encoder: DataEncoder) -> Iterator[Trees]:
    fields = encoder.columns
    labelled = [j for j, field in fields.items() if field.has_labels]
    for j, codes in zip(labelled, columns_of(train.matrix, train.rows, labelled)):
        counts = np.bincount(codes.astype(np.intp), train.weight, len(fields[j].categories) + 1)
        # The last code stands for values of about a row each, which were too rare to be kept.
        one_row = train.weight_or_ones().mean()
        sizes = np.append(counts[:-1], min([one_row, *counts[:-1]]))
        edges = np.arange(counts.size - 1) + 0.5
        yield from _any_steps(j, edges, -surprise(counts, sizes, one_row), counts)


def _of_hours_and_weekdays(sample: Dataset, encoder: DataEncoder) -> Iterator[Trees]:
    parts = [part for own in encoder.derived if isinstance(own, Calendar) for part in own.parts]
    columns = range(encoder.n_columns, sample.matrix.n_columns)
    for j, part, values in zip(columns, parts, columns_of(sample.matrix, sample.rows, columns)):
        edges = np.nextafter(np.arange(1.0, _PERIODS[part] + 1), 0)
        counts = np.bincount(np.searchsorted(edges, values), minlength=edges.size + 1)
        surprises = np.append(surprise(counts[:-1], counts[:-1], 1), 0)  # A gap is the date's own.
        yield from _any_steps(j, edges, -surprises, counts)


def _of_numbers(sample: Dataset, encoder: DataEncoder, has_fences: bool) -> Iterator[Trees]:
    fields, n_columns = encoder.columns, encoder.n_columns
    measured = [j for j in range(n_columns) if j not in fields or not fields[j].has_labels]
    for j, values in zip(measured, columns_of(sample.matrix, sample.rows, measured)):
        if n_columns > _MAX_COLUMNS and not np.isnan(values).any():
            continue
        ahead = _LATER if j in fields and fields[j].kind == "dates" else 0.0
        edges = np.array([*(_fences(values, ahead) if has_fences else ()), np.inf])
        counts = np.bincount(np.searchsorted(edges, values), minlength=edges.size + 1)
        yield _steps(j, edges, -surprise(counts, counts, 1), counts)


def tail_trees(sample: Dataset) -> Iterator[Trees]:
    """The values are about −log(1/8 ÷ q), where a share q of the rows lies as far out or further.

    A few cuts miss a row that is somewhat high or low in many columns; these add up for it.
    """
    assert sample.encoder
    fields, n_columns = sample.encoder.columns, sample.encoder.n_columns
    others = {j for j, field in fields.items() if field.has_labels or field.kind == "dates"}
    columns = [j for j in range(n_columns) if j not in others and n_columns <= _MAX_COLUMNS]
    shares = _RARE / 2 ** (np.arange(_HALVINGS) + 0.5)
    steps = np.append(-np.log(2) * abs(np.arange(-_HALVINGS, _HALVINGS + 1)), 0)
    for j, values in zip(columns, columns_of(sample.matrix, sample.rows, columns)):
        if (ordered := np.sort(values[np.isfinite(values)]).astype(float)).size:
            ranks = (shares * ordered.size).astype(np.intp)
            lows, highs = np.nextafter(ordered[ranks[::-1]], -np.inf), ordered[-1 - ranks]
            edges = np.concatenate([lows, highs, [np.inf]])
            counts = np.bincount(np.searchsorted(edges, values), minlength=steps.size)
            yield _steps(j, edges, steps, counts)


def surprise(counts: Array, sizes: Array, one_row: float) -> Array:
    """Return for each kind of value log(1/8 ÷ q), or 0 if that is less.

    q is the share of the rows whose value is at most twice as common, so a column in which most
    values are rare has no surprises. A kind has `counts` rows, and each value in it `sizes`.
    """
    order = np.argsort(sizes)
    as_rare = np.cumsum(counts[order])[np.searchsorted(sizes[order], 2 * sizes, "right") - 1]
    shares = (as_rare + one_row) / (counts.sum() + one_row)
    return (4 * np.log(_RARE / shares).clip(0)).round() / 4  # Fewer values make a smaller tree.


def _fences(values: Array, ahead: float) -> tuple[float, ...]:
    if not (finite := values[np.isfinite(values)]).size:
        return ()
    low, high = np.quantile(finite, [_TAIL, 1 - _TAIL], method="nearest").astype(float).tolist()
    return np.nextafter(low - _FENCE * (high - low), -np.inf), high + _FENCE * (high - low) + ahead


def _any_steps(feature: int, edges: Array, values: Array, counts: Array) -> Iterator[Trees]:
    """Yield `_steps` without the edges at which nothing changes, if any are left."""
    firsts = np.flatnonzero(np.append(True, np.diff(values) != 0))
    if firsts.size > 1:
        counts = np.add.reduceat(counts, firsts)
        yield _steps(feature, edges[firsts[1:] - 1], values[firsts], counts)


def _steps(feature: int, edges: Array, values: Array, counts: Array) -> Trees:
    """Return a tree that gives a value up to each edge, and the last one past them or to a gap."""
    nodes, lefts = np.zeros(2 * edges.size + 1, NODE), 2 * np.arange(edges.size) + 1
    nodes["feature"], nodes["category_set"] = feature, -1
    nodes["threshold"][lefts - 1], nodes["left"][lefts - 1] = edges, lefts
    leaves, counts = np.append(lefts, nodes.size - 1), np.maximum(counts, 0.5)
    cover, by_node = np.zeros((2, nodes.size))
    cover[::2], cover[leaves], by_node[leaves] = np.cumsum(counts[::-1])[::-1], counts, values
    tree = Trees.one(nodes, by_node[:, None], cover, np.zeros(nodes.size), NO_CATEGORY_SETS)
    return tree.with_values(tree.averaged_upward(by_node)[:, None])
