"""The `cpu` target: the fastest runtime and precision that passes the parity check here."""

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
"""Normal INT8 and bf16 error stays within this. INT8 overflow on a CPU without VNNI does not."""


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
    """Dynamic INT8 runs on ONNX Runtime and static INT8 on OpenVINO. Parity is not checked."""
    graph = bundle.folder / INT8_BACKBONE
    if bundle.manifest.int8 == "dynamic":
        from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(BACKBONE, graph, "INT8", threads)
    from tilegate.runtimes.open_vino import OpenVinoBackbone

    return OpenVinoBackbone(graph, "INT8", threads, independent_tiles=_is_mil(bundle))


def _backbones(bundle: Bundle, threads: int) -> Iterator[tuple[Engine, Deviation]]:
    """The candidates, fastest first and loaded lazily, each with the error that it may have."""
    limit = REDUCED_PRECISION_LIMIT
    if accepted := bundle.manifest.int8_deviation:
        # Export accepted this error. Much more means that INT8 goes wrong on this processor.
        yield load_int8_backbone(bundle, threads), accepted.widened(1.5, floor=limit)
    from tilegate.runtimes.open_vino import OpenVinoBackbone, has_bf16

    graph, is_mil = bundle.graph(BACKBONE), _is_mil(bundle)
    if has_bf16() and not bundle.manifest.fp32_only:
        yield OpenVinoBackbone(graph, "bf16", threads, independent_tiles=is_mil), limit
    yield OpenVinoBackbone(graph, "FP32", threads, independent_tiles=is_mil), limit


def _is_mil(bundle: Bundle) -> bool:
    """Whether the backbone is a `networks.mil.TileBackbone`, which embeds each tile on its own."""
    return bundle.manifest.architecture.kind == "mil"
