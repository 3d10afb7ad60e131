"""An INT8 backbone for a transformer, which scales each token as it comes and needs no calibration.

ONNX Runtime's own quantiser uses one scale for all tokens. A few tokens of a vision transformer
hold huge values, and would leave the others no resolution.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilegate.contract import Array

# Without VNNI a processor adds pairs of products in 16 bits: 2 * 255 * 64 just fits.
_LARGEST_WEIGHT = 64
_LAST_AXIS, _TINY = "int8/last_axis", "int8/tiny"
_CONTRIB = "com.microsoft"


def quantise_dynamic(source: Path, out: Path) -> None:
    model = onnx.load(source)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    added = {_LAST_AXIS: np.array([-1]), _TINY: np.array(1e-12, np.float32)}
    nodes = []
    for node in model.graph.node:
        options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        is_linear = (
            node.op_type in ("Gemm", "MatMul")
            and node.input[1] in constants
            and len(constants[node.input[1]].dims) == 2
            and (options.get("alpha", 1), options.get("beta", 1), options.get("transA", 0))
            == (1, 1, 0)
        )
        if is_linear:
            weights = numpy_helper.to_array(constants[node.input[1]])
            nodes += _linear(node, weights.T if options.get("transB") else weights, added)
        else:
            nodes.append(node)
    constants |= {name: numpy_helper.from_array(value, name) for name, value in added.items()}
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        model.graph.name,
        model.graph.input,
        model.graph.output,
        [tensor for name, tensor in constants.items() if name in used],
    )
    opsets = [*model.opset_import, helper.make_opsetid(_CONTRIB, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version), out)


def _linear(node: onnx.NodeProto, weights: Array, added: dict[str, Array]) -> list[onnx.NodeProto]:
    """The nodes that replace one layer with `(inputs, outputs)` weights. Constants join `added`."""
    tokens, _, *bias = node.input
    nodes = []

    def apply(operator: str, *inputs: str, domain: str | None = None) -> str:
        output = f"{node.output[0]}/{operator}"
        nodes.append(helper.make_node(operator, inputs, [output], domain=domain))
        return output

    scales = np.abs(weights).max(axis=0).clip(min=1e-12) / _LARGEST_WEIGHT
    names = f"{node.output[0]}/weights", f"{node.output[0]}/scales"
    added[names[0]] = np.round(weights / scales).astype(np.int8)
    added[names[1]] = scales.astype(np.float32)

    peaks = apply("Max", apply("ReduceMax", apply("Abs", tokens), _LAST_AXIS), _TINY)
    product = apply("DynamicQuantizeMatMul", apply("Div", tokens, peaks), *names, domain=_CONTRIB)
    result = apply("Mul", product, peaks)
    if bias:
        apply("Add", result, *bias)
    nodes[-1].output[0] = node.output[0]
    return nodes
