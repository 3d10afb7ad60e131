"""OpenVINO on the CPU: the runtime for static INT8, bf16 and FP32."""

import os
import sys
from math import gcd
from pathlib import Path
from typing import Literal

import numpy as np

from tilegate.contract import BACKBONE, INSTANCES, TILES, Tensors
from tilegate.runtimes.engine import view_by_view

# Importing OpenVINO imports its model converter, which sends a usage event to Intel at once.
# OpenVINO does without the converter when that import fails, and None makes it fail.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

Precision = Literal["INT8", "bf16", "FP32"]
_MOST_SHARES = 4  # each share reads all the weights


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoBackbone:
    """Compiled for one view: static shapes are faster, and a CPU gains little from batches.

    A view's tiles are independent, so groups of cores each take a share of them through the whole
    network. That is faster than all cores sharing each layer and waiting for each other after it.
    """

    def __init__(self, graph: Path, precision: Precision, threads: int) -> None:
        self.description = f"OpenVINO {precision}"
        core = openvino.Core()
        model = core.read_model(graph)
        _, tiles, *tile_shape = model.input().partial_shape
        last = model.get_result().input_value(0).get_node()
        # SE-ResNet-MIL's graph puts the tiles together in its last node: `(views, tiles, width)`.
        is_separable = last.get_type_name() == "Reshape"
        shares = gcd(threads, tiles.get_length(), _MOST_SHARES) if is_separable else 1
        share = tiles.get_length() // shares
        if shares > 1:
            shape = openvino.opset13.constant(np.array([1, share, -1]))
            last.input(1).replace_source_output(shape.output(0))
        model.reshape([1, share, *tile_shape])
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": shares,
            # Engines that each have only some of the cores would all choose the same ones.
            "ENABLE_CPU_PINNING": threads == len(os.sched_getaffinity(0)),
        }
        compiled = core.compile_model(model, "CPU", options)
        self._requests = [compiled.create_infer_request() for _ in range(shares)]

    def __call__(self, tensors: Tensors) -> Tensors:
        return view_by_view(BACKBONE, self._run_view, tensors)

    def _run_view(self, tensors: Tensors) -> Tensors:
        shares = np.split(tensors[TILES.name], len(self._requests), axis=1)
        for request, share in zip(self._requests, shares, strict=True):
            request.start_async(share, share_inputs=True)
        for request in self._requests:
            request.wait()
        outputs = [request.get_output_tensor().data for request in self._requests]
        return {INSTANCES.name: np.concatenate(outputs, axis=1)}
