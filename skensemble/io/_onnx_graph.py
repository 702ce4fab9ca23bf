"""The ONNX nodes of one model: the trees, and the link."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from skensemble._data.encoder import DataEncoder
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array, Record
from skensemble._tree.format import Trees
from skensemble.io._onnx_columns import add_matrix
from skensemble.io._onnx_nodes import DOUBLE, Graph


def add_model(
    graph: Graph, inputs: list[Any], ensemble: TreeEnsemble, classes: Array | None
) -> list[str]:
    """Name the prediction and the raw scores, or else the label and the probabilities."""
    summed = graph(
        "TreeEnsembleRegressor",
        add_matrix(graph, inputs, ensemble.encoder),
        ml_version=3,
        **_ensemble(ensemble),
    )
    raw = graph(
        "Add",
        graph("Mul", graph("Cast", summed, to=DOUBLE), float(ensemble.scale)),
        ensemble.baseline,
    )
    if ensemble.formula.bounds is not None:
        raw = graph(
            "Min", graph("Max", raw, ensemble.formula.bounds[0]), ensemble.formula.bounds[1]
        )
    raw = graph("Mul", raw, float(ensemble.formula.stretch))
    if ensemble.formula.name == "logistic":
        raw = graph("Concat", graph("Mul", raw, 0.0), raw, axis=1)
    if ensemble.formula.name in ("logistic", "softmax"):
        raw = graph("Softmax", raw, axis=1)
    if classes is None:
        first = graph("Gather", raw, [0], axis=1)
        return [graph("Exp", first) if ensemble.formula.name == "exp" else first, raw]
    labels = classes.astype(object if isinstance(classes[0], str) else np.int64)
    return [graph("Gather", labels, graph("ArgMax", raw, axis=1, keepdims=0)), raw]


def _ensemble(ensemble: TreeEnsemble) -> dict[str, Any]:
    """Return the attributes of a TreeEnsembleRegressor."""
    trees, nodes, leaves = ensemble.trees, [], []
    for number in range(len(trees)):
        tree = trees[number : number + 1]
        spare_ids = itertools.count(tree.nodes.size)
        for key, node in enumerate(tree.nodes):
            nodes += [
                (number, *row) for row in _node_rows(key, node, tree, ensemble.encoder, spare_ids)
            ]
            if not node["left"]:
                leaves += [
                    (number, key, *pair) for pair in enumerate(tree.values[key], tree.outputs[0])
                ]
    names = (
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "truenodeids",
        "falsenodeids",
        "missing_value_tracks_true",
        "values",
    )
    attributes: dict[str, Any] = {f"nodes_{n}": [*c] for n, c in zip(names, zip(*nodes))}
    names_of_leaves = "target_treeids", "target_nodeids", "target_ids", "target_weights"
    attributes |= {name: [*column] for name, column in zip(names_of_leaves, zip(*leaves))}
    for name in ("nodes_values", "target_weights"):  # As lists, they would be single precision.
        attributes[f"{name}_as_tensor"] = np.array(attributes.pop(name), float)
    return attributes | {"n_targets": ensemble.baseline.size}


def _node_rows(
    key: int, node: Record, tree: Trees, encoder: DataEncoder, spare_ids: Iterator[int]
) -> list[tuple[Any, ...]]:
    left, feature, sides = int(node["left"]), int(node["feature"]), tree.categories_left(node)
    if not left:
        return [(key, "LEAF", 0, 0, 0, 0, 0.0)]
    if sides is None:
        return [
            (
                key,
                "BRANCH_LEQ",
                feature,
                left,
                left + 1,
                int(node["missing_left"]),
                node["threshold"],
            )
        ]
    # A set is a chain of tests, for the categories that leave the missing side. No code is 255.
    codes = np.flatnonzero(sides[1 : 1 + encoder.n_categories[feature]] != sides[0]).tolist() or [
        255
    ]
    chain = [key, *itertools.islice(spare_ids, len(codes))]
    member, other = left + bool(sides[0]), left + (not sides[0])
    tests = [(a, "BRANCH_EQ", feature, member, b, 0, c) for a, b, c in zip(chain, chain[1:], codes)]
    # A test that decides nothing ends the chain, or onnxruntime may merge it with a child's.
    return [*tests, (chain[-1], "BRANCH_LEQ", feature, other, other, 0, 0.0)]
