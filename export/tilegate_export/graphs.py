"""A network's two modules as ONNX graphs with a dynamic views axis."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import onnxsim
import torch
from torch import Tensor, nn

from tilegate.contract import VIEWS, Step

OPSET = 20  # the first with Gelu as one operator


def export_graph(
    step: Step, module: nn.Module, example: Tensor, dimensions: Mapping[str, int], path: Path
) -> None:
    tensors = (*step.inputs, *step.outputs)
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but is several times faster than its successor.
        # Its warnings about shapes are moot, because every graph is compared with PyTorch.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            path,
            input_names=[tensor.name for tensor in step.inputs],
            output_names=[tensor.name for tensor in step.outputs],
            dynamic_axes={tensor.name: {0: VIEWS} for tensor in tensors},
            opset_version=OPSET,
            dynamo=False,
        )
    model, _ = onnxsim.simplify(onnx.load(path))
    # Shape inference loses sizes behind a reshape, and Triton and TensorRT both need them.
    for value, tensor in zip(model.graph.output, step.outputs, strict=True):
        shape: list[str | int] = [VIEWS, *tensor.sized(dimensions)[1:]]
        value.CopyFrom(
            onnx.helper.make_tensor_value_info(value.name, onnx.TensorProto.FLOAT, shape)
        )
    onnx.save(model, path)
