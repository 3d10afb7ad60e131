"""A bundle's two TensorRT plans: built once for this machine, checked, and kept."""

import shutil
import tempfile
from pathlib import Path

import onnx
from filelock import FileLock

from tilegate.bundle import Bundle
from tilegate.contract import BACKBONE, Step
from tilegate.files.cache import cache_folder
from tilegate.runtimes.gpu import require_parity
from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine
from tilegate.runtimes.plans import Plan, Platform
from tilegate.runtimes.tensor_rt import TensorRtEngine
from tilegate.system.progress import console, phase
from tilegate_export.fp16 import to_fp16, with_explicit_rounding
from tilegate_export.plan_builder import build_plan


def provide_plan(step: Step, bundle: Bundle, copy_to: Path | None = None) -> None:
    """See that the cache holds a plan that fits this machine, and copy it with its record."""
    plan, platform = Plan.cached(step, bundle), Platform.here()
    # Held through the copy, since replicas with different GPUs may share one cache.
    with FileLock(cache_folder() / "plans.lock"):
        if mismatch := plan.mismatch(platform):
            if plan.folder.exists():
                console.print(f"The {step.name} plan is built again: {mismatch}")
            _build(step, bundle, plan, platform)
        if copy_to:
            shutil.copytree(plan.folder, copy_to, dirs_exist_ok=True)


def simulated_backbone(fp16: onnx.ModelProto) -> OnnxRuntimeEngine:
    """An FP16 backbone on the CPU, with each FP16 tensor really rounded."""
    with tempfile.TemporaryDirectory() as scratch:
        graph = Path(scratch, "rounded.onnx")
        onnx.save(with_explicit_rounding(fp16), graph)
        return OnnxRuntimeEngine(BACKBONE, graph, "with FP16 rounding")


def _build(step: Step, bundle: Bundle, plan: Plan, platform: Platform) -> None:
    model, sizes = onnx.load(bundle.graph(step)), bundle.manifest.dimensions
    # Pooling stays in FP32: it is a softmax and long sums, and under 0.1% of the arithmetic.
    if step is BACKBONE:
        model = to_fp16(model)
        if platform.gpu is None:
            deviation = require_parity(step, simulated_backbone(model), bundle)
            console.print(f"FP16 against FP32, simulated on the CPU: {deviation}")
    timings = cache_folder() / f"{platform.library}-{platform.version}.timings"
    with phase(f"Building the {step.name} plan with {platform}"):
        content = build_plan(step, model.SerializeToString(), sizes, timings)
    if platform.gpu is None:
        plan.write(content, platform, None)
        return
    deviation = require_parity(step, TensorRtEngine(step, sizes, content), bundle)
    console.print(f"The {step.name} plan against FP32: {deviation}")
    plan.write(content, platform, deviation)
