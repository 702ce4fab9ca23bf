"""Trees as a table and as text, in the user's own column names, categories and units."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.directions import Directions
from skensemble._data.encoder import ColumnEncoding, DataEncoder, TargetEncoding
from skensemble._data.pipelines import unwrap
from skensemble._estimator.base import check_fitted
from skensemble._estimator.rules import whole
from skensemble._runtime.jit import Array, Record
from skensemble._tree.format import Trees

_MAX_LISTED, _MAX_TERMS = 6, 3
_BEFORE_TERM = re.compile(r" \+ (?=\S+ × )")


@dataclass(frozen=True)
class Test:
    """A split in words. Rows that pass go left."""

    column: str
    threshold: Any
    categories: list[Any] | None  # Those that do not go where missing and unknown values go.
    missing_left: bool
    is_sum: bool = False

    def lines(self) -> list[str]:
        if self.categories is None:
            shown = f"{self.threshold:.6g}" if isinstance(self.threshold, float) else self.threshold
            rule = "is present" if self.threshold == np.inf else f"<= {shown}"
        else:
            more = len(self.categories) - _MAX_LISTED
            listed = [*map(repr, self.categories[:_MAX_LISTED]), *[f"{more} more"] * (more > 0)]
            return [self.column, f"{'not ' * self.missing_left}in {{{', '.join(listed)}}}"]
        terms = _BEFORE_TERM.split(self.column) if self.is_sum else [self.column]
        if len(terms) > _MAX_TERMS:
            terms[_MAX_TERMS:] = [f"{len(terms) - _MAX_TERMS} more"]
        return [
            terms[0],
            *(f"+ {term}" for term in terms[1:]),
            rule,
            *["or missing"] * self.missing_left,
        ]


def describe(node: Record, trees: Trees, encoder: DataEncoder) -> Test:
    origin, missing_left = encoder.origins[node["feature"]], bool(node["missing_left"])
    if node["feature"] < encoder.n_columns and node["category_set"] < 0:
        name, field = encoder.labels[origin[0]], encoder.columns.get(origin[0], ColumnEncoding())
        if field.kind == "frequencies":  # The commonest categories go left, and None is a gap.
            common = field.categories[: int(node["threshold"]) + 1]
            return Test(name, None, [category or None for category in common], False)
        return Test(name, field.decode(float(node["threshold"])), None, missing_left)
    if node["feature"] >= encoder.n_columns:
        derived = encoder.derived_at(node["feature"])[0]
        if not isinstance(derived, TargetEncoding):
            name = encoder.derived_labels[node["feature"] - encoder.n_columns]
            is_sum = isinstance(derived, Directions)  # Which is never missing.
            return Test(name, float(node["threshold"]), None, missing_left and not is_sum, is_sum)
    name = " & ".join(encoder.labels[column] for column in origin)
    categories, sides = encoder.sides(node, trees.categories_left(node))
    return Test(
        name,
        None,
        [category for category, left in zip(categories, sides) if left != sides[-1]],
        bool(sides[-1]),
    )


def trees_of(model: Any) -> tuple[Trees, DataEncoder]:
    model, _ = unwrap(model)
    check_fitted(model)
    if not hasattr(getattr(model, "_model", None), "trees"):
        raise TypeError(f"{type(model).__name__} holds estimators, not trees of its own.")
    return model._model.trees, model._model.encoder


def one_tree(model: Any, tree: int) -> tuple[Trees, DataEncoder]:
    trees, encoder = trees_of(model)
    if not whole(0, len(trees) - 1).allows(tree):
        raise ValueError(f"tree must be from 0 to {len(trees) - 1}, got {tree!r}.")
    return trees[tree : tree + 1], encoder


def depth_first(tree: Trees, max_depth: int | None) -> Iterator[tuple[int, int, bool]]:
    """Yield each node, its depth, and whether its children follow."""
    todo = [(0, 0)]
    while todo:
        node, depth = todo.pop()
        left = int(tree.nodes["left"][node])
        opens = left > 0 and depth != max_depth
        yield node, depth, opens
        todo += [(left + 1, depth + 1), (left, depth + 1)] * opens


def value_text(values: Array) -> str:
    listed = ", ".join(f"{value:.3g}" for value in values + 0.0)
    return listed if len(values) == 1 else f"[{listed}]"


def export_text(model: Any, tree: int = 0, max_depth: int | None = None) -> str:
    """Write one tree as indented text.

    Parameters
    ----------
    model : fitted estimator
        One that has trees of its own.
    tree : int, default=0
        Which tree. Boosters may have several in each round.
    max_depth : int, optional
        Splits below this depth are left out.

    Returns
    -------
    str

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import AdaBoostStumpsRegressor
    >>> from skensemble.inspection import export_text
    >>> X = pd.DataFrame({"city": ["Oslo", "Oslo", "Lima", "Lima", "Lima"]})
    >>> print(export_text(AdaBoostStumpsRegressor().fit(X, [5, 5, 20, 20, 20])))
    city not in {'Oslo'}?
      yes: 20
      no: 5
    """
    one, encoder = one_tree(model, tree)
    lines = []
    for node, depth, opens in depth_first(one, max_depth):
        if opens:
            text = " ".join(describe(one.nodes[node], one, encoder).lines()) + "?"
        else:
            text = value_text(one.values[node]) + " ..." * bool(one.nodes["left"][node])
        response = ("no: ", "yes: ")[node % 2] if node else ""
        lines.append("  " * depth + response + text.replace("\n", "\\n"))
    return "\n".join(lines)


def tree_table(model: Any, tree: int | None = None) -> dict[str, Any]:
    """List the nodes of all trees, or of one, as columns for `pandas.DataFrame`.

    Parameters
    ----------
    model : fitted estimator
        One that has trees of its own.
    tree : int, optional
        Only this tree.

    Returns
    -------
    dict
        "tree" and "node" name a node; "left" and "right" are its children, or -1 in a leaf. A row
        goes left if its "feature" is at most "threshold", or is missing and "missing_left" is
        true. Those in "levels" go the other way from missing values, and all other categories with
        them. "value" is added to the raw score number "output", or has an entry for
        each. A split on two columns' statistics names both, and its categories are pairs.
        A derived column is named as in "when: hour", and a weighted sum by its formula.
        "cover" is the training weight or Hessian in the node, and "gain" that of the split.
    """
    trees, encoder = trees_of(model) if tree is None else one_tree(model, tree)
    sizes, left = np.diff(trees.starts), trees.nodes["left"]
    tests = [describe(node, trees, encoder) if node["left"] else None for node in trees.nodes]
    return {
        "tree": np.repeat(np.arange(len(trees)) + (tree or 0), sizes),
        "node": np.arange(left.size) - np.repeat(trees.starts[:-1], sizes),
        "left": np.where(left, left, -1),
        "right": np.where(left, left + 1, -1),
        "feature": [test and test.column for test in tests],
        "threshold": [test and test.threshold for test in tests],
        "levels": [test and test.categories for test in tests],
        "missing_left": [test and test.missing_left for test in tests],
        "output": np.repeat(trees.outputs, sizes),
        "value": trees.values[:, 0].copy() if trees.values.shape[1] == 1 else trees.values.tolist(),
        "cover": trees.cover.copy(),
        "gain": trees.gain.copy(),
    }
