"""The ONNX nodes of one model: the trees, and the link."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector

from skensemble._data.encoder import DataEncoder
from skensemble._estimator.inputs import classes_of
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array, Record
from skensemble._tree.format import Trees
from skensemble.io._exportable import exportable, predicts_first
from skensemble.io._onnx_columns import add_matrix
from skensemble.io._onnx_nodes import DOUBLE, INT64, STRING, Graph, Tensor


def outputs_of(model: Any) -> list[Tensor]:
    ensemble, classes = exportable(model), classes_of(model)
    width, has_labels = ensemble.baseline.size, isinstance(classes, list)
    if is_outlier_detector(model):
        return [Tensor("label", INT64, ()), Tensor("scores", DOUBLE, (1,))]
    if classes is not None:
        kind = STRING if isinstance(np.ravel(classes)[0], str) else INT64
        label = Tensor("label", kind, (width,) * has_labels)
        return [label, Tensor("probabilities", DOUBLE, (len(classes),))]
    if predicts_first(ensemble):
        return [Tensor("variable", DOUBLE, (1,)), Tensor("parameters", DOUBLE, (width,))]
    return [Tensor("variable", DOUBLE, (width,))]


def add_model(graph: Graph, inputs: list[Tensor], model: Any) -> list[str]:
    """Name the results, in the order of `outputs_of`."""
    ensemble, classes = exportable(model), classes_of(model)
    raw = _raw_scores(graph, inputs, ensemble)
    if is_outlier_detector(model):
        scores = graph("Sub", -float(model.offset_), _prediction(graph, raw, ensemble))
        return [
            graph("Where", graph("Less", graph("Gather", scores, 0, axis=1), 0.0), -1, 1),
            scores,
        ]
    if classes is None:
        return [_prediction(graph, raw, ensemble), raw]
    return _label_and_chances(graph, raw, ensemble, classes)


def _raw_scores(graph: Graph, inputs: list[Tensor], ensemble: TreeEnsemble) -> str:
    matrix = add_matrix(graph, inputs, ensemble.encoder)
    parts = graph("TreeEnsembleRegressor", matrix, ml_version=3, **_ensemble(ensemble))
    parts, coarse = graph("Cast", parts, to=DOUBLE), 2 * np.arange(ensemble.baseline.size)
    summed = graph("Add", *(graph("Gather", parts, coarse + k, axis=1) for k in range(2)))
    raw = graph("Add", graph("Mul", summed, float(ensemble.scale)), ensemble.baseline)
    if (position := ensemble.encoder.offset_column) is not None:
        offset, first = (
            graph("Gather", matrix, [position], axis=1),
            np.eye(ensemble.baseline.size)[0],
        )
        raw = graph("Add", raw, graph("Mul", offset, first))
    if ensemble.formula.bounds is not None:
        raw = graph(
            "Min", graph("Max", raw, ensemble.formula.bounds[0]), ensemble.formula.bounds[1]
        )
    return graph("Mul", raw, float(ensemble.formula.stretch))


def _label_and_chances(graph: Graph, raw: str, ensemble: TreeEnsemble, classes: Any) -> list[str]:
    chances = _linked(graph, raw, ensemble.formula.name)
    if ensemble.formula.name == "logistic" and not isinstance(classes, list):
        chances = graph("Concat", graph("Sub", 1.0, chances), chances, axis=1)
    if isinstance(classes, list):
        classes, best = classes[0], graph("Cast", graph("Greater", chances, 0.5), to=INT64)
    else:
        best = graph("ArgMax", chances, axis=1, keepdims=0)
    return [graph("Gather", as_labels(classes), best), chances]


def as_labels(classes: Array) -> Array:
    return classes.astype(object if isinstance(classes[0], str) else np.int64)


def _prediction(graph: Graph, raw: str, ensemble: TreeEnsemble) -> str:
    if predicts_first(ensemble):
        raw = graph("Gather", raw, [0], axis=1)
    if (ranks := ensemble.formula.ranks) is not None:
        raw = graph("Gather", graph("TopK", raw, [ranks.size], axis=1, largest=0), ranks, axis=1)
    return _linked(graph, raw, ensemble.formula.name)


def _linked(graph: Graph, raw: str, link: str | None) -> str:
    if link == "softmax":
        return graph("Softmax", raw, axis=1)
    if link == "logistic":
        return graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", raw)), 1.0))
    return graph("Exp", raw) if link == "exp" else raw


def _ensemble(ensemble: TreeEnsemble) -> dict[str, Any]:
    """Return the attributes of a TreeEnsembleRegressor."""
    trees, nodes, leaves = _in_two_parts(ensemble.trees), [], []
    for number in range(len(trees)):
        tree = trees[number : number + 1]
        spare_ids = itertools.count(tree.nodes.size)
        for key, node in enumerate(tree.nodes):
            nodes += [
                (number, *row) for row in _node_rows(key, node, tree, ensemble.encoder, spare_ids)
            ]
            if not node["left"]:
                values = enumerate(tree.values[key], tree.outputs[0])
                leaves += [(number, key, k, value) for k, value in values if value or not k % 2]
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
    return attributes | {"n_targets": 2 * ensemble.baseline.size}


def _in_two_parts(trees: Trees) -> Trees:
    """Make two outputs of each, as ONNX rounds their sums to single precision.

    The first holds multiples of a unit so coarse that any sum of them fits in 24 bits. The second
    holds the rest, whose rounding is then ten million times smaller.
    """
    most = np.maximum.reduceat(abs(trees.values).max(axis=1), trees.starts[:-1]).sum()
    unit = 2.0 ** (math.frexp(most)[1] - 23)
    coarse = (trees.values / unit).round() * unit
    values = np.stack([coarse, trees.values - coarse], axis=2).reshape(len(coarse), -1)
    return replace(trees, values=values, outputs=2 * trees.outputs)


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
