"""Triton's configuration of each step and of the ensemble, derived from the tensor contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as triton

from tilegate import contract
from tilegate.contract import (
    BACKBONE,
    ENSEMBLE,
    MAX_BATCH,
    POOLING,
    PREPROCESS,
    PROBE_PRIORITY,
    STEPS,
    VIEWS,
    Step,
    Tensor,
)
from tilegate.runtimes.driver import DEVICE
from tilegate.runtimes.plans import LATENCY, PLAN, PROFILES
from tilegate.runtimes.targets import Target
from tilegate.system.threads import cores
from tilegate_server import DEFAULT_QUEUE

_CORES_FOR_ONE_BACKBONE = 8  # more threads hardly speed up one picture
_CORES_FOR_ONE_GPU = 32  # more would decode faster than one GPU can infer
_REQUESTS_DECODED_TOGETHER = 8  # none is answered until all are, while other instances may idle
_GPU_DECODERS = 4  # each is one more CUDA context that takes turns with the backbone
_TYPES = {
    "BYTES": triton.TYPE_STRING,
    "UINT8": triton.TYPE_UINT8,
    "FP32": triton.TYPE_FP32,
    "FP64": triton.TYPE_FP64,
}


@dataclass(frozen=True)
class Deployment:
    """What a repository depends on besides the bundle."""

    target: Target
    cores: int = field(default_factory=cores)
    queue: int = DEFAULT_QUEUE
    gpu_decoding: bool = True
    generation: int = 0
    """A replacement's models get names of their own, so that they can load beside the old ones."""

    def name(self, model: str) -> str:
        return f"{model}_{self.generation}" if self.generation else model


def step_config(step: Step, sizes: Mapping[str, int], deployment: Deployment) -> triton.ModelConfig:
    config = triton.ModelConfig(
        name=deployment.name(step.name),
        max_batch_size=_REQUESTS_DECODED_TOGETHER if step is PREPROCESS else MAX_BATCH,
        input=[_tensor(tensor, sizes) for tensor in step.inputs],
        output=[_tensor(tensor, sizes) for tensor in step.outputs],
    )
    for tensor in config.input:
        tensor.allow_ragged_batch = -1 in tensor.dims
    if step.is_engine and deployment.target is Target.TENSORRT:
        _run_as_plan(config, step, deployment)
    else:
        _run_in_python(config, step, deployment)
    # No queue delay: a lone request starts at once, and batches form while the step is busy.
    # No preferred size: a request with more views than that stalls Triton 2.51's batcher.
    batching = config.dynamic_batching
    batching.SetInParent()
    if step in (PREPROCESS, BACKBONE):  # the steps at which requests pile up
        batching.default_queue_policy.max_queue_size = deployment.queue
        batching.priority_levels = batching.default_priority_level = PROBE_PRIORITY + 1
    if step.is_engine:
        _warm_up(config, "one view", 1)
        if deployment.target is not Target.CPU:
            _warm_up(config, "a full batch", MAX_BATCH)
    return config


def _run_in_python(config: triton.ModelConfig, step: Step, deployment: Deployment) -> None:
    config.backend = "python"
    count = _instances(step, deployment)
    # Also for the `cuda` target, whose backbone moves its own tensors to the GPU.
    config.instance_group.add(count=count, kind=triton.ModelInstanceGroup.KIND_CPU)
    parameters = {"step": step.name, "bundle": f"../{deployment.name(ENSEMBLE)}/1"}
    if step is BACKBONE:
        parameters |= {"target": deployment.target, "threads": str(deployment.cores // count)}
    # Pooling stays on the CPU. On the GPU, its process would take turns with the backbone's.
    if step is PREPROCESS:
        parameters["queue"] = str(deployment.queue)
        if deployment.generation:
            parameters["model_suffix"] = deployment.name("")
        if deployment.gpu_decoding and deployment.target is not Target.CPU:
            parameters["gpu_decoders"] = str(_GPU_DECODERS)
    for key, value in parameters.items():
        config.parameters[key].string_value = value


def _run_as_plan(config: triton.ModelConfig, step: Step, deployment: Deployment) -> None:
    config.backend, config.platform = "tensorrt", "tensorrt_plan"
    config.default_model_filename = PLAN
    config.instance_group.add(
        count=_instances(step, deployment),
        kind=triton.ModelInstanceGroup.KIND_GPU,
        gpus=[DEVICE],  # the plan was built there, and may not fit the machine's other GPUs
        profile=[str(index) for index in range(len(PROFILES))],
    )
    # Triton keeps one execution context for each profile, and TensorRT wants one for each CUDA
    # graph. So there is one graph, for the size at which launching kernels costs the most.
    config.optimization.cuda.graphs = True
    config.optimization.cuda.graph_spec.add(batch_size=LATENCY.best)


def _warm_up(config: triton.ModelConfig, name: str, views: int) -> None:
    warmup = config.model_warmup.add(name=name, batch_size=views)
    for tensor in config.input:
        zeros = {"data_type": tensor.data_type, "dims": tensor.dims, "zero_data": True}
        warmup.inputs[tensor.name].CopyFrom(triton.ModelWarmup.Input(**zeros))


def ensemble_config(sizes: Mapping[str, int], deployment: Deployment) -> triton.ModelConfig:
    config = triton.ModelConfig(
        name=deployment.name(ENSEMBLE),
        platform="ensemble",
        input=[_tensor(contract.IMAGE, sizes)],
        output=[_tensor(tensor, sizes) for tensor in contract.THRESHOLD.outputs],
    )
    for step in STEPS:
        config.ensemble_scheduling.step.add(
            model_name=deployment.name(step.name),
            model_version=-1,
            input_map={tensor.name: tensor.name for tensor in step.inputs},
            output_map={tensor.name: tensor.name for tensor in step.outputs},
        )
    return config


def config_text(config: triton.ModelConfig) -> str:
    text: str = text_format.MessageToString(config, use_short_repeated_primitives=True)
    return text


def _tensor(tensor: Tensor, sizes: Mapping[str, int]) -> dict[str, object]:
    """Triton leaves the batch axis out of `dims`. That is the views, where a tensor has them."""
    dims = tensor.sized(sizes)[tensor.shape[0] == VIEWS :]
    return {"name": tensor.name, "data_type": _TYPES[tensor.dtype], "dims": dims}


def _instances(step: Step, deployment: Deployment) -> int:
    if deployment.target is Target.CPU:
        share = {PREPROCESS: 4, BACKBONE: _CORES_FOR_ONE_BACKBONE}.get(step)
        return max(1, deployment.cores // share) if share else 1
    cores = min(deployment.cores, _CORES_FOR_ONE_GPU)
    if step is PREPROCESS:  # decoding limits a GPU server, so it gets most of the cores
        return max(2, cores - 4)
    if step is BACKBONE:  # a second plan takes in its batch while the first computes
        return 2 if deployment.target is Target.TENSORRT else 1
    if step is POOLING and deployment.target is Target.TENSORRT:
        return 1
    return max(1, cores // 4)  # a Python step handles some thousand views a second at most
