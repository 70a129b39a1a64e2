"""Writing ONNX graphs."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fastmeda._core.types import Array

FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators


class Graph:
    """Adds operators in order. Values are passed by name, and `add` returns the name of its result."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | Array, **attributes: object) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))  # type: ignore[arg-type]
        return result

    def _constant(self, value: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def finish(self, given: ValueInfoProto, results: Sequence[str]) -> bytes:
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph(self.nodes, "fastmeda", [given], outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def build_byte_product(weight: Array) -> bytes:
    """The int32 product of uint8 `x` with an int8 matrix."""
    graph = Graph()
    sums = graph.add("MatMulInteger", "x", weight)
    return graph.finish(helper.make_tensor_value_info("x", TensorProto.UINT8, None), [sums])
