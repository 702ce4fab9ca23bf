"""A way to write ONNX nodes as nested calls."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._runtime.extras import require

DOUBLE = 11
_ML = "ai.onnx.ml"
_STRING_OPSETS = {"RegexFullMatch": 20, "StringSplit": 20}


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
        if operation in _STRING_OPSETS:
            attributes["op_version"] = _STRING_OPSETS[operation]
        output = self.scope.get_unique_variable_name(operation.lower())
        name = self.scope.get_unique_operator_name(operation)
        unused = [f"{output}_lengths"] * (operation == "StringSplit")
        self.container.add_node(operation, names, [output, *unused], name=name, **attributes)
        return output
