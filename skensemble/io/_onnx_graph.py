"""The ONNX nodes of one model: from its inputs to the matrix, the trees, and the link."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.schema import Field, Schema
from skensemble._estimator.tree_sum import TreeSum
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array, Record
from skensemble._tree.format import Trees

_ML = "ai.onnx.ml"
_INT64, _DOUBLE = 7, 11


@dataclass(frozen=True)
class Graph:
    """Adds nodes through skl2onnx. Arrays among inputs and attributes become tensors."""

    scope: Any
    container: Any

    def __call__(self, operation: str, *inputs: Any, ml_version: int = 0, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self("Constant", value=np.asarray(x)) for x in inputs]
        as_tensor = require("onnx.numpy_helper", "onnx").from_array
        attributes = {
            k: as_tensor(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()
        }
        if ml_version:
            attributes |= {"op_domain": _ML, "op_version": ml_version}
        output = self.scope.get_unique_variable_name(operation.lower())
        name = self.scope.get_unique_operator_name(operation)
        self.container.add_node(operation, names, [output], name=name, **attributes)
        return output


def add_model(graph: Graph, inputs: list[Any], total: TreeSum, classes: Array | None) -> list[str]:
    """Name the prediction and the raw scores, or else the label and the probabilities."""
    summed = graph(
        "TreeEnsembleRegressor",
        _matrix(graph, inputs, total.schema),
        ml_version=3,
        **_ensemble(total),
    )
    raw = graph(
        "Add", graph("Mul", graph("Cast", summed, to=_DOUBLE), float(total.scale)), total.start
    )
    if total.bounds is not None:
        raw = graph("Min", graph("Max", raw, total.bounds[0]), total.bounds[1])
    raw = graph("Mul", raw, float(total.stretch))
    if total.link == "logistic":
        raw = graph("Concat", graph("Mul", raw, 0.0), raw, axis=1)
    if total.link in ("logistic", "softmax"):
        raw = graph("Softmax", raw, axis=1)
    if classes is None:
        first = graph("Gather", raw, [0], axis=1)
        return [graph("Exp", first) if total.link == "exp" else first, raw]
    labels = classes.astype(object if isinstance(classes[0], str) else np.int64)
    return [graph("Gather", labels, graph("ArgMax", raw, axis=1, keepdims=0)), raw]


def _matrix(graph: Graph, inputs: list[Any], schema: Schema) -> str:
    """Do what `Schema.encode` does."""
    is_text = [type(variable.type).__name__ == "StringTensorType" for variable in inputs]
    names = [
        v.full_name if text else graph("Cast", v.full_name, to=_DOUBLE)
        for v, text in zip(inputs, is_text)
    ]
    if not schema.fields:
        return graph("Concat", *names, axis=1)
    if len(inputs) != schema.n_columns:
        joined, is_text = graph("Concat", *names, axis=1), [False] * schema.n_columns
        names = [graph("Gather", joined, [j], axis=1) for j in range(schema.n_columns)]

    def level_rows(position: int, field: Field) -> str:
        return graph(
            "Reshape", _level_rows(graph, names[position], is_text[position], field.levels), [-1]
        )

    columns = list(names)
    for position, field in schema.fields.items():
        if field.kind != "categories":
            raise ValueError(
                f"Column {schema.labels[position]!r} cannot be exported exactly: ONNX's trees take "
                "no dates, durations or integers past 2**53. Make it plain numbers before fitting."
            )
        columns[position] = graph(
            "Gather",
            np.append(np.arange(len(field.levels)), np.nan)[:, None],
            level_rows(position, field),
            axis=0,
        )
    for lookup in schema.lookups:
        # Here missing is one more level, so the keys are numbered anew.
        sizes, key = (
            np.array([len(field.levels) for field in lookup.fields]),
            graph("Constant", value=np.array(0, np.int64)),
        )
        for position, field, size in zip(lookup.positions, lookup.fields, sizes):
            key = graph("Add", graph("Mul", key, size + 1), level_rows(position, field))
        keys = np.ravel_multi_index(np.unravel_index(lookup.keys, sizes), sizes + 1).tolist()
        rows = _positions(graph, key, len(keys), keys_int64s=keys or [-1])
        columns.append(graph("Gather", lookup.values, rows, axis=0))
    return graph("Concat", *columns, axis=1)


def _level_rows(graph: Graph, column: str, is_text: bool, levels: tuple[str, ...]) -> str:
    """Return each value's position among the levels, or their number if it is not one of them."""
    keys = levels or ("0",)  # The operator needs a key, and with no levels any will do.
    if is_text:
        return _positions(graph, column, len(levels), keys_strings=list(keys))
    spelled = [{"True": "1", "False": "0"}.get(key, key) for key in keys]
    if not all(re.fullmatch(r"-?\d{1,15}", key) for key in spelled):
        raise ValueError(
            f"Levels such as {levels[0]!r} cannot be exported exactly: they must reach ONNX as "
            "strings, or be whole numbers of at most 15 digits."
        )
    whole = graph("Where", graph("Equal", graph("Floor", column), column), column, 1e16)
    numbers = graph("Cast", graph("Clip", whole, -1e16, 1e16), to=_INT64)
    return _positions(graph, numbers, len(levels), keys_int64s=[*map(int, spelled)])


def _positions(graph: Graph, values: str, n_keys: int, **keys: Any) -> str:
    numbers = list(range(max(n_keys, 1)))
    return graph(
        "LabelEncoder", values, ml_version=2, values_int64s=numbers, default_int64=n_keys, **keys
    )


def _ensemble(total: TreeSum) -> dict[str, Any]:
    """Return the attributes of a TreeEnsembleRegressor."""
    trees, nodes, leaves = total.trees, [], []
    for number in range(len(trees)):
        tree = trees[number : number + 1]
        spare_ids = itertools.count(tree.nodes.size)
        for key, node in enumerate(tree.nodes):
            nodes += [
                (number, *row) for row in _node_rows(key, node, tree, total.schema, spare_ids)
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
    return attributes | {"n_targets": total.start.size}


def _node_rows(
    key: int, node: Record, tree: Trees, schema: Schema, spare_ids: Iterator[int]
) -> list[tuple[Any, ...]]:
    left, feature, sides = int(node["left"]), int(node["feature"]), tree.levels_left(node)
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
    # A set is a chain of tests, for the levels that part ways with missing values. No code is 255.
    codes = np.flatnonzero(sides[1 : 1 + schema.n_levels[feature]] != sides[0]).tolist() or [255]
    chain = [key, *itertools.islice(spare_ids, len(codes))]
    member, other = left + bool(sides[0]), left + (not sides[0])
    tests = [(a, "BRANCH_EQ", feature, member, b, 0, c) for a, b, c in zip(chain, chain[1:], codes)]
    # A test that decides nothing ends the chain, or onnxruntime may merge it with a child's.
    return [*tests, (chain[-1], "BRANCH_LEQ", feature, other, other, 0, 0.0)]
