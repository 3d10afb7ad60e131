"""The `cuda` target: PyTorch in FP16, compiled, and replayed from CUDA graphs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch._dynamo.exc import TorchDynamoException
from torch.fx.experimental.optimization import fuse

from tilegate.bundle import WEIGHTS, Bundle
from tilegate.contract import BACKBONE, MAX_BATCH, Array, Step
from tilegate.errors import BundleError
from tilegate.networks import load_network
from tilegate.networks.mil import TileBackbone
from tilegate.runtimes.gpu import GpuEngine

log = logging.getLogger(__name__)

BATCH_SIZES = (1, 2, 4, 8, 12, 16, 24, MAX_BATCH)
"""Each has a CUDA graph. Any other batch runs as the next larger one."""


@dataclass(frozen=True)
class Tuning:
    """The defaults are the `cuda` target. Less makes the benchmark's baselines."""

    half: bool = True
    folded: bool = True
    """Batch norm folded into the convolutions, and channels last."""
    compiled: bool = True
    graphs: bool = True


class TorchEngine(GpuEngine):
    def __init__(
        self, step: Step, bundle: Bundle, tuning: Tuning | None = None, device: str = "cuda"
    ) -> None:
        if not bundle.has(WEIGHTS):
            raise BundleError(f"{bundle.folder} has no {WEIGHTS}, which the cuda target needs")
        tuning = tuning or Tuning()
        self._on_gpu = device == "cuda"
        super().__init__(step, bundle.manifest.dimensions, self._pinned)
        self._host = {name: torch.from_numpy(array) for name, array in self.buffers.items()}
        self._input = self._host[step.inputs[0].name].to(device, copy=True)

        network = load_network(bundle).requires_grad_(False)
        # Pooling is too small to gain from any of this, and holds the sums that need FP32.
        self.module = _tuned(network.backbone, tuning) if step is BACKBONE else network.pooling
        self.module.to(device)
        self.description = f"PyTorch {'FP16' if tuning.half and step is BACKBONE else 'FP32'}"
        self._forward: Callable[[Tensor], Any] = self.module
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            if tuning.compiled and step is BACKBONE:
                self._compile()
            if tuning.graphs:
                self._capture()

    def run(self, views: int) -> None:
        self._input[:views].copy_(self._host[self.step.inputs[0].name][:views], non_blocking=True)
        size = next(size for size in BATCH_SIZES if size >= views)
        if size in self._graphs:
            graph, outputs = self._graphs[size]
            graph.replay()
        else:
            outputs = self._compute(size)
        for tensor, output in zip(self.step.outputs, outputs, strict=True):
            self._host[tensor.name][:views].copy_(output[:views], non_blocking=True)
        if self._on_gpu:
            torch.cuda.current_stream().synchronize()

    def _pinned(self, size: int) -> Array:
        return torch.empty(size, dtype=torch.uint8, pin_memory=self._on_gpu).numpy()

    def _compute(self, size: int) -> list[Tensor]:
        with torch.no_grad():
            result = self._forward(self._input[:size])
        outputs = [result] if isinstance(result, Tensor) else result
        return [output.float().contiguous() for output in outputs]

    def _compile(self) -> None:
        self._forward = torch.compile(self.module)
        try:
            # Three compilations: for the largest batch, for any batch, and for one view.
            for size in reversed(BATCH_SIZES):
                self._compute(size)
        except TorchDynamoException as error:  # most often there is no C compiler
            log.warning("The backbone is not compiled: %s", " ".join(str(error).splitlines()[:2]))
            self._forward = self.module
        else:
            self.description += ", compiled"

    def _capture(self) -> None:
        # The graphs can share memory, because each one's outputs are read before the next runs.
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        for size in reversed(BATCH_SIZES):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                for _ in range(3):  # kernels are chosen and loaded first, which cannot be captured
                    self._compute(size)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                self._graphs[size] = graph, self._compute(size)
        self.description += ", CUDA graphs"


def _tuned(backbone: nn.Module, tuning: Tuning) -> nn.Module:
    if tuning.folded:
        if isinstance(backbone, TileBackbone):  # an imported network may not be traceable
            backbone.layers = fuse(backbone.layers, inplace=True)  # type: ignore[assignment]
        backbone.to(memory_format=torch.channels_last)
    # PyTorch's FP16 kernels do LayerNorm, softmax and sums in FP32 inside.
    return backbone.half() if tuning.half else backbone
