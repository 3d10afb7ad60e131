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
_MAX_STREAMS = 4  # each stream reads all the weights


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoBackbone:
    """Compiled for one view: static shapes are faster, and a CPU gains little from batches.

    With `independent_tiles`, where each instance depends on one tile alone, a view is split into
    chunks of tiles that run on parallel streams. That is faster than one stream, whose threads
    synchronise after every layer.
    """

    def __init__(
        self, graph: Path, precision: Precision, threads: int, *, independent_tiles: bool = False
    ) -> None:
        self.description = f"OpenVINO {precision}"
        core = openvino.Core()
        model = core.read_model(graph)
        tiles, *tile_shape = model.input().partial_shape.get_min_shape()[1:]
        streams = gcd(threads, tiles, _MAX_STREAMS) if independent_tiles else 1
        if streams > 1:
            _set_tile_count(model, tiles // streams)
        model.reshape([1, tiles // streams, *tile_shape])
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": streams,
            # Several engines that each use some of the cores would all pin to the same ones.
            "ENABLE_CPU_PINNING": threads == len(os.sched_getaffinity(0)),
        }
        # OpenVINO's threads inherit SCHED_BATCH from the thread that compiles. Without it, the
        # first stream would preempt the caller before it has started the other streams.
        with ThreadPoolExecutor(1, initializer=never_preempt) as thread:
            compiled = thread.submit(core.compile_model, model, "CPU", options).result()
        # Two requests per stream, so that its next chunk is always queued.
        self._requests = [compiled.create_infer_request() for _ in range(2 * streams)]
        self._inputs = [request.get_input_tensor().data[0] for request in self._requests]

    def __call__(self, tensors: Tensors) -> Tensors:
        tiles = tensors[TILES.name]
        chunks = tiles.reshape(-1, *self._inputs[0].shape)
        in_flight = min(len(self._requests), len(chunks))
        results = []
        for index in range(len(chunks) + in_flight):
            request = self._requests[index % in_flight]
            if index >= in_flight:
                request.wait()
                results.append(request.get_output_tensor().data.copy())
            if index < len(chunks):
                self._inputs[index % in_flight][:] = chunks[index]
                request.start_async()
        instances = np.concatenate(results)
        return {INSTANCES.name: instances.reshape(len(tiles), -1, instances.shape[-1])}


def _set_tile_count(model: openvino.Model, count: int) -> None:
    """Tracing stores the instances' shape `(-1, tiles, width)` as a constant. Change its tiles."""
    _, tiles, width = model.output().partial_shape.get_min_shape()
    for node in model.get_ops():
        if isinstance(node, openvino.op.Constant) and np.array_equal(node.data, [-1, tiles, width]):
            node.output(0).replace(openvino.op.Constant(np.array([-1, count, width])).output(0))
