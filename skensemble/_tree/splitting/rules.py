"""What every split search does with missing values, categories and empty bins.

Bin 0 holds a column's missing values. If a node has any, a search tries them on both sides.
"""

import numpy as np

from skensemble._data.bins import midpoint
from skensemble._runtime.jit import Array, U, inline, on_demand
from skensemble._runtime.vectors import count_true, load
from skensemble._tree.format import set_category


@inline
def missing_go_left(has_missing: bool, tried_left: bool, left_weight: int, weight: int) -> bool:
    """Missing values go where they did best. If the node has none, they join the heavier child."""
    return tried_left if has_missing else left_weight >= weight - left_weight


@inline
def middle_bin(last_left: int, first_right: int, n_bins: int) -> int:
    """Split halfway through the empty bins, or after all bins if only missing values go right."""
    return n_bins - 1 if first_right == n_bins else (last_left + first_right - 1) // 2


@inline
def threshold_between(bin_values: Array, last_left: int, first_right: int, n_bins: int) -> float:
    """The same as `middle_bin`, for a bin per value."""
    if first_right == n_bins:
        return np.inf
    return midpoint(bin_values[last_left], bin_values[first_right])


@on_demand
def sort_by_key(keys: Array, items: Array, size: int) -> None:
    """Sort the first `size` categories by their keys, which are lost. The best set is a prefix.

    Each finds its place by counting the smaller keys, as vectors do that without a branch.
    """
    words = keys.view(np.int64)
    for i in range(size):  # In the floats' order, and all different, as they end in the category.
        words[i] = (words[i] ^ (words[i] >> 63 & 2**63 - 1)) & ~255 | items[i]
    for i in range(size, size + -size % 8):
        words[i] = 2**63 - 1
    for i in range(size):
        place = 0
        for first in range(0, size, 8):
            place += count_true(load(words, first, 8) < words[i])
        items[U(place)] = words[i] & 255


@on_demand
def write_category_set(
    category_set: Array, n_bins: int, order: Array, n_left: int, left_weight: int, weight: int
) -> bool:
    """Send the first bins of `order` left, and bins that the node lacks to the heavier child.

    Return whether missing values go left.
    """
    absent_go_left = missing_go_left(False, False, left_weight, weight)
    for byte in range(category_set.size):
        # Bins that do not exist are marked as going left, which costs the predictor nothing.
        existing = min(max(n_bins - 8 * byte, 0), 8)
        category_set[byte] = 255 if absent_go_left else (255 << existing) & 255
    for k in range(order.size):
        set_category(category_set, order[k], k < n_left)
    return category_set[0] & 1 != 0
