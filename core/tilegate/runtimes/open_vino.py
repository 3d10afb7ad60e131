"""OpenVINO on the CPU: the runtime for static INT8, bf16 and FP32."""

import sys
from pathlib import Path
from typing import Literal

from tilegate.contract import Step, Tensors
from tilegate.runtimes.engine import view_by_view

# Importing OpenVINO imports its model converter, which sends a usage event to Intel at once.
# OpenVINO does without the converter when that import fails, and None makes it fail.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

Precision = Literal["INT8", "bf16", "FP32"]


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Compiled for one view: static shapes are faster, and a CPU gains little from batches."""

    def __init__(self, step: Step, graph: Path, precision: Precision, threads: int = 0) -> None:
        self.description = f"OpenVINO {precision}"
        self._step = step
        core = openvino.Core()
        model = core.read_model(graph)
        model.reshape([1, *list(model.input().partial_shape)[1:]])
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        self._request = core.compile_model(model, "CPU", options).create_infer_request()

    def __call__(self, tensors: Tensors) -> Tensors:
        return view_by_view(self._step, self._run_view, tensors)

    def _run_view(self, tensors: Tensors) -> Tensors:
        results = self._request.infer(dict(tensors), share_inputs=True)
        return {tensor.name: results[tensor.name] for tensor in self._step.outputs}
