"""The one format in which every grower leaves its trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._runtime.jit import Array, Record, U, inline, kernel

NODE = np.dtype(
    [
        ("threshold", "f8"),  # A number goes left if it is at most this.
        ("feature", "i4"),
        ("left", "i4"),  # Counted from the tree's root; 0 in a leaf. The right child follows it.
        (
            "category_set",
            "i4",
        ),  # For a categorical split, its row in `category_sets`. Otherwise -1.
        ("missing_left", "i4"),
    ]
)
#: A category set has a bit for each bin that goes left: bit 0 for missing, c + 1 for category c.
CATEGORY_SET_BYTES = 32
NO_CATEGORY_SETS = np.empty((0, CATEGORY_SET_BYTES), np.uint8)


@dataclass(frozen=True)
class Trees:
    """Trees laid end to end. Children come after their parents, and each left child is odd."""

    nodes: Array
    values: Array  # What each node would predict as a leaf: one row per node.
    cover: Array  # The training weight that reached each node.
    gain: Array  # How much each split lowered the loss.
    category_sets: Array
    starts: Array  # Tree t owns the nodes from starts[t] up to starts[t + 1].
    outputs: Array  # Tree t adds its values to the prediction's columns from outputs[t] on.

    @classmethod
    def one(
        cls, nodes: Array, values: Array, cover: Array, gain: Array, category_sets: Array
    ) -> Self:
        """Make a tree from a grower's arrays, whose leaves may hold splits that were not made."""
        tidy = np.empty(nodes.size, NODE)
        gain, used = gain.copy(), np.empty(nodes.size, np.intp)
        category_sets = category_sets[used[: _tidy(nodes, tidy, gain, used)]]
        starts, outputs = np.array([0, nodes.size], np.int64), np.zeros(1, np.int64)
        return cls(tidy, values, cover, gain, category_sets, starts, outputs)

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> Self:
        def joined(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        # As plain bytes, NumPy copies records many times faster.
        nodes = np.concatenate([part.nodes.view(np.uint8) for part in parts]).view(NODE)
        category_sets = np.concatenate([part._used_category_sets() for part in parts])
        if category_sets.size:
            nodes["category_set"][nodes["category_set"] >= 0] = np.arange(len(category_sets))
        sizes = np.concatenate([part.starts[1:] - part.starts[:-1] for part in parts])
        starts = np.append(0, np.cumsum(sizes))
        values, cover, gain = map(joined, ("values", "cover", "gain"))
        return cls(nodes, values, cover, gain, category_sets, starts, joined("outputs"))

    def with_values(self, values: Array, outputs: Array | None = None) -> Self:
        shape = self.category_sets, self.starts, self.outputs if outputs is None else outputs
        return type(self)(self.nodes, values, self.cover, self.gain, *shape)

    def _used_category_sets(self) -> Array:
        if not self.category_sets.size:
            return self.category_sets
        used = self.nodes["category_set"]
        return self.category_sets[used[used >= 0]]

    def __len__(self) -> int:
        return self.outputs.size

    def __getitem__(self, which: slice) -> Self:
        """Select consecutive trees, as views."""
        first, last, _ = which.indices(len(self))
        span = slice(self.starts[first], self.starts[last])
        arrays = self.nodes[span], self.values[span], self.cover[span], self.gain[span]
        starts = self.starts[first : last + 1] - span.start
        return type(self)(*arrays, self.category_sets, starts, self.outputs[which])

    def categories_left(self, node: Record) -> Array | None:
        """For a categorical split, return whether missing values, and each category, go left."""
        if node["category_set"] < 0:
            return None
        return np.unpackbits(self.category_sets[node["category_set"]], bitorder="little").astype(
            bool
        )

    def averaged_upward(self, leaf_values: Array) -> Array:
        """Complete the values of one tree's leaves: a split gets the mean of its children."""
        values = np.zeros(self.nodes.size)
        values[: leaf_values.size] = leaf_values[: values.size]
        _average_upward(self.nodes["left"].copy(), self.cover, values)
        return values

    def gain_by_feature(self, n_features: int) -> Array:
        """Return each feature's share of the gain of all splits."""
        split = self.nodes["left"] > 0
        totals = np.bincount(self.nodes["feature"][split], self.gain[split], n_features)
        return totals / (totals.sum() or 1.0)


@kernel
def _tidy(nodes: Array, tidy: Array, gain: Array, used_sets: Array) -> int:
    n_sets = 0
    for i in range(nodes.size):
        tidy[i] = nodes[i]
        node = tidy[i]
        if node.left == 0:
            node.threshold, node.feature, node.category_set, node.missing_left = 0.0, 0, -1, 0
            gain[i] = 0
        elif node.category_set >= 0:
            used_sets[n_sets] = node.category_set
            node.threshold, node.category_set = 0.0, n_sets
            n_sets += 1
    return n_sets


@kernel
def _average_upward(lefts: Array, cover: Array, values: Array) -> None:
    for node in range(lefts.size - 1, -1, -1):
        left = lefts[node]
        if left:
            share = cover[left] / cover[node]
            values[node] = values[left] * share + values[left + 1] * (1 - share)


@inline
def has_category(category_set: Array, bit: int) -> bool:
    return (category_set[U(bit) >> U(3)] >> (U(bit) & U(7))) & U(1) != 0


@inline
def set_category(category_set: Array, bit: int, goes_left: bool) -> None:
    byte, mask = U(bit) >> U(3), U(1) << (U(bit) & U(7))
    category_set[byte] = category_set[byte] | mask if goes_left else category_set[byte] & ~mask


@inline
def goes_left(node: Record, category_sets: Array, value: float) -> bool:
    missing = value != value
    if node.category_set >= 0:
        return has_category(category_sets[U(node.category_set)], 0 if missing else int(value) + 1)
    return (value <= node.threshold) | (missing & (node.missing_left != 0))
