"""The compiled growth of one tree of a forest, node by node, and the arrays that it works on."""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, Record, S, U, inline, kernel, step
from skensemble._runtime.seeds import below, draw_next, mix, uniform
from skensemble._runtime.threads import aborted
from skensemble._tree.histogram.binned_rows import ByColumn, locate_column, partition_rows
from skensemble._tree.histogram.fixed_point import Counting, to_mass
from skensemble._tree.splitting.forest import (
    Tally,
    Totals,
    best_prefix,
    class_term,
    count_rows,
    forget,
)
from skensemble._tree.splitting.medians import chain_by_bin, open_medians
from skensemble._tree.splitting.rules import (
    middle_bin,
    missing_go_left,
    sort_by_key,
    threshold_between,
    write_category_set,
)
from skensemble._tree.splitting.several_targets import (
    centre,
    sum_in_bin,
)
from skensemble._tree.splitting.small_nodes import MAX_ROWS, Screen, screen_features

SPAN = np.dtype([("start", "i4"), ("stop", "i4"), ("depth", "i4"), ("split_bin", "i4")])
_BY_CATEGORY, PURE = -1, -2  # In place of a bin.


class Rules(NamedTuple):
    max_features: int
    max_depth: int
    max_leaves: int
    min_rows_to_split: int
    n_classes: int  # 0 for squared error, and for several targets.
    entropy: bool
    random_thresholds: bool
    counting: Counting
    min_weight: float
    min_gain: float
    is_monotonic: bool
    is_exact: bool  # Whether each value has a bin, and `Data.edges` holds those values.


class Data(NamedTuple):
    edges: Array
    starts: Array
    categorical: Array
    signs: Array
    labels: Array  # The class, or the rank of the target.
    targets: Array  # For squared error: less the median.
    weight: Array


class Rows(NamedTuple):
    rows: Array
    spare: Array
    by_row: Array  # Each row's weighted target and mass.
    pairs: Array  # The same for the rows of the current node, in their order.
    features: Array
    present: Array  # The classes in the current node, and each class's position among them, or -1.
    position_of: Array
    screen: Screen


class Tree(NamedTuple):
    nodes: Array
    spans: Array
    values: Array
    cover: Array
    gain: Array
    category_sets: Array
    waiting: Array


@kernel
def enlist(
    data: Data, draws: Array, y_scale: float, w_scale: float, count_bits: int, rows: Rows
) -> tuple[int, int]:
    """List the drawn rows. Return their number and their weight."""
    count, total = U(0), 0
    for row in range(draws.size):
        weight = data.weight[row] * draws[row]
        pair = rows.by_row[row]
        pair.g = S(data.targets[row] * weight * y_scale) if data.targets.size else 0
        pair.mass = to_mass(weight * w_scale, count_bits)
        rows.rows[count] = row
        count += U(draws[row] > 0)
        total += (pair.mass >> count_bits) * (draws[row] > 0)
    return S(count), total


@inline
def _sum_targets(data: Data, rules: Rules, rows: Rows, here: Array) -> tuple[Totals, bool]:
    target = mass = differences = 0
    first = data.labels[here[0]]
    for k in range(here.size):
        pair = rows.by_row[here[k]]
        rows.pairs[k].g, rows.pairs[k].mass = pair.g, pair.mass
        target, mass = target + pair.g, mass + pair.mass
        differences |= data.labels[here[k]] ^ first
    return Totals(
        target, mass, S(0), rules.entropy, rules.counting, rules.min_weight
    ), differences == 0


@inline
def _sum_classes(
    data: Data, rules: Rules, rows: Rows, here: Array, class_totals: Array, shares: Array
) -> tuple[Totals, bool]:
    """Renumber the classes that are present from 0, and write down each one's share."""
    bits, n_present, mass = rules.counting.bits, 0, 0
    for k in range(here.size):
        label, row_mass = U(data.labels[here[k]]), rows.by_row[here[k]].mass
        if rows.position_of[label] < 0:
            rows.position_of[label], rows.present[n_present] = n_present, label
            class_totals[n_present] = 0
            n_present += 1
        position = rows.position_of[label]
        rows.pairs[k].g, rows.pairs[k].mass = position, row_mass
        class_totals[U(position)] += row_mass >> bits
        mass += row_mass
    for k in range(shares.size):
        shares[k] = 0
    for position in range(n_present):
        shares[rows.present[position]] = class_totals[position] / (mass >> bits)
        rows.position_of[rows.present[position]] = -1
    if n_present != 2 or rules.entropy:
        return Totals(
            S(0), mass, n_present, rules.entropy, rules.counting, rules.min_weight
        ), n_present == 1
    for k in range(here.size):  # Two classes are left, so squared error serves.
        rows.pairs[k].g *= rows.pairs[k].mass >> bits
    return Totals(
        class_totals[1], mass, S(0), rules.entropy, rules.counting, rules.min_weight
    ), False


@inline
def _arrange(
    attempt: int,
    size: int,
    categorical: bool,
    key: int,
    rules: Rules,
    totals: Totals,
    tally: Tally,
) -> None:
    """Order the occupied bins for one more search among their prefixes."""
    order = tally.order
    if categorical:
        for k in range(size):
            b = order[k]
            weight = tally.pairs[b].mass >> totals.counting.bits
            if rules.random_thresholds:
                tally.keys[k] = uniform(key, 2 + b)
            elif totals.n_classes:
                tally.keys[k] = tally.by_class[b * totals.n_classes + attempt] / weight
            elif tally.several.n_targets > 1:
                tally.keys[k] = sum_in_bin(tally.several, b, attempt) / weight
            else:
                tally.keys[k] = tally.pairs[b].g / weight
        sort_by_key(tally.keys, order, size)
    elif attempt:  # The missing bin goes from the front to the back.
        for k in range(size - 1):
            order[k] = order[k + 1]
        order[size - 1] = 0


@inline
def _search_feature(
    feature: int,
    sign: int,
    size: int,
    key: int,
    data: Data,
    rules: Rules,
    totals: Totals,
    tally: Tally,
    to_beat: float,
    node: Record,
    span: Record,
    category_set: Array,
) -> float:
    """Make the feature's best split the node's if it beats the score. Return the best score."""
    order, categorical = tally.order, data.categorical[feature]
    has_missing = order[0] == 0
    # Categories are sorted once per class or target. Missing numbers are tried left, then right.
    n_orders = max(totals.n_classes, tally.several.n_targets)
    first, last, only = 0, n_orders if categorical else 1 + has_missing, 0
    if rules.random_thresholds:
        first = 0 if categorical else below(key, 0, last)
        last = first + 1
    for attempt in range(first, last):
        _arrange(attempt, size, categorical, key, rules, totals, tally)
        if rules.random_thresholds:
            only = _random_prefix(order[:size], categorical, key)
        score, n_left, left_mass = best_prefix(order[:size], only, sign, to_beat, totals, tally)
        if score <= to_beat:
            continue
        to_beat, node.feature = score, feature
        start, n_bins = data.starts[feature], data.starts[feature + 1] - data.starts[feature]
        if categorical:
            span.split_bin = _BY_CATEGORY
            node.missing_left = write_category_set(
                category_set, n_bins, order[:size], n_left, left_mass, totals.mass
            )
            continue
        low, high, edges = order[n_left - 1], order[n_left], data.edges[start:]
        node.missing_left = missing_go_left(has_missing, attempt == 0, left_mass, totals.mass)
        if low == 0 or high == 0:  # Missing against present.
            high, node.missing_left = n_bins, False
        span.split_bin = middle_bin(low, high, n_bins)
        node.threshold = (
            threshold_between(edges, low, high, n_bins) if rules.is_exact else edges[span.split_bin]
        )
    return to_beat


@step
def _random_prefix(order: Array, categorical: bool, key: int) -> int:
    """Split at a random bin between the lowest and the highest that are occupied."""
    low, high = S(order[0] == 0), order.size - 1 - (order[-1] == 0)
    if categorical or low >= high:
        return 1 + below(key, 1, order.size - 1)
    split_bin = order[low] + below(key, 1, order[high] - order[low])
    while order[low] <= split_bin:
        low += 1
    return low


@inline
def _open_node(
    index: int,
    columns: ByColumn,
    data: Data,
    rules: Rules,
    rows: Rows,
    tally: Tally,
    tree: Tree,
    key: int,
) -> bool:
    """Sum a new node and find its best split. Return whether it has one."""
    node, span = tree.nodes[index], tree.spans[index]
    here, has_several = rows.rows[span.start : span.stop], tally.several.n_targets > 1
    if rules.n_classes:
        totals, pure = _sum_classes(data, rules, rows, here, tally.class_totals, tree.values[index])
    else:
        totals, pure = _sum_targets(data, rules, rows, here)
    weight = float(totals.mass >> rules.counting.bits)
    is_absolute, error = tally.medians.rows.size > 0, 0.0
    if has_several:
        centre(here, rows.pairs, rules.counting.bits, tally.several, tree.values[index])
    elif is_absolute:
        bits, medians = rules.counting.bits, tally.medians
        tree.values[index, 0], error = open_medians(here, data.targets, rows.pairs, bits, medians)
    elif not rules.n_classes:
        tree.values[index, 0] = totals.target / weight
    node.left, span.split_bin = 0, PURE if pure else 0
    tree.cover[index], tree.gain[index] = weight, 0
    if pure or span.depth >= rules.max_depth or here.size < rules.min_rows_to_split:
        return False

    best, n_features, n_screened = -np.inf, rows.features.size, 0
    is_plain = not (
        rules.random_thresholds or rules.counting.bits or rules.min_weight or totals.n_classes
    )
    # Two classes are numbered in the order in which the node's rows have them.
    turn = -1 if rules.n_classes and rows.present[0] else 1
    if (
        is_plain
        and not (rules.entropy or rules.is_monotonic or is_absolute)
        and 2 < here.size <= MAX_ROWS
    ):
        n_screened = min(rules.max_features, n_features)
        for tried in range(n_screened):
            draw_next(rows.features, tried, n_features, key)
        drawn = rows.features[:n_screened]
        screen_features(
            columns, here, rows.pairs, drawn, data.categorical, tally.several, rows.screen
        )
    for tried in range(n_features):
        # Any split of two rows is perfect.
        if (tried >= rules.max_features or here.size == 2) and best > -np.inf:
            break
        if tried >= n_screened:
            draw_next(rows.features, tried, n_features, key)
        elif not rows.screen.wanted[tried]:
            continue
        feature = rows.features[tried]
        column = columns.dense[locate_column(columns, feature, here) :]
        size = count_rows(column, here, rows.pairs, totals, tally)
        if size > 1 and is_absolute:
            chain_by_bin(column, here, tally.order[:size], tally.medians)
        if size > 1:
            best = _search_feature(
                feature,
                turn * data.signs[feature],
                size,
                mix(key, -1 - tried),
                data,
                rules,
                totals,
                tally,
                best,
                node,
                span,
                tree.category_sets[index],
            )
        forget(size, totals, tally)

    unsplit = -error * weight if is_absolute else class_term(totals.target, weight, rules.entropy)
    for label in range(totals.n_classes):
        unsplit += class_term(tally.class_totals[label], weight, rules.entropy)
    as_squared_error = rules.n_classes and not totals.n_classes
    tree.gain[index] = max(best - unsplit / weight, 0.0) * (2 if as_squared_error else 1)
    node.category_set = index if span.split_bin == _BY_CATEGORY else -1
    return best > -np.inf and tree.gain[index] >= rules.min_gain


@kernel
def grow_tree(
    columns: ByColumn,
    data: Data,
    rules: Rules,
    rows: Rows,
    n_drawn: int,
    tally: Tally,
    tree: Tree,
    key: int,
    signals: Array,
) -> int:
    """Grow a tree and return its size."""
    spans, waiting = tree.spans, tree.waiting
    spans[0].start, spans[0].stop, spans[0].depth = 0, n_drawn, 0
    n_opened, size, n_waiting = 0, 1, 0
    while True:
        for index in range(n_opened, size):
            waiting[n_waiting] = index
            n_waiting += _open_node(index, columns, data, rules, rows, tally, tree, mix(key, index))
        if n_waiting == 0 or size >= 2 * rules.max_leaves - 1 or aborted(signals):
            return size
        pick = n_waiting = n_waiting - 1
        if rules.max_leaves < n_drawn:  # Not all will be split, so the best go first.
            for k in range(n_waiting):
                if tree.gain[waiting[k]] > tree.gain[waiting[pick]]:
                    pick = k
        parent = waiting[pick]
        waiting[pick] = waiting[n_waiting]

        node, span = tree.nodes[parent], spans[parent]
        here = rows.rows[span.start : span.stop]
        column = columns.dense[locate_column(columns, node.feature, here) :]
        split_bin, missing_left, category_set = (
            S(span.split_bin),
            S(node.missing_left),
            tree.category_sets[parent],
        )
        middle = span.start + partition_rows(
            column, S(1), split_bin, missing_left, category_set, here, rows.spare
        )
        left, right = spans[size], spans[size + 1]
        left.start, left.stop, right.start, right.stop = span.start, middle, middle, span.stop
        left.depth = right.depth = span.depth + 1
        node.left, n_opened, size = size, size, size + 2
