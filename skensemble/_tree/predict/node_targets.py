"""The training targets in the nodes of a forest's trees, and the distributions that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees, goes_left

_GRID = 1024  # Targets are rounded to at most so many values.
_POINTS = 16  # The most targets that a node adds to a row's distribution.
# Small nodes alone would give a distribution no tails, so a node higher up adds a little.
_TAIL_SIZE, _TAIL_POINTS, _TAIL_MASS = 32, 4, 0.01
_BLOCK_CELLS = 2**19  # Rows × trees.


@dataclass(frozen=True)
class TargetGrid:
    """The training targets, rounded."""

    values: list[Array]  # Of each target.
    codes: Array  # Each row's position among them, with a column for each target.
    weight: Array

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        values, codes = zip(*map(_rounded, dataset.y.reshape(len(dataset), -1).T))
        return cls(list(values), np.column_stack(codes), frozen(dataset.weight_or_ones(), float))

    def along(self, tree: Trees, rows: Array, draws: Array) -> Array:
        """Return the codes at even steps of weight along a tree's rows, which are in leaf order."""
        size = min(int(draws.sum()), max(_GRID, _POINTS * tree.nodes.size // 2))
        picked = np.empty(size, np.intp)
        _step_along(rows, draws, self.weight, picked)
        return self.codes.take(picked, axis=0)


def _rounded(y: Array) -> tuple[Array, Array]:
    values = np.unique(y)
    if values.size > _GRID:  # More finely in the tails, where intervals end.
        levels = np.sin(np.linspace(0, np.pi / 2, _GRID)) ** 2
        values = np.unique(np.sort(y)[(levels * (y.size - 1)).round().astype(int)])
    return values, np.searchsorted(values[:-1] / 2 + values[1:] / 2, y).astype(np.uint16)


@dataclass(frozen=True)
class NodeTargets:
    """`TargetGrid.along` for one target. A node's `cover` says which stretch belongs to it."""

    grid: Array
    codes: Array
    starts: Array

    @classmethod
    def of(cls, grid: Array, parts: list[Array]) -> Self:
        return cls(grid, np.concatenate(parts), np.cumsum([0, *map(len, parts)]))

    def parts(self) -> list[Array]:
        return np.split(self.codes, self.starts[1:-1])

    def distributions(
        self,
        trees: Trees,
        rows: Dataset,
        used: Array,
        node_size: int,
        levels: Array,
        pool: ThreadPool,
    ) -> tuple[Array, Array]:
        """Pool, over the trees that are `used` for a row, its last node of at least `node_size`.

        Return the quantiles, and the probabilities below the row's target and up to it.
        """
        quantiles, shares = np.empty((len(rows), levels.size)), np.empty((len(rows), 2))
        places = np.column_stack([self.grid.searchsorted(rows.y, s) for s in ("left", "right")])
        splits = frozen(trees.nodes, None), frozen(trees.category_sets, np.uint8)
        sizes = frozen(trees.cover, float), frozen(trees.starts, np.int64)
        codes, starts = frozen(self.codes, np.uint16), frozen(self.starts, np.int64)
        grid, order = frozen(self.grid, float), np.argsort(levels)

        def work(part: slice) -> None:
            own = rows.matrix, frozen(rows.rows[part], np.int64), frozen(used[:, part], bool)
            spans = np.zeros((len(trees), part.stop - part.start, 4), np.float32)
            _find_spans(*splits, *sizes, starts, *own, int(node_size), spans)
            wanted = levels[order], places[part], quantiles[part], shares[part]
            _mix_nodes(grid, codes, starts, spans, np.empty(grid.size + 1), *wanted)

        pool.blocks(work, len(rows), _BLOCK_CELLS // len(trees))
        return quantiles[:, np.argsort(order)], shares

    def check(self, trees: Trees) -> None:
        """Refuse a loaded model that would send the kernels out of bounds."""
        layout = self.grid.ndim, self.codes.dtype, self.starts.dtype, self.starts.shape
        if not (
            layout == (1, np.uint16, np.int64, (len(trees) + 1,))
            and self.starts[0] == 0
            and (self.starts[1:] > self.starts[:-1]).all()
            and self.codes.shape == (self.starts[-1],)
            and self.codes.max() < self.grid.size
        ):
            raise ValueError("The saved model is damaged: the targets in its nodes are not valid.")


@kernel
def _step_along(rows: Array, draws: Array, weight: Array, out: Array) -> None:
    total = 0.0
    for row in rows:
        total += weight[row] * draws[row]
    point, passed, scale = 0, 0.5, out.size / total
    for row in rows:
        passed += weight[row] * draws[row] * scale
        while point < min(int(passed), out.size):
            out[U(point)] = row
            point += 1


@kernel
def _find_spans(
    nodes: Array,
    category_sets: Array,
    cover: Array,
    roots: Array,
    starts: Array,
    matrix: Matrix,
    rows: Array,
    used: Array,
    node_size: int,
    spans: Array,
) -> None:
    """Write where the codes start, and how many there are, for the node and the one higher up."""
    for tree in range(len(spans)):
        root = U(roots[tree])
        scale = (starts[tree + 1] - starts[tree]) / cover[root]
        for i in range(rows.size):
            at, start, span = root, 0.0, spans[tree, i]
            while used[tree, i]:
                size = cover[at] * scale
                if at != root and size < node_size - 0.99:
                    break
                span[0], span[1] = start, size
                if at == root or size >= _TAIL_SIZE * node_size:
                    span[2], span[3] = start, size
                node = nodes[at]
                if not node.left:
                    break
                side = U(
                    not goes_left(node, category_sets, value_at(matrix, rows[i], node.feature))
                )
                left = root + U(node.left)
                at, start = left + side, start + side * cover[left] * scale


@inline
def _add(codes: Array, start: float, size: float, most: int, mass: float, masses: Array) -> None:
    n_points = max(1, min(int(size + 0.5), most))
    stride, last = size / n_points, U(codes.size - 1)
    for k in range(n_points):
        masses[U(codes[min(U(start + (k + 0.5) * stride), last)]) + U(1)] += mass / n_points


@kernel
def _mix_nodes(
    grid: Array,
    codes: Array,
    starts: Array,
    spans: Array,
    below: Array,
    levels: Array,
    places: Array,
    quantiles: Array,
    shares: Array,
) -> None:
    for i in range(len(places)):
        for code in range(below.size):
            below[code] = 0
        for tree in range(len(spans)):
            span, own = spans[tree, i], codes[starts[tree] : starts[tree + 1]]
            if span[1] > 0:
                _add(own, span[0], span[1], _POINTS, 1.0, below)
                _add(own, span[2], span[3], _TAIL_POINTS, _TAIL_MASS, below)
        total = 0.0
        for code in range(below.size):
            total += below[code]
            below[code] = total
        shares[i, 0], shares[i, 1] = below[places[i, 0]] / total, below[places[i, 1]] / total
        code = 0
        for k in range(levels.size):
            while code + 1 < grid.size and below[U(code + 1)] < max(levels[k], 1e-9) * total:
                code += 1
            quantiles[i, k] = grid[code]
