"""Static INT8 quantisation of a convolutional backbone, as a QDQ graph.

This replaces ONNX Runtime's `quantize_static`, which has no GPTQ. For a trained SE-ResNet-18-MIL
on an AMD EPYC Zen 5, the action differs from FP32's on 1.6% of 1,400 images, against 6% to 8%.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from tilegate.contract import TILES, Array
from tilegate_export.graph_editing import GraphEditor, attributes
from tilegate_export.int8_weights import block_hessians, quantise_weights

_PATCHES = 128
"""How many patches of a convolution's input are sampled for GPTQ, per picture."""
_RANGE_QUANTILE = 0.9
"""A tensor's range covers all its values in this share of the pictures. The rest are clipped."""


def quantise_static(source: Path, out: Path, calibration: Array) -> None:
    """`calibration` is uint8 `(pictures, tiles, side, side, 3)`."""
    model = onnx.load(source)
    editor = GraphEditor(model)
    convolutions = {n.output[0]: n for n in model.graph.node if n.op_type == "Conv"}
    ranges: dict[str, list[tuple[float, float]]] = defaultdict(list)
    hessians: dict[str, Array] = {}
    random = np.random.default_rng(0)
    # MaxPool is faster on a quantised input, and gives the same result.
    inputs = sorted({n.input[0] for n in model.graph.node if n.op_type in ("Conv", "MaxPool")})
    for tensors in _activations(model, inputs, calibration):
        for name, tensor in tensors.items():
            ranges[name].append((min(tensor.min(), 0), max(tensor.max(), 0)))
        for name, node in convolutions.items():
            if attributes(node).get("group", 1) == 1:  # grouped convolutions get plain rounding
                kernel = editor.constants[node.input[1]].dims[2:]
                patches = _patches(tensors[node.input[0]], node, kernel, random)
                hessians[name] = hessians.get(name, 0) + block_hessians(patches)

    for node in model.graph.node:
        name = node.output[0]
        if name in convolutions:
            weights = editor.value(node.input[1])
            int8, scales = quantise_weights(weights.reshape(len(weights), -1), hessians.get(name))
            stored = editor.constant(int8.reshape(weights.shape)), editor.constant(scales)
            node.input[1] = editor.apply("DequantizeLinear", *stored, axis=0)
        editor.keep(node)
        if name in ranges:
            # All consumers read the quantised tensor, residual adds too, so no FP32 copy is kept.
            node.output[0] = f"{name}/float"
            parameters = [editor.constant(x) for x in _scale_and_zero_point(np.array(ranges[name]))]
            quantised = editor.apply("QuantizeLinear", node.output[0], *parameters)
            editor.apply("DequantizeLinear", quantised, *parameters, output=name)
    onnx.save(editor.model(), out)


def _activations(
    model: onnx.ModelProto, names: Sequence[str], pictures: Array
) -> Iterator[Mapping[str, Array]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options)
    for tiles in pictures:
        yield dict(zip(names, session.run(names, {TILES.name: tiles[None]}), strict=True))


def _patches(
    maps: Array, node: onnx.NodeProto, kernel: Sequence[int], random: np.random.Generator
) -> Array:
    """Random im2col rows of a convolution's `(tiles, channels, height, width)` input.

    The result is `(patches, channels * kernel height * kernel width)`.
    """
    top, left, bottom, right = attributes(node).get("pads", [0] * 4)
    down, across = attributes(node).get("strides", [1, 1])
    padded = np.pad(maps, ((0, 0), (0, 0), (top, bottom), (left, right)))
    windows = sliding_window_view(padded, (1, 1, *kernel))[:, :, ::down, ::across]
    shape = (len(windows), *windows.shape[2:4])
    tile, row, column = np.unravel_index(random.permutation(np.prod(shape))[:_PATCHES], shape)
    patches: Array = windows[tile, :, row, column].reshape(len(tile), -1)
    return patches


def _scale_and_zero_point(ranges: Array) -> tuple[np.float32, np.uint8]:
    """`ranges` is `(pictures, 2)`: the tensor's minimum and maximum for each picture."""
    low = np.quantile(ranges[:, 0], 1 - _RANGE_QUANTILE)
    scale = max(np.quantile(ranges[:, 1], _RANGE_QUANTILE) - low, 1e-6) / 255
    return np.float32(scale), np.uint8(round(-low / scale))
