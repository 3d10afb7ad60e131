"""Rewriting an ONNX graph node by node."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from tilegate.contract import Array


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class GraphEditor:
    """Builds a new graph with the inputs, outputs and initializers of `source`."""

    def __init__(self, source: onnx.ModelProto) -> None:
        self._source = source
        self._nodes: list[onnx.NodeProto] = []
        self.constants = {tensor.name: tensor for tensor in source.graph.initializer}

    def value(self, constant: str) -> Array:
        return numpy_helper.to_array(self.constants[constant])

    def constant(self, value: ArrayLike) -> str:
        name = f"edited/constant{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def keep(self, node: onnx.NodeProto) -> None:
        self._nodes.append(node)

    def apply(self, operator: str, *inputs: str, output: str = "", **options: Any) -> str:
        """Add a node, and return the name of its output."""
        output = output or f"edited/{operator}{len(self._nodes)}"
        self.keep(helper.make_node(operator, inputs, [output], **options))
        return output

    def model(self) -> onnx.ModelProto:
        used = {name for node in self._nodes for name in node.input}
        constants = [tensor for name, tensor in self.constants.items() if name in used]
        old = self._source.graph
        graph = helper.make_graph(self._nodes, old.name, old.input, old.output, constants)
        versions = {node.domain: 1 for node in self._nodes}
        versions |= {opset.domain: opset.version for opset in self._source.opset_import}
        opsets = [helper.make_opsetid(*opset) for opset in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=self._source.ir_version)
