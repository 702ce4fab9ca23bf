"""One tree as a picture."""

import textwrap
from dataclasses import dataclass
from typing import Any, Self

from skensemble.inspection._display import Display
from skensemble.inspection._trees import depth_first, describe, one_tree, value_text

_LINE = 24  # Characters.


@dataclass(eq=False)
class TreeDisplay(Display):
    """A tree, from left to right, with the real names of its columns and categories.

    Parameters
    ----------
    labels : dict of int to str
        The text of each node.
    depths : dict of int to int
        The depth of each node, in depth-first order.
    children : dict of int to int
        The first child of each split that is drawn. Rows that pass the test go there.
    """

    labels: dict[int, str]
    depths: dict[int, int]
    children: dict[int, int]

    @classmethod
    def from_estimator(
        cls, estimator: Any, tree: int = 0, *, max_depth: int | None = 3, ax: Any = None
    ) -> Self:
        """Plot tree number `tree` down to `max_depth`. Dots mark splits that are left out."""
        one, encoder = one_tree(estimator, tree)
        labels, depths, children = {}, {}, {}
        for node, depth, opens in depth_first(one, max_depth):
            left = int(one.nodes["left"][node])
            lines = [value_text(one.values[node]) + " ..." * bool(left)]
            if opens:
                lines, children[node] = describe(one.nodes[node], one, encoder).lines(), left
            labels[node] = "\n".join(textwrap.fill(line, _LINE, max_lines=3) for line in lines)
            depths[node] = depth
        return cls(labels, depths, children).plot(ax)

    def _size(self) -> tuple[float, float]:
        n_leaves = len(self.labels) - len(self.children)
        return 2.4 * (max(self.depths.values()) + 1), min(1 + 0.55 * n_leaves, 100)

    def _draw(self, ax: Any) -> None:
        leaves = [node for node in self.depths if node not in self.children]
        height = {node: float(row) for row, node in enumerate(leaves)}
        style = {"ha": "center", "va": "center", "fontsize": 9, "parse_math": False}
        for node, left in reversed(self.children.items()):
            height[node], x = (height[left] + height[left + 1]) / 2, self.depths[node]
            for child, response in ((left, "yes"), (left + 1, "no")):
                ax.plot(
                    [x, x, x + 1],
                    [height[node], height[child], height[child]],
                    color="0.6",
                    zorder=1,
                )
                ax.text(
                    x + 0.5,
                    height[child] - 0.04,
                    response,
                    **style | {"va": "bottom", "color": "0.4"},
                )
        for node, label in self.labels.items():
            colour = "#e3edf7" if node in self.children else "#fdf0dc"
            box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.5"}
            ax.text(self.depths[node], height[node], label, bbox=box, **style)
        ax.set(xlim=(-0.5, max(self.depths.values()) + 0.5), ylim=(len(leaves) - 0.4, -0.6))
        ax.set_axis_off()
