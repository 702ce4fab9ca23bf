"""The best split of one column, for a second-order loss.

A column arrives as its cumulative histogram: ``sums[b]`` holds the gradient and the mass of bins 0
to b. Every method of growing builds one of these, and all use this search.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, Record, S, U, inline, on_demand, step
from skensemble._runtime.seeds import below
from skensemble._runtime.vectors import count_lanes, lane, where
from skensemble._tree.format import CATEGORY_SET_BYTES
from skensemble._tree.histogram.cells import (
    CELL,
    in_bin,
    is_wide,
    pairs_in,
    reorder,
    set_sums,
    starting_with,
    sums_of,
)
from skensemble._tree.histogram.fixed_point import Counting, Totals, Units, bits_of, to_float
from skensemble._tree.splitting.rules import (
    missing_go_left,
    sort_by_key,
    write_category_set,
)
from skensemble._tree.splitting.vector import score_each, summed_score


def split_type(cell: Any) -> Any:
    """A split starts with the sums of its left child."""
    fields: list[Any] = [
        ("score", "f8"),  # Of the two children together.
        ("threshold", "f8"),
        ("feature", "i4"),  # -1 while there is no split.
        ("split_bin", "i4"),  # The last bin that goes left; -1 for a categorical split.
        ("missing_left", "i4"),
        ("categories", "u1", CATEGORY_SET_BYTES),
    ]
    return starting_with(cell, fields)


SPLIT = split_type(CELL)


class Penalties(NamedTuple):
    """What a split must pay and satisfy, in the integer units of the tree's gradients."""

    l2: float
    l1: float
    min_gain: float
    max_step: float
    min_hessian: int
    counting: Counting
    category_smoothing: float  # Added to a category's Hessian when they are sorted.
    category_cost: float  # Taken off a categorical split's score for each one past the second.
    random_thresholds: bool  # Whether a numeric column offers a random threshold, not its best.


class Rules(NamedTuple):
    """The same in the units of the loss, which stay as they are from tree to tree."""

    l2: float
    l1: float
    min_gain: float
    max_step: float
    min_hessian: float
    min_share: float
    category_smoothing: float
    category_cost: float
    counting: Counting
    random_thresholds: bool


@inline
def penalties_for(rules: Rules, units: Units, totals: Totals) -> Penalties:
    hessian = totals.mass >> rules.counting.bits
    min_hessian = max(rules.min_hessian / units.hessian, rules.min_share * hessian)
    squares = math.ldexp(float(totals.squares), 2 * units.square_shift)
    return Penalties(
        rules.l2 / units.hessian,
        rules.l1 / units.gradient,
        rules.min_gain / units.gradient * units.hessian / units.gradient,
        rules.max_step / (units.gradient / units.hessian),
        min(math.ceil(min(min_hessian, 2.0**62)), 2**62 - 1),
        rules.counting,
        rules.category_smoothing * hessian / totals.n_rows,
        rules.category_cost * squares / hessian,
        rules.random_thresholds,
    )


class Scratch(NamedTuple):
    scores: Array
    keys: Array
    order: Array
    sums: Array

    @classmethod
    def of(cls, max_bins: int, cell: Any = CELL) -> "Scratch":
        size = max(max_bins, 257)
        return cls(np.empty(size), np.empty(257), np.empty(257, np.int64), np.empty(257, cell))


@inline
def _shrunk(g: int, l1: float) -> float:
    """Soft-threshold the gradient, and drop its sign."""
    return max(abs(to_float(g)) - l1, 0.0)


@inline
def _curvature(mass: int, penalties: Penalties) -> float:
    return to_float(U(mass) >> U(penalties.counting.bits)) + penalties.l2


@inline
def leaf_value(g: int, mass: int, node: Record, penalties: Penalties) -> float:
    """w = -G / (H + λ), kept within the node's bounds."""
    value = _shrunk(g, penalties.l1) / _curvature(mass, penalties)
    return min(max(-value if g > 0 else value, node.lower), node.upper)


@inline
def leaf_score(g: int, mass: int, value: float, penalties: Penalties) -> float:
    """Twice the fall in the loss when the leaf predicts `value`: G² / (H + λ) at its best."""
    linear = to_float(g) * value + penalties.l1 * abs(value)
    return -2 * linear - _curvature(mass, penalties) * value * value


@inline
def is_enough(mass: int, penalties: Penalties, children: int) -> bool:
    bits, mask, least = penalties.counting
    return (mass & mask >= children * least) & (mass >> bits >= children * penalties.min_hessian)


@inline
def _allowed_bins(
    sums: Array, mass_out: int, mass_all: int, penalties: Penalties
) -> tuple[int, int]:
    """Return the first bin that leaves enough on its left, and the first that starves its right."""
    first, stop, span = 0, 0, sums.size
    while span > 1:  # Two binary searches at once.
        half = span >> 1
        left, right = sums[U(first + half)].mass - mass_out, sums[U(stop + half)].mass - mass_out
        first = where(is_enough(left, penalties, 1), first, first + half)
        stop = where(is_enough(mass_all - right, penalties, 1), stop + half, stop)
        span -= half
    return first + 1, stop + 1


@inline
def _may_beat(
    sums: Array, g_out: int, mass_out: int, node: Record, to_beat: float, penalties: Penalties
) -> bool:
    """Rule a column out without a division, as most can be. Rounding errs towards true.

    With the penalised Hessians L + R = T, the score is G²/T + (G_L − L G/T)² T / (L R).
    """
    total = _curvature(node.mass, penalties) + penalties.l2
    mean = to_float(node.g) / total
    bar, most = (to_beat * (1 - 1e-12) - mean * to_float(node.g)) / total, total * (1 - 1e-9)
    may_win = bar <= 0
    for i in range(sums.size):
        left = _curvature(sums[i].mass - mass_out, penalties)
        excess = to_float(sums[i].g - g_out) - mean * left
        may_win |= excess * excess > bar * left * (most - left)
    return may_win


@inline
def _is_unconstrained(node: Record, sign: int, penalties: Penalties) -> bool:
    return (sign == 0) & (penalties.l1 == 0) & (node.lower == -np.inf) & (node.upper == np.inf)


@inline
def _score(g: int, mass: int, g_all: int, mass_all: int, penalties: Penalties) -> float:
    """Return G_L² / (H_L + λ) + G_R² / (H_R + λ), with one division."""
    gl, gr = to_float(g), to_float(g_all - g)
    hl, hr = _curvature(mass, penalties), _curvature(mass_all - mass, penalties)
    return (gl * gl * hr + gr * gr * hl) / (hl * hr)


@inline
def _constrained_score(g: int, mass: int, node: Record, sign: int, penalties: Penalties) -> float:
    left = leaf_value(g, mass, node, penalties)
    right = leaf_value(node.g - g, node.mass - mass, node, penalties)
    score = leaf_score(g, mass, left, penalties)
    score += leaf_score(node.g - g, node.mass - mass, right, penalties)
    return score if sign * (right - left) >= 0 else 0.0


@on_demand
def _score_constrained(
    sums: Array,
    g_out: int,
    mass_out: int,
    node: Record,
    sign: int,
    penalties: Penalties,
    scores: Array,
) -> None:
    for i in range(sums.size):
        g, mass = sums[i].g - g_out, sums[i].mass - mass_out
        scores[i] = _constrained_score(g, mass, node, sign, penalties)


@step
def _best_threshold(
    sums: Array,
    skip_missing: bool,
    node: Record,
    sign: int,
    to_beat: float,
    penalties: Penalties,
    scores: Array,
) -> tuple[float, int]:
    """Score each allowed threshold. Return the best score, and the bin that `scores` starts with.

    A score under `to_beat` may be 0.
    """
    g_out, mass_out = sums[0].g * skip_missing, sums[0].mass * skip_missing
    g_all, mass_all = node.g, node.mass
    first, stop = _allowed_bins(sums, mass_out, mass_all, penalties)
    missing, sums, count = sums[0], sums[first:], max(stop - first, 0)
    best = 0
    if is_wide(node):
        out, bits = sums_of(missing) * S(skip_missing), penalties.counting.bits
        score_each(sums[:count], out, node, bits, penalties.l2, scores)
    elif _is_unconstrained(node, sign, penalties):
        count *= _may_beat(sums[:count], g_out, mass_out, node, to_beat, penalties)
        for i in range(count):
            g, mass = sums[i].g - g_out, sums[i].mass - mass_out
            scores[i] = _score(g, mass, g_all, mass_all, penalties)
    else:
        _score_constrained(sums[:count], g_out, mass_out, node, sign, penalties, scores)
    for i in range(count):
        best = max(best, bits_of(scores[i]))
    return S(best).view(np.float64), first


@inline
def _find(scores: Array, score: float) -> int:
    position = 0
    while scores[U(position)] != score:
        position += 1
    return position


@on_demand
def search_numbers(
    sums: Array,
    feature: int,
    sign: int,
    node: Record,
    penalties: Penalties,
    scores: Array,
    best: Record,
) -> None:
    """Improve on `best` if possible. A `sign` of ±1 makes the prediction rise or fall."""
    if penalties.random_thresholds:
        _search_at_random(sums, feature, sign, node, penalties, best)
        return
    has_missing = sums[0].mass > 0
    for missing_left in range(1 + has_missing):
        score, first = _best_threshold(
            sums, not missing_left, node, sign, best.score, penalties, scores
        )
        if score > best.score:
            split_bin = first + _find(scores, score)
            best.score, best.feature, best.split_bin = score, feature, split_bin
            set_sums(best, sums_of(sums[split_bin]) - sums_of(sums[0]) * (1 - missing_left))
            best.missing_left = missing_go_left(has_missing, missing_left > 0, best.mass, node.mass)


@inline
def draw_threshold(
    node: Record, feature: int, n_bins: int, lowest: int, highest: int, has_missing: bool
) -> int:
    """Draw a bin from the range that the node's values occupy. The last splits off missing ones."""
    drawn = lowest + below(node.key, 4 + feature, highest - lowest + has_missing)
    return where(drawn == highest, n_bins - 1, drawn)


@inline
def try_threshold(
    feature: int,
    split_bin: int,
    up_to: Array,
    missing: Array,
    sign: int,
    node: Record,
    penalties: Penalties,
    best: Record,
) -> None:
    """Improve on `best` if possible, given the sums of bins 0 to `split_bin` and of bin 0."""
    has_missing = lane(missing, 1) > 0
    for missing_left in range(1 + has_missing):
        left = up_to if missing_left else up_to - missing
        g, mass = lane(left, 0), lane(left, 1)
        if is_wide(node):
            score = summed_score(left, node, penalties.counting.bits, penalties.l2)
        elif _is_unconstrained(node, sign, penalties):
            score = _score(g, mass, node.g, node.mass, penalties)
        else:
            score = _constrained_score(g, mass, node, sign, penalties)
        is_allowed = is_enough(mass, penalties, 1) & is_enough(node.mass - mass, penalties, 1)
        if is_allowed & (score > best.score):
            best.score, best.feature, best.split_bin = score, feature, split_bin
            set_sums(best, left)
            best.missing_left = missing_go_left(has_missing, missing_left > 0, mass, node.mass)


@on_demand
def _search_at_random(
    sums: Array, feature: int, sign: int, node: Record, penalties: Penalties, best: Record
) -> None:
    lowest, highest = next_occupied(sums, 0), sums.size - 1
    if lowest <= highest:
        while sums[highest - 1].mass == sums[highest].mass:
            highest -= 1
        cut = draw_threshold(node, feature, sums.size, lowest, highest, sums[0].mass > 0)
        up_to, missing = sums_of(sums[cut]), sums_of(sums[0])
        try_threshold(feature, cut, up_to, missing, sign, node, penalties, best)


@inline
def next_occupied(sums: Array, split_bin: int) -> int:
    """Return the first bin after `split_bin` that holds a row, or the number of bins."""
    after = split_bin + 1
    while after < sums.size and sums[after].mass == sums[split_bin].mass:
        after += 1
    return after


@on_demand
def search_categories(
    sums: Array, feature: int, node: Record, penalties: Penalties, scratch: Scratch, best: Record
) -> None:
    """Improve on `best` if possible. The best categories are a prefix in the order of G / H.

    Wide cells have no such order, so that of each pair is tried.
    """
    scores, keys, order, ranked = scratch
    for pair in range(count_lanes(sums_of(node)) // 2):
        size = 0
        for category in range(sums.size):
            gs, hessians = pairs_in(in_bin(sums, category), penalties.counting.bits)
            if lane(hessians, pair):
                keys[size] = lane(gs, pair) / (lane(hessians, pair) + penalties.category_smoothing)
                order[size], size = category, size + 1
        sort_by_key(keys, order, size)
        reorder(sums, order[:size], ranked)
        score, first = _best_threshold(
            ranked[: size + 1], False, node, S(0), best.score, penalties, scores
        )
        charged = score - penalties.category_cost * max(size - 2, 0)
        if charged > best.score:
            n_left = first + _find(scores, score)
            best.score, best.feature, best.split_bin = charged, feature, -1
            set_sums(best, sums_of(ranked[n_left]))
            best.missing_left = write_category_set(
                best.categories, sums.size, order[:size], n_left, best.mass, node.mass
            )
