"""An INT8 backbone for a transformer, which scales each token as it comes, without calibration.

ONNX Runtime's own quantiser uses one scale for all tokens. A few tokens of a vision transformer
hold huge values, and would leave the others no resolution.
"""

from pathlib import Path

import numpy as np
import onnx

from tilegate_export.graph_editing import GraphEditor, attributes
from tilegate_export.int8_weights import round_weights


def quantise_dynamic(source: Path, out: Path) -> None:
    model = onnx.load(source)
    editor = GraphEditor(model)
    for node in model.graph.node:
        if _is_linear_layer(node, editor):
            _quantise(node, editor)
        else:
            editor.keep(node)
    onnx.save(editor.model(), out)


def _is_linear_layer(node: onnx.NodeProto, editor: GraphEditor) -> bool:
    if node.op_type not in ("Gemm", "MatMul") or node.input[1] not in editor.constants:
        return False
    plain = {"alpha": 1, "beta": 1, "transA": 0}
    is_plain = all(attributes(node).get(name, value) == value for name, value in plain.items())
    return is_plain and len(editor.constants[node.input[1]].dims) == 2


def _quantise(node: onnx.NodeProto, editor: GraphEditor) -> None:
    tokens, name, *bias = node.input
    weights = editor.value(name)
    rounded, steps = round_weights(weights if attributes(node).get("transB") else weights.T)
    peaks = editor.apply("ReduceMax", editor.apply("Abs", tokens), editor.constant([-1]))
    peaks = editor.apply("Max", peaks, editor.constant(np.float32(1e-12)))
    inputs = editor.apply("Div", tokens, peaks), editor.constant(rounded.T), editor.constant(steps)
    product = editor.apply("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")
    if bias:
        editor.apply("Add", editor.apply("Mul", product, peaks), *bias, output=node.output[0])
    else:
        editor.apply("Mul", product, peaks, output=node.output[0])
