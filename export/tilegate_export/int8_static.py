"""An INT8 backbone for a convolutional network, fitted to calibration pictures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from tilegate.contract import TILES, Array
from tilegate_export.cheaper_graph import cheaper_graph
from tilegate_export.graph_editing import GraphEditor, attributes
from tilegate_export.int8_weights import input_moments, round_weights

_PATCHES = 128
"""How many places of each picture a convolution's input is sampled at."""
_KEPT_WHOLE = 0.9
"""The share of pictures whose extreme activations are not clipped."""


def quantise_static(source: Path, out: Path, calibration: Array) -> None:
    """`calibration` is uint8 `(pictures, tiles, side, side, 3)`."""
    model = cheaper_graph(onnx.load(source))
    editor = GraphEditor(model)
    convolutions = {n.output[0]: n for n in model.graph.node if n.op_type == "Conv"}
    extremes: dict[str, list[tuple[float, float]]] = defaultdict(list)
    moments: dict[str, Array] = {}
    random = np.random.default_rng(0)
    # Pooling is faster on rounded maps, and a maximum comes out the same.
    inputs = sorted({n.input[0] for n in model.graph.node if n.op_type in ("Conv", "MaxPool")})
    for tensors in _activations(model, inputs, calibration):
        for name, tensor in tensors.items():
            extremes[name].append((min(tensor.min(), 0), max(tensor.max(), 0)))
        for name, node in convolutions.items():
            _, channels, *kernel = editor.constants[node.input[1]].dims
            if channels > 1:
                patches = _patches(tensors[node.input[0]], node, kernel, random)
                groups = np.hsplit(patches, attributes(node).get("group", 1))
                moments[name] = moments.get(name, 0) + np.stack(list(map(input_moments, groups)))

    for node in model.graph.node:
        name = node.output[0]
        if name in convolutions:
            weights = editor.value(node.input[1])
            rounded, steps = _round_groups(weights.reshape(len(weights), -1), moments.get(name))
            stored = editor.constant(rounded.reshape(weights.shape)), editor.constant(steps)
            node.input[1] = editor.apply("DequantizeLinear", *stored, axis=0)
        editor.keep(node)
        if name in extremes:
            # Every reader gets the rounded tensor, a residual sum too, so that it is stored once.
            node.output[0] = f"{name}/float"
            grid = [editor.constant(value) for value in _grid(np.array(extremes[name]))]
            rounded_name = editor.apply("QuantizeLinear", node.output[0], *grid)
            editor.apply("DequantizeLinear", rounded_name, *grid, output=name)
    onnx.save(editor.model(), out)


def _round_groups(weights: Array, moments: Array | None) -> tuple[Array, Array]:
    """`round_weights`, where each group of outputs has inputs, and so `moments`, of its own."""
    if moments is None:
        return round_weights(weights)
    rounded, steps = zip(*map(round_weights, np.split(weights, len(moments)), moments), strict=True)
    return np.concatenate(rounded), np.concatenate(steps)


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
    """What a convolution sees at some places of `(tiles, channels, height, width)` maps.

    The result is `(places, channels * kernel height * kernel width)`.
    """
    top, left, bottom, right = attributes(node).get("pads", [0] * 4)
    down, across = attributes(node).get("strides", [1, 1])
    padded = np.pad(maps, ((0, 0), (0, 0), (top, bottom), (left, right)))
    windows = sliding_window_view(padded, (1, 1, *kernel))[:, :, ::down, ::across]
    places = (len(windows), *windows.shape[2:4])
    tile, row, column = np.unravel_index(random.permutation(np.prod(places))[:_PATCHES], places)
    patches: Array = windows[tile, :, row, column].reshape(len(tile), -1)
    return patches


def _grid(extremes: Array) -> tuple[np.float32, np.uint8]:
    """The step and the zero point for a tensor with these `(pictures, 2)` lows and highs."""
    low = np.quantile(extremes[:, 0], 1 - _KEPT_WHOLE)
    step = max(np.quantile(extremes[:, 1], _KEPT_WHOLE) - low, 1e-6) / 255
    return np.float32(step), np.uint8(round(-low / step))
