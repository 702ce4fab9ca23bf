"""Export to ONNX."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from skensemble._data.pipelines import Thresholded, layers_of, steps_before, unwrap
from skensemble._data.table import Table, as_array, is_frame
from skensemble._estimator.base import BaseEnsemble
from skensemble._estimator.inputs import classes_of, read_rows
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array
from skensemble.io._exportable import exportable
from skensemble.io._onnx_graph import add_model, as_labels, outputs_of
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
from skensemble.io._skl2onnx import convert_pipeline


def to_onnx(model: Any, X_sample: Any) -> Any:
    """Convert a model, or a `Pipeline` that ends in one, to ONNX. It needs the ``onnx`` extra.

    An array makes one input, "X". A data frame makes an input of shape (n, 1) for each column, with
    the column's name. Text is strings, of which any unknown one is missing. All else is doubles,
    with NaN for missing. Dates, also those that were text, are seconds since 1970 in UTC, and
    durations are seconds.

    A classifier's outputs are "label" and "probabilities". A regressor's is "variable";
    and `NaturalBoostRegressor` also gives its distribution's "parameters". If a column has one
    of those names, the output's gets a 1 appended. Several targets or quantiles have a column each;
    for labels, "probabilities" are those of the second class. `AnomalyForest` gives "label" and
    "scores", its `decision_function`. To it, an empty string is missing and an unknown one is new.

    Parameters
    ----------
    model : fitted estimator
        A sum or mean of trees. skl2onnx converts the steps before it. Inside
        `TunedThresholdClassifierCV` or `FixedThresholdClassifier`, the label follows the threshold.
    X_sample : data frame or array
        Some rows, to show the types of the input.

    Returns
    -------
    onnx.ModelProto
    """
    helper = require("onnx.helper", "onnx")
    if any(isinstance(step, BaseEnsemble) for _, step in steps_before(model)):
        raise TypeError(
            "TableEncoder and stacks cannot be exported as steps of a pipeline. Our trees read a "
            "raw table without them."
        )
    last, reaching = unwrap(model, X_sample)
    ensemble, classes = exportable(last), classes_of(last)
    read_rows(last, reaching)
    encoder = ensemble.encoder
    times = [
        encoder.labels[j] for j, f in encoder.columns.items() if f.kind in ("dates", "durations")
    ]
    inputs = _inputs_of(X_sample, times)
    if steps := steps_before(model):
        numbered = [
            (f"{name}{k}", step) for k, (name, step) in enumerate([*steps, ("model", last)])
        ]
        exported = convert_pipeline(Pipeline(numbered), inputs)
    else:
        exported = _convert_alone(helper, last, inputs)
    if thresholded := [layer for layer in layers_of(model) if isinstance(layer, Thresholded)]:
        _apply_threshold(helper, exported.graph, thresholded[0], ensemble, classes)
    return exported


def _apply_threshold(
    helper: Any, proto: Any, wrapper: Any, ensemble: TreeEnsemble, classes: Array
) -> None:
    """Replace the label by that which a wrapper gives, whose threshold may be on raw scores."""
    tuned = hasattr(wrapper, "best_threshold_")
    threshold = wrapper.best_threshold_ if tuned else wrapper.threshold
    # Only a private name tells the positive class of a scorer.
    label = wrapper._curve_scorer._get_pos_label() if tuned else wrapper.pos_label
    positive = 1 if label is None else classes.tolist().index(label)
    if threshold == "auto":
        threshold = 0.5
    elif wrapper.response_method == "decision_function":
        threshold = ensemble.link(np.array([threshold], float))[0]
    label_output, chances = (output.name for output in proto.output)
    graph = Graph(
        unique_name("threshold", {name.split("/")[0] for node in proto.node for name in node.input})
    )
    (replaced,) = (node for node in proto.node if label_output in node.output)
    proto.node.remove(replaced)
    is_positive = graph(
        "GreaterOrEqual", graph("Gather", chances, positive, axis=1), float(threshold)
    )
    ordered = as_labels(classes[[1 - positive, positive]])
    graph.rename(graph("Gather", ordered, graph("Cast", is_positive, to=INT64)), label_output)
    proto.node.extend(_nodes_of(helper, graph))


def _convert_alone(helper: Any, model: Any, inputs: list[Tensor]) -> Any:
    names = {tensor.name for tensor in inputs}
    graph = Graph(unique_name("skensemble", {name.split("/")[0] for name in names}))
    outputs = [own._replace(name=unique_name(own.name, names)) for own in outputs_of(model)]
    for result, output in zip(add_model(graph, inputs, model), outputs):
        graph.rename(result, output.name)
    return _as_proto(helper, graph, inputs, outputs)


def _inputs_of(X: Any, times: list[str]) -> list[Tensor]:
    if not is_frame(X):
        table = X if sparse.issparse(X) else as_array(X)
        if table.dtype.kind not in "biuf":
            raise ValueError("An ONNX input has one type. Pass X_sample as a data frame.")
        return [Tensor("X", FLOAT if table.dtype == np.float32 else DOUBLE, table.shape[1:])]
    table, inputs = Table(X), []
    for position, (name, dtype) in enumerate(table.frame.schema.items()):
        values = getattr(table.column(position, categorical=False), "values", [])
        is_text = dtype == nw.String or any(isinstance(value, str) for value in values)
        inputs.append(
            Tensor(str(name), STRING if is_text and str(name) not in times else DOUBLE, (1,))
        )
    if len({tensor.name for tensor in inputs} - {""}) < len(inputs):
        raise ValueError(
            "Columns name the ONNX inputs, so their names must differ and not be empty."
        )
    return inputs


def _nodes_of(helper: Any, graph: Graph) -> list[Any]:
    return [
        helper.make_node(
            *node[:3], node.outputs[0], domain=ML if node.ml_version else "", **node.attributes
        )
        for node in graph.nodes
    ]


def _as_proto(helper: Any, graph: Graph, inputs: list[Tensor], outputs: list[Tensor]) -> Any:
    ends = (
        [helper.make_tensor_value_info(own.name, own.type, [None, *own.shape]) for own in tensors]
        for tensors in (inputs, outputs)
    )
    return helper.make_model_gen_version(
        helper.make_graph(_nodes_of(helper, graph), "skensemble", *ends),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="skensemble",
    )
