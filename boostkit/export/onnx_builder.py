"""Collect the nodes and constants of an ONNX graph."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper
from onnx.numpy_helper import from_array

ML_DOMAIN = "ai.onnx.ml"
AXIS_1 = np.array([1], np.int64)


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Append a node and return its output name. Each input is a tensor name or a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def gather_columns(self, matrix: str, indices: Any) -> str:
        return self.add_node("Gather", matrix, np.array(indices, np.int64), axis=1)

    def cast_to_int64(self, tensor: str) -> str:
        return self.add_node("Cast", tensor, to=TensorProto.INT64)

    def _add_constant(self, value: Any) -> str:
        self.constants.append(from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name
