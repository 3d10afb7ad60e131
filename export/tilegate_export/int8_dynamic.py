"""Dynamic INT8 quantisation of a transformer backbone, with one activation scale per token.

ONNX Runtime's `quantize_dynamic` uses one scale per tensor. A few tokens of a vision transformer
have outlier activations, which would leave the other tokens only a few of the 256 levels.
"""

from pathlib import Path

import numpy as np
import onnx

from tilegate_export.graph_editing import GraphEditor, attributes
from tilegate_export.int8_weights import quantise_weights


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
    int8, scales = quantise_weights(weights if attributes(node).get("transB") else weights.T)
    peaks = editor.apply("ReduceMax", editor.apply("Abs", tokens), editor.constant([-1]))
    peaks = editor.apply("Max", peaks, editor.constant(np.float32(1e-12)))
    inputs = editor.apply("Div", tokens, peaks), editor.constant(int8.T), editor.constant(scales)
    product = editor.apply("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")
    if bias:
        editor.apply("Add", editor.apply("Mul", product, peaks), *bias, output=node.output[0])
    else:
        editor.apply("Mul", product, peaks, output=node.output[0])
