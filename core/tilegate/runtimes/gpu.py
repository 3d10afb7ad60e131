"""What the two GPU runtimes share: their buffers, and the check that they must pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np

from tilegate.bundle import REFERENCE, Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.contract import BACKBONE, INSTANCES, MAX_BATCH, POOLING, TILES, Array, Step, Tensors
from tilegate.errors import ModelError
from tilegate.runtimes.engine import Engine, each_view, joined

FP16_LIMIT = Deviation(cosine=0.999, probability=0.01)
_TYPES = {"UINT8": np.uint8, "FP32": np.float32}


class GpuEngine(ABC):
    """Passes its tensors through page-locked buffers, which a GPU reads and writes directly."""

    description: str

    def __init__(
        self, step: Step, sizes: Mapping[str, int], allocate: Callable[[int], Array]
    ) -> None:
        """`allocate(size)` returns `size` bytes of page-locked memory, as a uint8 array."""
        self.step = step
        self.buffers: dict[str, Array] = {}
        for tensor in (*step.inputs, *step.outputs):
            shape, kind = tensor.sized(sizes, MAX_BATCH), np.dtype(_TYPES[tensor.dtype])
            memory = allocate(int(np.prod(shape)) * kind.itemsize)
            memory.fill(0)
            self.buffers[tensor.name] = memory.view(kind).reshape(shape)

    @abstractmethod
    def run(self, views: int) -> None:
        """Run the first `views` rows of the input buffer, and fill those of the output buffers."""

    def __call__(self, tensors: Tensors) -> Tensors:
        name = self.step.inputs[0].name
        views = len(tensors[name])
        self.buffers[name][:views] = tensors[name]
        self.run(views)
        return {t.name: self.buffers[t.name][:views].copy() for t in self.step.outputs}


def gpu_deviation(step: Step, engine: Engine, bundle: Bundle) -> Deviation:
    """The error against FP32, for single views and for a batch, which use different kernels."""
    from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine

    def singly_and_batched(inputs: Tensors) -> Tensors:
        return joined([*map(engine, each_view(step, inputs)), engine(inputs)])

    pooling = OnnxRuntimeEngine(POOLING, bundle.graph(POOLING), threads=1)
    if step is BACKBONE:
        with np.load(bundle.folder / REFERENCE) as stored:
            expected: Tensors = dict(stored)
        outputs = pooling(singly_and_batched({TILES.name: expected[TILES.name]}))
    else:  # a bundle stores no reference instances, so random ones are used
        shape = INSTANCES.sized(bundle.manifest.dimensions, views=3)
        inputs = {INSTANCES.name: np.random.default_rng(0).random(shape, np.float32)}
        outputs, expected = singly_and_batched(inputs), pooling(inputs)
    return Deviation.between(outputs, joined([expected, expected]))


def require_parity(step: Step, engine: Engine, bundle: Bundle) -> Deviation:
    deviation = gpu_deviation(step, engine, bundle)
    if not deviation.within(FP16_LIMIT):
        raise ModelError(
            f"the {step.name} on {engine.description} does not reproduce FP32: {deviation}; "
            "this model needs the cpu target",
            "fp16_mismatch",
        )
    return deviation
