"""The best split of one column in a forest's tree, at a cost that follows the node's size.

Most nodes of a deep tree are tiny, so only the occupied bins are visited. Squared error and
two-class Gini are the same problem, Σ S²/W, and need one pair of integers per bin. More classes,
or entropy, need a weight for each class that is present in the node.
"""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.intrinsics import trailing_zeros
from skensemble._runtime.jit import Array, S, U, inline, on_demand
from skensemble._tree.histogram.cells import CELL, add_to
from skensemble._tree.histogram.fixed_point import Counting
from skensemble._tree.splitting.medians import Medians, measure_sides
from skensemble._tree.splitting.several_targets import (
    TargetSums,
    add_by_bin,
    clear_bins,
    entropy_prefixes,
    square_prefixes,
)

BYTE_BINS = 256


class Tally(NamedTuple):
    """Sums per bin. `forget` leaves them all zero again."""

    pairs: Array  # Target sum and mass.
    by_class: Array
    occupied: Array  # A bit for each bin.
    occupied_words: Array  # And one for each word of those, if there are more than `BYTE_BINS`.
    order: Array  # The occupied bins.
    keys: Array
    class_totals: Array
    class_left: Array
    several: TargetSums
    medians: Medians

    @classmethod
    def of(cls, n_bins: int, n_classes: int, several: TargetSums, medians: Medians) -> "Tally":
        def zeros(size: int) -> Array:
            return np.zeros(size, np.int64)

        n_words = n_bins // 64 + 1
        return cls(
            np.zeros(n_bins, CELL),
            zeros(n_bins * n_classes),
            np.zeros(n_words, np.uint64),
            np.zeros((n_words // 64 + 1) * (n_bins > BYTE_BINS), np.uint64),
            zeros(n_bins + 1),
            np.empty(BYTE_BINS + 1),
            zeros(n_classes),
            zeros(n_classes),
            several,
            medians,
        )


class Totals(NamedTuple):
    """The node being split."""

    target: int
    mass: int
    n_classes: int  # 0 when pairs are enough.
    entropy: bool  # Of classes; or for a target of numbers, Poisson deviance.
    counting: Counting
    min_weight: float


@inline
def count_rows(column: Array, rows: Array, pairs: Array, totals: Totals, tally: Tally) -> int:
    """Tally a node's rows and list the occupied bins in ascending order. Return how many.

    With classes, the first of a row's pair is its class.
    """
    n_classes, occupied = U(totals.n_classes), tally.occupied
    is_small = rows.size < 96  # Otherwise it is quicker to look through all bins afterwards.
    for k in range(rows.size):
        b, target, mass = U(column[rows[k]]), pairs[k].g, pairs[k].mass
        add_to(tally.pairs, b, target, mass)
        if n_classes:
            tally.by_class[b * n_classes + U(target)] += mass >> totals.counting.bits
        if is_small:
            _set_bit(occupied, b)
    add_by_bin(column, rows, tally.several)
    if tally.occupied_words.size:
        return _list_among_many(column, rows, occupied, tally.occupied_words, tally.order)
    size = U(0)
    if is_small:
        for word in range(BYTE_BINS // 64):
            size = _take_bits(occupied, word, tally.order, size)
    else:
        for code in range(BYTE_BINS):
            tally.order[size] = code
            size += U(tally.pairs[code].mass != 0)
    return S(size)


@inline
def _set_bit(words: Array, bit: int) -> None:
    words[bit >> U(6)] |= U(1) << (bit & U(63))


@inline
def _take_bits(words: Array, word: int, out: Array, size: int) -> int:
    """Clear a word, append the numbers of its bits to `out`, and return the new size of that."""
    mask, words[word] = words[word], 0
    while mask:
        out[size] = 64 * word + trailing_zeros(mask)
        mask &= mask - U(1)
        size += U(1)
    return size


@on_demand
def _list_among_many(column: Array, rows: Array, bits: Array, words: Array, order: Array) -> int:
    for row in rows:
        _set_bit(bits, U(column[row]))
        _set_bit(words, U(column[row]) >> U(6))
    size = U(0)
    for group in range(words.size):
        while words[group]:
            size = _take_bits(bits, 64 * group + trailing_zeros(words[group]), order, size)
            words[group] &= words[group] - U(1)
    return S(size)


@inline
def forget(size: int, totals: Totals, tally: Tally) -> None:
    clear_bins(tally.order[:size], tally.several)
    for k in range(size):
        b = U(tally.order[k])
        tally.pairs[b].g = tally.pairs[b].mass = 0
        for label in range(totals.n_classes):
            tally.by_class[b * U(totals.n_classes) + U(label)] = 0


@inline
def _is_allowed(left_mass: int, rise: float, totals: Totals) -> bool:
    """Whether the children are in order, and have the rows and the weight that a leaf needs."""
    (bits, mask, least), rest = totals.counting, totals.mass - left_mass
    has_rows = left_mass & mask >= least and rest & mask >= least
    return rise >= 0 and has_rows and float(min(left_mass, rest) >> bits) >= totals.min_weight


@inline
def best_prefix(
    order: Array, only: int, sign: int, to_beat: float, totals: Totals, tally: Tally
) -> tuple[float, int, int]:
    """Return the best score for sending the first bins of `order` left, their number and mass.

    If `only` is not 0, no other number of bins is considered. With a `sign`, the mean, or the
    second class's share, may only rise (1) or fall (-1) from left to right.
    """
    if len(tally.several.bands):
        return _best_prefix_of_several(order, only, to_beat, totals, tally.pairs, tally.several)
    if tally.medians.rows.size:
        return _best_absolute_prefix(order, only, sign, totals, tally.pairs, tally.medians)
    if totals.n_classes:
        return _best_class_prefix(
            order,
            only,
            sign,
            totals,
            tally.pairs,
            tally.by_class,
            tally.class_totals,
            tally.class_left,
        )
    if totals.entropy:
        return _best_poisson_prefix(order, only, sign, totals, tally.pairs)
    bits = totals.counting.bits
    best, best_size, best_mass = to_beat, 0, 0
    target = mass = 0
    for k in range(order.size - 1):
        cell = tally.pairs[U(order[k])]
        target, mass = target + cell.g, mass + cell.mass
        rest = totals.mass - mass
        sl, sr = float(target), float(totals.target - target)
        wl, wr = float(mass >> bits), float(rest >> bits)
        above, below = sl * sl * wr + sr * sr * wl, wl * wr
        is_better = above > best * below and above / below > best  # Most are spared the division.
        if (
            is_better
            and _is_allowed(mass, sign * (sr * wl - sl * wr), totals)
            and only in (0, k + 1)
        ):
            best, best_size, best_mass = above / below, k + 1, mass
    return best, best_size, best_mass


@on_demand
def _best_poisson_prefix(
    order: Array, only: int, sign: int, totals: Totals, pairs: Array
) -> tuple[float, int, int]:
    """The score is Σ S log(S/W), as for one class under entropy. No child may predict 0."""
    bits = totals.counting.bits
    best, best_size, best_mass, sl, mass = -np.inf, 0, 0, 0, 0
    for k in range(order.size - 1):
        cell = pairs[U(order[k])]
        sl, mass = sl + cell.g, mass + cell.mass
        sr, wl, wr = totals.target - sl, float(mass >> bits), float((totals.mass - mass) >> bits)
        score = class_term(sl, wl, True) / wl + class_term(sr, wr, True) / wr
        is_better = score > best and min(sl, sr) > 0
        if (
            is_better
            and _is_allowed(mass, sign * (sr * wl - sl * wr), totals)
            and only in (0, k + 1)
        ):
            best, best_size, best_mass = score, k + 1, mass
    return best, best_size, best_mass


@on_demand
def _best_absolute_prefix(
    order: Array, only: int, sign: int, totals: Totals, pairs: Array, medians: Medians
) -> tuple[float, int, int]:
    """The score is minus the children's absolute errors."""
    measure_sides(order, medians)
    best, best_size, best_mass, mass = -np.inf, 0, 0, 0
    for k in range(order.size - 1):
        mass += pairs[U(order[k])].mass
        left, right = medians.sides[0, k], medians.sides[1, k]
        score, rise = -(left.error + right.error), sign * (right.median - left.median)
        if score > best and _is_allowed(mass, rise, totals) and only in (0, k + 1):
            best, best_size, best_mass = score, k + 1, mass
    return best, best_size, best_mass


@on_demand
def _best_prefix_of_several(
    order: Array, only: int, to_beat: float, totals: Totals, pairs: Array, sums: TargetSums
) -> tuple[float, int, int]:
    bits = totals.counting.bits
    best, best_size, best_mass, mass, weight = to_beat, 0, 0, 0, float(totals.mass >> bits)
    if totals.entropy:
        entropy_prefixes(order, pairs, bits, weight, sums)
    else:
        square_prefixes(order, sums)
    for k in range(order.size - 1):
        mass += pairs[U(order[k])].mass
        rest = totals.mass - mass
        wl, wr = float(mass >> bits), float(rest >> bits)
        below = 1.0 if totals.entropy else wl * wr * (1 / weight)
        is_better = sums.scores[U(k)] > best * below and sums.scores[U(k)] / below > best
        if is_better and _is_allowed(mass, 0.0, totals) and only in (0, k + 1):
            best, best_size, best_mass = sums.scores[U(k)] / below, k + 1, mass
    return best, best_size, best_mass


@on_demand
def _best_class_prefix(
    order: Array,
    only: int,
    sign: int,
    totals: Totals,
    pairs: Array,
    by_class: Array,
    class_totals: Array,
    left: Array,
) -> tuple[float, int, int]:
    bits = totals.counting.bits
    n_classes = totals.n_classes
    best, best_size, best_mass, mass = -np.inf, 0, 0, 0
    for label in range(n_classes):
        left[label] = 0
    for k in range(order.size - 1):
        mass += pairs[U(order[k])].mass
        rest = totals.mass - mass
        wl, wr = float(mass >> bits), float(rest >> bits)
        score_left = score_right = 0.0
        for label in range(n_classes):
            left[label] += by_class[U(order[k] * n_classes + label)]
            score_left += class_term(left[label], wl, totals.entropy)
            score_right += class_term(class_totals[label] - left[label], wr, totals.entropy)
        score = score_left / wl + score_right / wr
        rise = (class_totals[1] - left[1]) * wl - left[1] * wr
        if score > best and _is_allowed(mass, sign * rise, totals) and only in (0, k + 1):
            best, best_size, best_mass = score, k + 1, mass
    return best, best_size, best_mass


@inline
def class_term(weight: int, total: float, entropy: bool) -> float:
    """Summed over classes and divided by `total`, this is a constant less total × impurity."""
    if entropy:
        return total * weight * np.log2(weight / total) if weight else 0.0
    return float(weight) * weight
