"""The `cpu` target: the fastest runtime and precision that is right on this processor."""

import logging
from collections.abc import Iterator

from tilegate.bundle import INT8_BACKBONE, Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.contract import BACKBONE, POOLING, Step
from tilegate.errors import ModelError
from tilegate.runtimes.engine import Engine
from tilegate.runtimes.parity import reference_deviation
from tilegate.system.threads import cores

log = logging.getLogger(__name__)

REDUCED_PRECISION_LIMIT = Deviation(cosine=0.97, probability=0.15)
"""Rounding stays within this. The overflows of INT8 on a processor without VNNI do not."""


def load_cpu_engine(step: Step, bundle: Bundle, threads: int | None = None) -> Engine:
    from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine

    # Pooling is too small to gain from threads or from a lower precision.
    pooling = OnnxRuntimeEngine(POOLING, bundle.graph(POOLING), threads=1)
    if step is POOLING:
        return pooling
    for backbone, limit in _backbones(bundle, threads or cores()):
        deviation = reference_deviation(bundle, backbone, pooling)
        if deviation.within(limit):
            return backbone
        log.warning("%s is not used on this processor: %s", backbone.description, deviation)
    raise ModelError(f"no runtime reproduces the reference outputs of {bundle.folder}")


def load_int8_backbone(bundle: Bundle, threads: int) -> Engine:
    """The bundle's INT8 backbone on the runtime that suits it, unchecked."""
    graph = bundle.folder / INT8_BACKBONE
    if bundle.manifest.int8 == "dynamic":
        from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(BACKBONE, graph, "INT8", threads)
    from tilegate.runtimes.open_vino import OpenVinoBackbone

    return OpenVinoBackbone(graph, "INT8", threads)


def _backbones(bundle: Bundle, threads: int) -> Iterator[tuple[Engine, Deviation]]:
    """From the fastest to the slowest, each loaded only when the one before it was refused."""
    limit = REDUCED_PRECISION_LIMIT
    if accepted := bundle.manifest.int8_deviation:
        # Export judged this much error acceptable. Much more means that this processor differs.
        yield load_int8_backbone(bundle, threads), accepted.widened(1.5, floor=limit)
    from tilegate.runtimes.open_vino import OpenVinoBackbone, has_bf16

    if has_bf16() and not bundle.manifest.fp32_only:
        yield OpenVinoBackbone(bundle.graph(BACKBONE), "bf16", threads), limit
    yield OpenVinoBackbone(bundle.graph(BACKBONE), "FP32", threads), limit
