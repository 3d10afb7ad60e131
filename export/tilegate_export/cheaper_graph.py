"""Rewrites of a convolutional graph that keep its function and cost a CPU less."""

import numpy as np
import onnx

from tilegate.contract import Array
from tilegate_export.graph_editing import GraphEditor, attributes

# Along one axis, taps `a b c` turn a map `x y` into `bx + cy` and `ax + by`. Karatsuba's trick
# shares `b(x + y)` between the two, and adds `(c - b)y` or `(a - b)x`: three products for four.
# The factors are means and not sums, so that all fit one INT8 range.
_FACTORS = np.array([[0, 1], [0.5, 0.5], [1, 0]], np.float32)
_TAPS = np.array([[0, -1, 1], [0, 2, 0], [1, -1, 0]], np.float32)
_SUMS = np.array([[1, 1, 0], [0, 1, 1]], np.float32)
_PRODUCTS = len(_FACTORS) ** 2
_PLAIN_3X3 = {
    "kernel_shape": [3, 3],
    "pads": [1, 1, 1, 1],
    "strides": [1, 1],
    "dilations": [1, 1],
    "group": 1,
}
_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def cheaper_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    sizes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim[2:]]
        for value in model.graph.value_info
    }
    editor = GraphEditor(model, "cheaper")
    for node in model.graph.node:
        size = sizes.get(node.input[0], []) if node.input else []
        if node.op_type == "Conv" and attributes(node) == _PLAIN_3X3 and size == [2, 2]:
            _convolve_2x2(editor, node)
        elif node.op_type == "ReduceMean" and len(size) == 2 and _averages_maps(editor, node):
            # OpenVINO pools several times faster than it reduces.
            editor.apply("AveragePool", node.input[0], output=node.output[0], kernel_shape=size)
        else:
            editor.keep(node)
    return editor.model()


def _averages_maps(editor: GraphEditor, mean: onnx.NodeProto) -> bool:
    axes = [editor.value(name).tolist() for name in mean.input[1:] if name in editor.constants]
    return axes == [[2, 3]] and attributes(mean).get("keepdims", 1) == 1


def _convolve_2x2(editor: GraphEditor, node: onnx.NodeProto) -> None:
    """With 9 matrix products where it takes 16. A ResNet's last stage sees a tile at this size."""

    def reshaped(tensor: str, *shape: int) -> str:
        return editor.apply("Reshape", tensor, editor.constant(shape))

    def mixed(maps: str, matrix: Array, channels: int, *shape: int, output: str = "") -> str:
        """Each tile's places, combined by `matrix` along both axes."""
        both = np.kron(matrix, matrix)
        places = editor.apply("Transpose", maps, perm=_CHANNELS_LAST)
        places = reshaped(places, -1, both.shape[1], channels)
        places = reshaped(editor.apply("MatMul", editor.constant(both), places), *shape)
        return editor.apply("Transpose", places, perm=_CHANNELS_FIRST, output=output)

    maps, weights, *bias = node.input
    taps = editor.value(weights)
    outputs, inputs = taps.shape[:2]
    matrices = np.kron(_TAPS, _TAPS) @ taps.reshape(outputs * inputs, -1).T
    biases = np.zeros((_PRODUCTS, outputs), np.float32)
    biases[_PRODUCTS // 2] = editor.value(*bias) if bias else 0  # every place adds that product
    # The tiles lie side by side as one row of pixels, since the kernels work along rows.
    factors = mixed(maps, _FACTORS, inputs, 1, 1, -1, _PRODUCTS * inputs)
    parameters = map(editor.constant, (matrices.reshape(-1, inputs, 1, 1), biases.ravel()))
    products = editor.apply("Conv", factors, *parameters, group=_PRODUCTS)
    mixed(products, _SUMS, outputs, -1, 2, 2, outputs, output=node.output[0])
