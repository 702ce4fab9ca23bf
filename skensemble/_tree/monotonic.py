"""Holding a grown tree's values to monotonic constraints."""

import numpy as np

from skensemble._runtime.jit import Array, kernel
from skensemble._tree.format import Trees


def made_monotonic(tree: Trees, values: Array, signs: Array) -> Array:
    """Clip values: the mean of a constrained split's children bounds all that lies below it."""
    values, bounds = values.copy(), np.tile([-np.inf, np.inf], (values.size, 1))
    _clip_downward(tree.nodes, signs, values, bounds)
    return values


@kernel
def _clip_downward(nodes: Array, signs: Array, values: Array, bounds: Array) -> None:
    for index in range(nodes.size):
        node, floor, ceiling = nodes[index], bounds[index, 0], bounds[index, 1]
        if not node.left:
            continue
        for child in range(node.left, node.left + 2):
            values[child] = min(max(values[child], floor), ceiling)
            bounds[child, 0], bounds[child, 1] = floor, ceiling
        if signs[node.feature] and node.threshold < np.inf:  # Missing values have no order.
            low = node.left + (signs[node.feature] < 0)
            high = 2 * node.left + 1 - low
            bounds[low, 1] = bounds[high, 0] = middle = (values[low] + values[high]) / 2
            values[low], values[high] = min(values[low], middle), max(values[high], middle)
