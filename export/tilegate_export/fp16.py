"""FP16 graphs. TensorRT's strongly typed networks compute in exactly the types of the graph."""

from collections.abc import Iterable
from math import prod

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

_PRODUCTS = {"Conv", "Gemm", "MatMul"}
"""Nearly all of the arithmetic, and what tensor cores speed up."""
_FOLLOWERS = {
    *("Add", "Sub", "Mul", "Relu", "Gelu", "Sigmoid", "Tanh", "Clip", "HardSigmoid", "HardSwish"),
    *("MaxPool", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Shape", "Slice"),
    *("Split", "Squeeze", "Transpose", "Unsqueeze"),
}
"""Safe in either type, so they take that of their inputs, which saves casts."""
_MEANS = {"ReduceMean", "GlobalAveragePool"}
_LONGEST_FP16_MEAN = 256  # an SE block's mean is shorter, and a cast would copy its whole map


def to_fp16(model: ModelProto) -> ModelProto:
    """The same function with the same input and output types, computed mostly in FP16.

    Any operator that is not listed above stays in FP32: LayerNorm, softmax, powers, long sums.
    """
    graph, types = model.graph, _types(model)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    floats = {name for name, kind in types.items() if kind.elem_type == TensorProto.FLOAT}
    born_half: set[str] = set()
    converted: set[str] = set()
    nodes: list[NodeProto] = []

    def fetch(name: str, half: bool) -> str:
        """The name of a tensor's FP16 or FP32 form, which is made the first time it is needed."""
        if name not in floats:
            return name
        wanted, other = (_half(name), name) if half else (name, _half(name))
        if half != (name in born_half) and name not in converted:
            converted.add(name)
            if name in constants:
                constants[wanted] = _retyped(constants[name], np.float16, wanted)
            else:
                nodes.append(_cast(other, wanted, half))
        return wanted

    for source in graph.node:
        if source.op_type == "Constant" and source.attribute[0].name == "value":
            value = numpy_helper.to_array(source.attribute[0].t)
            constants[source.output[0]] = numpy_helper.from_array(value, source.output[0])
            continue
        follows = source.op_type in _FOLLOWERS or _is_short_mean(source, types)
        half = source.op_type in _PRODUCTS or (follows and not born_half.isdisjoint(source.input))
        if half:
            born_half.update(floats.intersection(source.output))
        inputs = [fetch(name, half) for name in source.input]
        outputs = [_half(name) if name in born_half else name for name in source.output]
        nodes.append(_rewired(source, inputs, outputs))
    for output in graph.output:
        fetch(output.name, half=False)
    return _rebuilt(model, nodes, constants.values())


def with_explicit_rounding(model: ModelProto) -> ModelProto:
    """An FP32 graph that rounds, and overflows, at every tensor that is FP16 in `model`.

    Given the FP16 graph itself, ONNX Runtime on a CPU drops the rounding between most operators.
    """
    halves = {name for name, t in _types(model).items() if t.elem_type == TensorProto.FLOAT16}
    nodes = []
    for node in model.graph.node:
        outputs = [f"{name}.exact" if name in halves else name for name in node.output]
        nodes.append(_rewired(node, node.input, outputs))
        for name in filter(halves.__contains__, node.output):
            nodes.append(_cast(f"{name}.exact", f"{name}.rounded", half=True))
            nodes.append(_cast(f"{name}.rounded", name, half=False))
    constants = [
        _retyped(tensor, np.float32, tensor.name) if tensor.name in halves else tensor
        for tensor in model.graph.initializer
    ]
    return _rebuilt(model, nodes, constants)


def _half(name: str) -> str:
    return f"{name}.fp16"


def _types(model: ModelProto) -> dict[str, TypeProto.Tensor]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    constants = {t.name: TypeProto.Tensor(elem_type=t.data_type) for t in graph.initializer}
    return constants | {value.name: value.type.tensor_type for value in values}


def _is_short_mean(node: NodeProto, types: dict[str, TypeProto.Tensor]) -> bool:
    if node.op_type not in _MEANS:
        return False
    # A size that is not known reads as 0, and the first axis is the batch.
    before, after = (
        prod(size.dim_value for size in types[name].shape.dim[1:])
        for name in (node.input[0], node.output[0])
    )
    return after < before <= after * _LONGEST_FP16_MEAN


def _cast(source: str, result: str, half: bool) -> NodeProto:
    kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
    return helper.make_node("Cast", [source], [result], to=kind)


def _retyped(tensor: TensorProto, kind: type[np.generic], name: str) -> TensorProto:
    with np.errstate(over="ignore"):  # a weight past FP16's range fails the parity check
        return numpy_helper.from_array(numpy_helper.to_array(tensor).astype(kind), name)


def _rewired(node: NodeProto, inputs: Iterable[str], outputs: Iterable[str]) -> NodeProto:
    return NodeProto(
        name=node.name,
        op_type=node.op_type,
        domain=node.domain,
        attribute=node.attribute,
        input=inputs,
        output=outputs,
    )


def _rebuilt(
    model: ModelProto, nodes: list[NodeProto], constants: Iterable[TensorProto]
) -> ModelProto:
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in constants if tensor.name in used]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
