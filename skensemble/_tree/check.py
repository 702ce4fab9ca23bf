"""The check of trees that come from outside. Kernels trust every index that they are given."""

import numpy as np

from skensemble._runtime.jit import Array
from skensemble._tree.format import CATEGORY_SET_BYTES, NODE, Trees


def check_trees(trees: Trees, categorical: Array, n_outputs: int) -> None:
    """Raise ValueError unless the trees are sound for such columns and that many outputs."""
    size, count = len(trees.nodes), len(trees.outputs)
    layout = {
        "nodes": (NODE, (size,)),
        "values": (float, (size, *trees.values.shape[1:2])),
        "cover": (float, (size,)),
        "gain": (float, (size,)),
        "category_sets": (np.uint8, (len(trees.category_sets), CATEGORY_SET_BYTES)),
        "starts": (np.int64, (count + 1,)),
        "outputs": (np.int64, (count,)),
    }
    for name, (dtype, shape) in layout.items():
        array = getattr(trees, name)
        _need(array.dtype == dtype and array.shape == shape, f"the type or shape of {name}")
    starts, sizes = trees.starts, np.diff(trees.starts)
    in_range = (starts >= 0).all() and starts[0] == 0 and starts[-1] == size
    _need(count > 0 and in_range and (sizes > 0).all() and (sizes % 2).all(), "the trees' sizes")
    _need(trees.values.ndim == 2 and np.isfinite(trees.values).all(), "a value")
    _need(_within(trees.outputs, n_outputs - trees.values.shape[1] + 1), "an output")

    split = np.flatnonzero(trees.nodes["left"])
    tree = np.searchsorted(starts, split, "right") - 1
    left = trees.nodes["left"][split]
    child = starts[tree] + left
    _need((child > split).all() and (left < sizes[tree] - 1).all() and (left % 2).all(), "a child")
    _need(2 * split.size + count == size and np.bincount(child).max(initial=0) <= 1, "a parent")

    features, category_sets = trees.nodes["feature"], trees.nodes["category_set"]
    _need(_within(features, categorical.size), "a feature")
    by_category = category_sets >= 0
    has_categories = categorical[features[by_category]].all()
    _need(
        has_categories and _within(category_sets[by_category], len(trees.category_sets)),
        "a set of categories",
    )
    _need(not np.isnan(trees.nodes["threshold"]).any(), "a threshold")


def _within(values: Array, limit: int) -> bool:
    return bool(((values >= 0) & (values < limit)).all())


def _need(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"The saved model is damaged: {what} is not valid.")
