"""A way to write ONNX nodes as nested calls."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np

from skensemble._runtime.extras import require

# ONNX's numbers for the types of tensors.
FLOAT, INT64, STRING, DOUBLE = 1, 7, 8, 11
ML = "ai.onnx.ml"
#: The first opsets in which strings can be taken apart, and in which trees hold doubles.
OPSETS = {"": 20, ML: 3}


class Tensor(NamedTuple):
    """An input or an output. Its rows are not counted in its shape."""

    name: str
    type: int
    shape: tuple[int, ...]


class Node(NamedTuple):
    operation: str
    inputs: list[str]
    outputs: list[str]
    ml_version: int  # 0 if it is not of the domain `ML`.
    attributes: dict[str, Any]


@dataclass
class Graph:
    """Arrays among inputs and attributes become tensors. Nodes' outputs start with `prefix`."""

    prefix: str
    nodes: list[Node] = field(default_factory=list)

    def __call__(self, operation: str, *inputs: Any, ml_version: int = 0, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self("Constant", value=np.asarray(x)) for x in inputs]
        as_tensor = require("onnx.numpy_helper", "onnx").from_array
        attributes = {
            k: as_tensor(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()
        }
        output = f"{self.prefix}/{len(self.nodes)}"
        unused = [f"{output}/unused"] * (operation in ("StringSplit", "TopK"))
        self.nodes.append(Node(operation, names, [output, *unused], ml_version, attributes))
        return output

    def rename(self, result: str, name: str) -> None:
        self.nodes.append(Node("Identity", [result], [name], 0, {}))


def unique_name(name: str, taken: Container[str]) -> str:
    """Keep a name as it is, unless it needs a number to differ."""
    unique, number = name, 0
    while unique in taken:
        number += 1
        unique = f"{name}{number}"
    return unique


@dataclass(frozen=True)
class Doubles:
    """A tensor that formulas for arrays can compute with, by adding nodes to its graph."""

    graph: Graph
    name: str

    def _apply(self, operation: str, *others: Any) -> "Doubles":
        inputs = (own.name if isinstance(own, Doubles) else float(own) for own in others)
        return Doubles(self.graph, self.graph(operation, self.name, *inputs))

    __add__, __sub__ = partialmethod(_apply, "Add"), partialmethod(_apply, "Sub")
    __mul__, __truediv__ = partialmethod(_apply, "Mul"), partialmethod(_apply, "Div")
    floor = partialmethod(_apply, "Floor")
