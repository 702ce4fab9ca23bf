"""How much a tree's error rises when one feature's values are shuffled among some rows.

Only the features on a row's path can change its leaf, and only from the node where the borrowed
value first turns the other way. So each row is walked once, and only those detours after it.
"""

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.jit import Array, S, U, inline, kernel
from skensemble._tree.format import Trees, goes_left

_DETOUR = np.dtype(
    [("error", "f8"), ("row", "u4"), ("lender", "u4"), ("feature", "u4"), ("node", "u4")],
    align=True,
)
_BATCH = 1024


def permutation_importance(
    tree: Trees, rows: Dataset, sizes: Array, shifts: Array, sources: Array
) -> Array:
    """Return the increase in the weighted error, for each class (or in one row) and feature.

    Row i borrows feature f from row ``(i + shifts[f]) % len(rows)``, in all columns of the matrix
    that have it as their source. The error is 0 or 1 for classes, and else squared, in units of
    `sizes`. Those of several targets are averaged.
    """
    matrix, weight = rows.matrix, rows.weight_or_ones() / rows.n_targets
    n_classes = rows.n_classes if rows.n_targets == 1 else 0
    responses = tree.values.argmax(axis=1)[:, None] if n_classes else tree.values
    responses = (responses.round() if rows.n_classes else responses) / sizes
    y = np.ascontiguousarray(rows.y.reshape(len(rows), -1) / sizes)
    increase = np.zeros((max(n_classes, 1), shifts.size))
    left_at = np.full(matrix.n_columns, -1, np.int64)
    detours = np.empty(_BATCH + matrix.n_columns + 1, _DETOUR)
    own = Matrix.of(matrix.unwrap()[rows.rows])  # Side by side, lenders too are read in order.
    model = frozen(tree.nodes, None), frozen(tree.category_sets, np.uint8), responses
    _add_increases(
        *model,
        own,
        y,
        n_classes > 0,
        weight,
        shifts,
        sources,
        left_at,
        detours,
        increase,
    )
    return increase


@inline
def _error(response: Array, target: Array, has_classes: bool) -> float:
    error = 1.0 * (response[0] != target[0]) if has_classes else (response[0] - target[0]) ** 2
    for k in range(1, target.size):
        error += (response[k] - target[k]) ** 2
    return error


@kernel
def _add_increases(
    nodes: Array,
    category_sets: Array,
    responses: Array,
    matrix: Matrix,
    y: Array,
    has_classes: bool,
    weight: Array,
    shifts: Array,
    sources: Array,
    left_at: Array,
    detours: Array,
    increase: Array,
) -> None:
    count = 0
    for row in range(len(y)):
        first, at = count, U(0)
        while nodes[at].left:
            node = nodes[at]
            column = U(node.feature)
            feature = U(sources[column])
            lender = row + shifts[feature]
            lender -= len(y) * (lender >= len(y))
            borrowed = value_at(matrix, lender, column)
            side = goes_left(node, category_sets, value_at(matrix, row, column))
            leaves = (goes_left(node, category_sets, borrowed) != side) & (left_at[feature] != row)
            detour = detours[U(count)]
            detour.lender, detour.row, detour.feature = lender, row, feature
            detour.node = node.left + side
            left_at[feature] = row if leaves else left_at[feature]
            count += leaves
            at = U(node.left) + U(not side)
        error = _error(responses[at], y[row], has_classes)
        for k in range(first, count):
            detours[U(k)].error = error
        if count < _BATCH and row + 1 < len(y):
            continue
        while count:  # All detours take a step at a time, so that none waits for another.
            kept = 0
            for k in range(count):
                detour = detours[U(k)]
                node = nodes[detour.node]
                if node.left == 0:
                    target = y[detour.row]
                    change = _error(responses[detour.node], target, has_classes) - detour.error
                    increase[S(target[0]) if has_classes else 0, detour.feature] += (
                        change * weight[detour.row]
                    )
                    continue
                is_lent = sources[U(node.feature)] == detour.feature
                value = value_at(matrix, detour.lender if is_lent else detour.row, node.feature)
                child = node.left + (not goes_left(node, category_sets, value))
                detours[U(kept)] = detour
                detours[U(kept)].node = child
                kept += 1
            count = kept
