"""From an ONNX graph to a plan, with TensorRT 10, TensorRT 11 or TensorRT-RTX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilegate.contract import Step
from tilegate.errors import ModelError
from tilegate.runtimes.plans import PROFILES, import_library
from tilegate.runtimes.tensor_rt import logger


def build_plan(step: Step, graph: bytes, sizes: Mapping[str, int], timings: Path) -> bytes:
    """`timings` is the file that keeps the kernels' measured times from one build to the next."""
    library, log = import_library(), logger()
    builder = library.Builder(log)
    # An option in TensorRT 10. The other two build nothing else, and still accept the flag.
    strongly_typed = 1 << int(library.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(strongly_typed)
    parser = library.OnnxParser(network, log)  # it owns the weights until the build is over
    if not parser.parse(graph):
        raise ModelError(f"TensorRT cannot read the {step.name} graph: {_problem(parser)}")

    config = builder.create_builder_config()
    config.clear_flag(library.BuilderFlag.TF32)  # it would round the FP32 products as FP16 does
    for profile in PROFILES:
        shapes = builder.create_optimization_profile()
        shapes.set_shape(step.inputs[0].name, *profile.shapes(step, sizes))
        config.add_optimization_profile(shapes)
    cache = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
    if cache is None or not config.set_timing_cache(cache, False):  # damaged, or another GPU's
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)

    log.forget()
    plan = log.require(builder.build_serialized_network(network, config), f"build the {step.name}")
    timings.write_bytes(bytes(config.get_timing_cache().serialize()))
    return bytes(plan)


def _problem(parser: Any) -> str:
    """The first one, from which the others mostly follow."""
    if not parser.num_errors:
        return "it is no ONNX model"
    error = parser.get_error(0)
    kind = error.code().name.lower().replace("_", " ")
    place = f" at {error.node_name()!r} ({error.node_operator()})" if error.node_operator() else ""
    return f"{kind}{place}: {' '.join(error.desc().split())}"
