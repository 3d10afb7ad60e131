"""Triton's configuration of each step and of the ensemble, derived from the tensor contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as triton

from tilegate import contract
from tilegate.contract import BACKBONE, ENSEMBLE, MAX_BATCH, PREPROCESS, STEPS, Step, Tensor
from tilegate.runtimes.driver import DEVICE
from tilegate.runtimes.plans import LATENCY, PLAN, PROFILES
from tilegate.runtimes.targets import Target
from tilegate.system.threads import cores
from tilegate_server import DEFAULT_QUEUE

_CORES_FOR_ONE_BACKBONE = 8  # one picture gains little from more
_CORES_FOR_ONE_GPU = 32  # more would decode faster than it can judge, and each costs a process
_TYPES = {"BYTES": triton.TYPE_STRING, "UINT8": triton.TYPE_UINT8, "FP32": triton.TYPE_FP32}


@dataclass(frozen=True)
class Deployment:
    """What a repository depends on besides the bundle."""

    target: Target
    cores: int = field(default_factory=cores)
    queue: int = DEFAULT_QUEUE
    generation: int = 0
    """A replacement's models get names of their own, so that they can load beside the old ones."""

    def name(self, model: str) -> str:
        return f"{model}_{self.generation}" if self.generation else model


def step_config(step: Step, sizes: Mapping[str, int], deployment: Deployment) -> triton.ModelConfig:
    first = 1 if step.is_engine else 0  # Triton leaves the batch axis out of `dims`
    config = triton.ModelConfig(
        name=deployment.name(step.name),
        max_batch_size=MAX_BATCH if step.is_engine else 0,
        input=[_tensor(tensor, sizes, first) for tensor in step.inputs],
        output=[_tensor(tensor, sizes, first) for tensor in step.outputs],
    )
    if step.is_engine and deployment.target is Target.TENSORRT:
        _run_as_plan(config, step, deployment)
    else:
        _run_in_python(config, step, deployment)
    if step.is_engine:
        # No queue delay: a lone request starts at once, and batches form while the engine is busy.
        # No preferred size: a request with more views than that stalls Triton 2.51's batcher.
        config.dynamic_batching.SetInParent()
        _warm_up(config, "one view", 1)
        if deployment.target is not Target.CPU:
            _warm_up(config, "a full batch", MAX_BATCH)
    if step in (PREPROCESS, BACKBONE):  # the steps at which requests pile up
        config.dynamic_batching.default_queue_policy.max_queue_size = deployment.queue
    return config


def _run_in_python(config: triton.ModelConfig, step: Step, deployment: Deployment) -> None:
    config.backend = "python"
    count = _instances(step, deployment)
    # Also for the `cuda` target, whose steps move their own tensors to the GPU.
    config.instance_group.add(count=count, kind=triton.ModelInstanceGroup.KIND_CPU)
    parameters = {"step": step.name, "bundle": f"../{deployment.name(ENSEMBLE)}/1"}
    if step.is_engine:
        parameters |= {"target": deployment.target, "threads": str(deployment.cores // count)}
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


def _tensor(tensor: Tensor, sizes: Mapping[str, int], first: int = 0) -> dict[str, object]:
    dims = tensor.sized(sizes)[first:]
    return {"name": tensor.name, "data_type": _TYPES[tensor.dtype], "dims": dims}


def _instances(step: Step, deployment: Deployment) -> int:
    """Preprocessing has at least two, so that one slow file does not hold up the rest."""
    if deployment.target is Target.CPU:
        if step is PREPROCESS:
            return max(2, deployment.cores // 4)
        return max(1, deployment.cores // _CORES_FOR_ONE_BACKBONE) if step is BACKBONE else 1
    cores = min(deployment.cores, _CORES_FOR_ONE_GPU)
    if step is PREPROCESS:  # the limit beside a GPU, so it takes the cores that the rest leave
        return max(2, cores - 4)
    if not step.is_engine:  # a Python step answers some thousand requests a second at most
        return max(1, cores // 4)
    # A second plan takes in its batch while the first computes.
    return 2 if step is BACKBONE and deployment.target is Target.TENSORRT else 1
