"""Export to ONNX, as a converter for skl2onnx."""

import importlib
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skensemble._data.pipelines import unwrap
from skensemble._data.table import Table, as_array, is_frame
from skensemble._estimator.base import BaseEnsemble
from skensemble._estimator.inputs import read_rows
from skensemble._runtime.extras import require
from skensemble.io._exportable import exportable, predicts_first
from skensemble.io._onnx_graph import add_model
from skensemble.io._onnx_nodes import Graph

# The first opsets in which strings can be taken apart, and in which trees hold doubles.
OPSETS = {"": 20, "ai.onnx.ml": 3}


def to_onnx(model: Any, X_sample: Any) -> Any:
    """Convert a model, or a `Pipeline` that ends in one, to ONNX. It needs the ``onnx`` extra.

    An array makes one input, "X". A data frame makes an input of shape (n, 1) for each column:
    strings for text, in which any unknown string is missing, and otherwise doubles, in which NaN
    is. Dates, also those that were text, are doubles: seconds since 1970 in UTC. Durations are
    seconds. A classifier's outputs are "label" and "probabilities". A regressor's is "variable";
    and `NaturalBoostRegressor` also gives its distribution's "parameters". Thresholds are exact,
    but ONNX rounds the sum of the trees to single precision.

    Parameters
    ----------
    model : fitted estimator
        A sum or mean of trees. skl2onnx converts the steps before it.
    X_sample : data frame or array
        Some rows, to show the types of the input.

    Returns
    -------
    onnx.ModelProto
    """
    skl2onnx = require("skl2onnx", "onnx")
    register_with_skl2onnx()
    model = getattr(model, "best_estimator_", model)
    last, reaching = unwrap(model, X_sample)
    encoder = exportable(last).encoder
    read_rows(last, reaching)
    times = [
        encoder.labels[j] for j, f in encoder.columns.items() if f.kind in ("dates", "durations")
    ]
    inputs = _input_types(X_sample, times)
    return skl2onnx.convert_sklearn(model, "skensemble", inputs, target_opset=OPSETS)


def register_with_skl2onnx() -> None:
    """Let skl2onnx's own functions convert our estimators, with ``ai.onnx.ml`` opset 3.

    Inputs of strings also need opset 20.
    """
    skl2onnx, package = require("skl2onnx", "onnx"), importlib.import_module("skensemble")
    for cls in map(vars(package).get, package.__all__):
        if isinstance(cls, type) and issubclass(cls, BaseEnsemble):
            alias = f"Skensemble{cls.__name__}"
            options = {"zipmap": [True, False], "nocl": [False]}
            skl2onnx.update_registered_converter(
                cls, alias, _set_shapes, _convert, parser=_parse, options=options
            )


def _input_types(X: Any, times: list[str]) -> list[tuple[str, Any]]:
    types = require("skl2onnx.common.data_types", "onnx")
    if not is_frame(X):
        table = X if sparse.issparse(X) else as_array(X)
        if table.dtype.kind not in "biuf":
            raise ValueError("An ONNX input has one type. Pass X_sample as a data frame.")
        kind = types.FloatTensorType if table.dtype == np.float32 else types.DoubleTensorType
        return [("X", kind([None, table.shape[1]]))]
    table, inputs = Table(X), []
    for position, (name, dtype) in enumerate(table.frame.schema.items()):
        values = getattr(table.column(position, categorical=False), "values", [])
        is_text = dtype == nw.String or any(isinstance(value, str) for value in values)
        is_text &= str(name) not in times
        inputs.append(
            (str(name), (types.StringTensorType if is_text else types.DoubleTensorType)([None, 1]))
        )
    return inputs


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    types = require("skl2onnx.common.data_types", "onnx")
    operator = scope.declare_local_operator(f"Skensemble{type(model).__name__}", model)
    operator.inputs = inputs
    ensemble, outputs = exportable(model), {"variable": types.DoubleTensorType([None, 1])}
    if predicts_first(ensemble):
        outputs["parameters"] = types.DoubleTensorType([None, ensemble.baseline.size])
    if hasattr(model, "classes_"):
        label = (
            types.StringTensorType if isinstance(model.classes_[0], str) else types.Int64TensorType
        )
        outputs = {
            "label": label([None]),
            "probabilities": types.DoubleTensorType([None, len(model.classes_)]),
        }
    for name, kind in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return list(operator.outputs)


def _set_shapes(operator: Any) -> None:
    """`_parse` has set them."""


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, Graph(scope, container)
    results = add_model(graph, operator.inputs, exportable(model), getattr(model, "classes_", None))
    for result, output in zip(results, operator.outputs):
        container.add_node("Identity", [result], [output.full_name])
