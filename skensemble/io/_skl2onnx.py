"""Our estimators as converters for skl2onnx, which knows the other steps of a pipeline."""

import importlib
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer

from skensemble._data.columns import is_missing
from skensemble._estimator.base import BaseEnsemble
from skensemble._runtime.extras import require
from skensemble.io._onnx_graph import add_model, outputs_of
from skensemble.io._onnx_nodes import (
    DOUBLE,
    FLOAT,
    INT64,
    ML,
    OPSETS,
    STRING,
    Graph,
    Tensor,
    unique_name,
)

_TYPES = {FLOAT: "Float", INT64: "Int64", STRING: "String", DOUBLE: "Double"}
_STRING_OPSETS = {"RegexFullMatch": 20, "StringSplit": 20}


def _skl2onnx() -> Any:
    try:
        return require("skl2onnx", "onnx")
    except ImportError as error:
        error.add_note(
            "Only the steps before our estimator need skl2onnx. Its version 1.20 works with "
            'scikit-learn 1.9, but not with 1.10: pip install "scikit-learn<1.10"'
        )
        raise


def register_with_skl2onnx() -> None:
    """Let skl2onnx's own functions convert our estimators, with ``ai.onnx.ml`` opset 3.

    Inputs of strings also need opset 20.
    """
    skl2onnx, package = _skl2onnx(), importlib.import_module("skensemble")
    for cls in map(vars(package).get, package.__all__):
        if isinstance(cls, type) and issubclass(cls, BaseEnsemble):
            alias = f"Skensemble{cls.__name__}"
            options = {"zipmap": [True, False], "nocl": [False]}
            skl2onnx.update_registered_converter(
                cls, alias, lambda _: None, _convert, parser=_parse, options=options
            )


def convert_pipeline(pipeline: Any, inputs: list[Tensor]) -> Any:
    register_with_skl2onnx()
    exported = _skl2onnx().convert_sklearn(
        pipeline,
        "skensemble",
        [(tensor.name, _type_of(tensor)) for tensor in inputs],
        target_opset=OPSETS,
        custom_conversion_functions={SimpleImputer: _convert_imputer},
        custom_shape_calculators={SimpleImputer: _shape_imputer},
    )
    _name_inputs(exported.graph, [tensor.name for tensor in inputs])
    onnx = require("onnx", "onnx")
    try:
        onnx.shape_inference.infer_shapes(exported, check_type=True)
    except onnx.shape_inference.InferenceError as error:
        raise ValueError(
            f"skl2onnx made an invalid graph of a step before the estimator: {error}. Some of its "
            "converters take only float32, so try an array of that type as X_sample."
        ) from error
    return exported


def _name_inputs(graph: Any, names: list[str]) -> None:
    """skl2onnx has made identifiers of these names, and may have given one to a node's output."""
    made = {name for node in graph.node for name in node.output}
    new = {name: unique_name(name, made | {*names}) for name in made & {*names}}
    new |= {own.name: name for own, name in zip(graph.input, names, strict=True)}
    for node in graph.node:
        node.input[:] = [new.get(name, name) for name in node.input]
        node.output[:] = [new.get(name, name) for name in node.output]
    for own in (*graph.input, *graph.output):
        own.name = new.get(own.name, own.name)


def _type_of(tensor: Tensor) -> Any:
    types = importlib.import_module("skl2onnx.common.data_types")
    return getattr(types, f"{_TYPES[tensor.type]}TensorType")([None, *tensor.shape])


def _tensor_of(variable: Any) -> Tensor:
    kind = variable.type.to_onnx_type().tensor_type.elem_type
    return Tensor(variable.full_name, kind, tuple(variable.type.shape[1:]))


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(f"Skensemble{type(model).__name__}", model)
    operator.inputs = inputs
    for output in outputs_of(model):
        operator.outputs.append(scope.declare_local_variable(output.name, _type_of(output)))
    return list(operator.outputs)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, Graph(scope.get_unique_operator_name("skensemble"))
    inputs = [*map(_tensor_of, operator.inputs)]
    results = add_model(graph, inputs, model)
    _hand_over(graph, results, operator, container)


def _hand_over(graph: Graph, results: list[str], operator: Any, container: Any) -> None:
    for result, output in zip(results, operator.outputs):
        graph.rename(result, output.full_name)
    for operation, inputs, outputs, ml_version, attributes in graph.nodes:
        version = ml_version or _STRING_OPSETS.get(operation)
        where = {"op_domain": ML if ml_version else "", "op_version": version, "name": outputs[0]}
        container.add_node(operation, inputs, outputs, **where, **attributes)


def _shape_imputer(operator: Any) -> None:
    width = len(operator.raw_operator.get_feature_names_out())
    operator.outputs[0].type = type(operator.inputs[0].type)([None, width])


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx's own uses an operation that onnxruntime lacks for doubles, and drops indicators."""
    imputer, graph = operator.raw_operator, Graph(scope.get_unique_operator_name("imputer"))
    kinds = {_tensor_of(variable).type for variable in operator.inputs}
    if len(kinds) > 1:
        raise ValueError("For ONNX, text and numbers need a SimpleImputer each.")
    X, kind = graph("Concat", *(v.full_name for v in operator.inputs), axis=1), kinds.pop()
    dtype = require("onnx.helper", "onnx").tensor_dtype_to_np_dtype(kind)
    if not is_missing(imputer.missing_values):
        is_gap = graph("Equal", X, np.array(imputer.missing_values, dtype))
    else:  # Strings have no NaN, so an empty one stands for it.
        is_gap = graph("Equal", X, np.array("", object)) if kind == STRING else graph("IsNaN", X)
    # A column that was empty has nothing to be filled with, and is dropped.
    kept = np.flatnonzero([not is_missing(value) for value in imputer.statistics_])
    gaps, values = (graph("Gather", table, kept, axis=1) for table in (is_gap, X))
    parts = [graph("Where", gaps, imputer.statistics_[kept].astype(dtype), values)]
    if imputer.add_indicator and (flagged := imputer.indicator_.features_).size:
        if kind == STRING:
            raise ValueError("For ONNX, a SimpleImputer of text cannot have add_indicator.")
        parts.append(graph("Cast", graph("Gather", is_gap, flagged, axis=1), to=kind))
    _hand_over(graph, [graph("Concat", *parts, axis=1)], operator, container)
