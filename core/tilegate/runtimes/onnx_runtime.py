"""ONNX Runtime on the CPU: the FP32 reference, and the runtime for dynamic INT8."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnxruntime

from tilegate.contract import Step, Tensors
from tilegate.runtimes.engine import each_view, joined


class OnnxRuntimeEngine:
    def __init__(self, step: Step, graph: Path, precision: str = "FP32", threads: int = 0) -> None:
        """With `threads` of 0, ONNX Runtime uses every core, and views run one after another."""
        self.description = f"ONNX Runtime {precision}"
        self._step, self._threads = step, threads
        self._session = _session(graph, threads)
        # Under load, one view per thread beats all threads on one view. For the starter on two
        # cores of an AMD EPYC Zen 5, this second copy (82 MB) raises 33 images a second to 45.
        self._one_thread_session = _session(graph, 1) if threads > 1 else self._session

    def __call__(self, tensors: Tensors) -> Tensors:
        # Dynamic INT8 scales a whole tensor at once, so in a batch one caller's picture would
        # change another's scores.
        views = each_view(self._step, tensors)
        parallel = len(views) - len(views) % self._threads if self._threads > 1 else 0
        results: list[Tensors] = []
        if parallel:
            with ThreadPoolExecutor(self._threads) as pool:
                results += pool.map(partial(self._run, self._one_thread_session), views[:parallel])
        return joined([*results, *map(self.run_batch, views[parallel:])])

    def run_batch(self, tensors: Tensors) -> Tensors:
        return self._run(self._session, tensors)

    def _run(self, session: onnxruntime.InferenceSession, tensors: Tensors) -> Tensors:
        names = [tensor.name for tensor in self._step.outputs]
        inputs = {tensor.name: tensors[tensor.name] for tensor in self._step.inputs}
        return dict(zip(names, session.run(names, inputs), strict=True))


def _session(graph: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Spin between operators, but free the cores for the other steps as soon as a run ends.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
