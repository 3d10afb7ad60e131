"""OpenVINO on the CPU: the runtime for static INT8, bf16 and FP32."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from math import gcd
from pathlib import Path
from typing import Literal

import numpy as np

from tilegate.contract import INSTANCES, TILES, Tensors
from tilegate.system.threads import never_preempt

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
        # OpenVINO's threads inherit this. Else the first share would push its caller aside, and
        # the other cores would get theirs late.
        with ThreadPoolExecutor(1, initializer=never_preempt) as thread:
            compiled = thread.submit(core.compile_model, model, "CPU", options).result()
        # Twice as many as run at once, so that a group never waits for its next share.
        self._requests = [compiled.create_infer_request() for _ in range(2 * shares)]
        self._inputs = [request.get_input_tensor().data[0] for request in self._requests]

    def __call__(self, tensors: Tensors) -> Tensors:
        tiles = tensors[TILES.name]
        shares = tiles.reshape(-1, *self._inputs[0].shape)
        lanes = min(len(self._requests), len(shares))
        results = []
        for index in range(len(shares) + lanes):
            request = self._requests[index % lanes]
            if index >= lanes:
                request.wait()
                results.append(request.get_output_tensor().data.copy())
            if index < len(shares):
                self._inputs[index % lanes][:] = shares[index]
                request.start_async()
        instances = np.concatenate(results)
        return {INSTANCES.name: instances.reshape(len(tiles), -1, instances.shape[-1])}
