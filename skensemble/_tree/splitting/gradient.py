"""The best split of one column, for a second-order loss.

A column arrives as its cumulative histogram: ``sums[2 * b]`` and ``sums[2 * b + 1]`` are the
gradient and the mass of bins 0 to b, where bin 0 holds the missing values. Every method of
growing builds one of these, and all use this search.
"""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, Record, S, U, inline, step
from skensemble._runtime.seeds import below, mix
from skensemble._tree.format import CATEGORY_SET_BYTES, set_category
from skensemble._tree.histogram.fixed_point import Counting, bits_of, to_float

SPLIT = np.dtype(
    [
        ("score", "f8"),  # Of the two children together.
        ("threshold", "f8"),
        ("left_g", "i8"),
        ("left_mass", "i8"),
        ("feature", "i4"),  # -1 while there is no split.
        ("split_bin", "i4"),  # The last bin that goes left; -1 for a categorical split.
        ("missing_left", "i4"),
        ("categories", "u1", CATEGORY_SET_BYTES),
    ],
    align=True,
)


class Penalties(NamedTuple):
    """What a split must pay and satisfy, in the integer units of the tree's gradients."""

    l2: float
    l1: float
    min_gain: float
    min_hessian: int
    counting: Counting
    category_smoothing: float  # Added to a level's Hessian when levels are ranked.
    category_cost: float  # Taken off a categorical split's score for each level past the second.
    random_thresholds: bool  # Whether a numeric column offers one random cut instead of its best.


class Scratch(NamedTuple):
    scores: Array
    keys: Array
    order: Array
    sums: Array

    @classmethod
    def of(cls, max_bins: int) -> "Scratch":
        size = max(max_bins, 257)
        return cls(np.empty(size), np.empty(257), np.empty(257, np.int64), np.empty(514, np.int64))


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
    return mass & mask >= children * least and mass >> bits >= children * penalties.min_hessian


@inline
def _first_threshold(sums: Array, base: int, sign: int, penalties: Penalties, enough: bool) -> int:
    """Find the first bin at which ``base + sign * mass`` becomes, or stops being, enough."""
    low, high = 1, sums.size // 2
    while low < high:
        middle = (low + high) >> 1
        if is_enough(base + sign * sums[U(2 * middle + 1)], penalties, 1) == enough:
            high = middle
        else:
            low = middle + 1
    return low


@inline
def _fraction(
    g: int, mass: int, g_all: int, mass_all: int, penalties: Penalties
) -> tuple[float, float]:
    """Return G_L² / (H_L + λ) + G_R² / (H_R + λ) as a numerator and a denominator."""
    gl, gr = to_float(g), to_float(g_all - g)
    hl, hr = _curvature(mass, penalties), _curvature(mass_all - mass, penalties)
    return gl * gl * hr + gr * gr * hl, hl * hr


@step
def _best_threshold(
    sums: Array,
    skip_missing: bool,
    node: Record,
    sign: int,
    seed: int,
    to_beat: float,
    penalties: Penalties,
    scores: Array,
) -> tuple[float, int]:
    """Score each allowed cut. Return the best score, and the cut that `scores` starts with.

    Unless `seed` is 0, it picks the only cut that is scored. A score under `to_beat` may be 0.
    """
    g_out, mass_out = sums[0] * skip_missing, sums[1] * skip_missing
    g_all, mass_all = node.g, node.mass
    first = _first_threshold(sums, -mass_out, 1, penalties, True)
    count = _first_threshold(sums, mass_all + mass_out, -1, penalties, False) - first
    if seed and count > 1:
        first, count = first + below(seed, 0, count), 1
    sums = sums[2 * first :]
    best = 0
    if sign == 0 and penalties.l1 == 0 and node.lower == -np.inf and node.upper == np.inf:
        # Most columns cannot win, which shows without a division.
        bar, may_win = to_beat * (1 - 1e-12), False
        for i in range(count):
            g, mass = sums[U(2 * i)] - g_out, sums[U(2 * i + 1)] - mass_out
            above, under = _fraction(g, mass, g_all, mass_all, penalties)
            may_win |= above > bar * under
        count *= may_win
        for i in range(count):
            g, mass = sums[U(2 * i)] - g_out, sums[U(2 * i + 1)] - mass_out
            above, under = _fraction(g, mass, g_all, mass_all, penalties)
            scores[i] = above / under
    else:
        for i in range(count):
            g, mass = sums[U(2 * i)] - g_out, sums[U(2 * i + 1)] - mass_out
            left = leaf_value(g, mass, node, penalties)
            right = leaf_value(g_all - g, mass_all - mass, node, penalties)
            score = leaf_score(g, mass, left, penalties)
            score += leaf_score(g_all - g, mass_all - mass, right, penalties)
            scores[i] = score if sign * (right - left) >= 0 else 0.0
    for i in range(count):
        best = max(best, bits_of(scores[i]))
    return S(best).view(np.float64), first


@inline
def _find(scores: Array, score: float) -> int:
    position = 0
    while scores[U(position)] != score:
        position += 1
    return position


@inline
def _left_is_heavier(split: Record, node: Record) -> bool:
    return split.left_mass >= node.mass - split.left_mass


@step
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
    has_missing = sums[1] > 0
    seed = mix(node.key, 4 + feature) * U(penalties.random_thresholds)
    for missing_left in range(1 + has_missing):
        score, first = _best_threshold(
            sums, not missing_left, node, sign, seed, best.score, penalties, scores
        )
        if score > best.score:
            split_bin = first + _find(scores, score)
            best.score, best.feature, best.split_bin = score, feature, split_bin
            best.left_g = sums[2 * split_bin] - sums[0] * (1 - missing_left)
            best.left_mass = sums[2 * split_bin + 1] - sums[1] * (1 - missing_left)
            best.missing_left = missing_left if has_missing else _left_is_heavier(best, node)


@inline
def next_occupied(sums: Array, split_bin: int) -> int:
    """Return the first bin after `split_bin` that holds a row, or the number of bins."""
    after = split_bin + 1
    while 2 * after < sums.size and sums[2 * after + 1] == sums[2 * split_bin + 1]:
        after += 1
    return after


@inline
def middle_bin(last_left: int, first_right: int, n_bins: int) -> int:
    """Cut halfway through the empty bins, or after all bins if only missing values go right."""
    return n_bins - 1 if first_right == n_bins else (last_left + first_right - 1) // 2


@step
def sort_by_key(keys: Array, items: Array, size: int) -> None:
    """Shell-sort the first `size` items, at most a few hundred, by their keys."""
    for gap in (57, 23, 10, 4, 1):
        for i in range(gap, size):
            key, item, j = keys[U(i)], items[U(i)], i
            while j >= gap and keys[U(j - gap)] > key:
                keys[U(j)], items[U(j)] = keys[U(j - gap)], items[U(j - gap)]
                j -= gap
            keys[U(j)], items[U(j)] = key, item


@inline
def in_bin(sums: Array, cell: int) -> int:
    """Undo the accumulation for one cell."""
    return sums[U(cell)] - (sums[U(cell - 2)] if cell >= 2 else 0)


@step
def search_categories(
    sums: Array, feature: int, node: Record, penalties: Penalties, scratch: Scratch, best: Record
) -> None:
    """Improve on `best` if possible. The best set of levels is a prefix in the order of G / H."""
    scores, keys, order, ranked = scratch
    size = 0
    for category in range(sums.size // 2):
        hessian = in_bin(sums, 2 * category + 1) >> penalties.counting.bits
        if hessian:
            keys[size] = in_bin(sums, 2 * category) / (hessian + penalties.category_smoothing)
            order[size] = category
            size += 1
    sort_by_key(keys, order, size)
    ranked[0] = ranked[1] = 0
    for cell in range(2 * size):
        ranked[cell + 2] = ranked[cell] + in_bin(sums, 2 * order[cell >> 1] + (cell & 1))
    score, first = _best_threshold(
        ranked[: 2 * size + 2], False, node, S(0), U(0), best.score, penalties, scores
    )
    charged = score - penalties.category_cost * max(size - 2, 0)
    if charged > best.score:
        n_left = first + _find(scores, score)
        best.score, best.feature, best.split_bin = charged, feature, -1
        best.left_g, best.left_mass = ranked[2 * n_left], ranked[2 * n_left + 1]
        heavier = _left_is_heavier(best, node)
        best.missing_left = write_category_set(
            best.categories, sums.size // 2, order[:size], n_left, heavier
        )


@step
def write_category_set(
    category_set: Array, n_bins: int, order: Array, n_left: int, left_is_heavier: bool
) -> bool:
    """Send the first bins of `order` left, and bins that the node lacks to the heavier child.

    Return whether missing values go left.
    """
    for byte in range(category_set.size):
        # Bins that do not exist are marked as going left, which costs the predictor nothing.
        existing = min(max(n_bins - 8 * byte, 0), 8)
        category_set[byte] = 255 if left_is_heavier else (255 << existing) & 255
    for k in range(order.size):
        set_category(category_set, order[k], k < n_left)
    return category_set[0] & 1 != 0
