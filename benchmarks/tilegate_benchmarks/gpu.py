"""The model alone on each GPU path, beside eager PyTorch and the card's arithmetic limit."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from tilegate.bundle import REFERENCE, Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.contract import BACKBONE, ENGINES, INSTANCES, TILES, Step
from tilegate.networks import load_network
from tilegate.runtimes.gpu import GpuEngine, gpu_deviation
from tilegate.runtimes.plans import installed_library
from tilegate.runtimes.torch_cuda import TorchEngine, Tuning

BATCH_SIZES = (1, 2, 4, 8, 16, 32)
Load = Callable[[Step, Bundle], GpuEngine]
_MATRIX_SIDE = 8192


@dataclass(frozen=True)
class PathResult:
    deviation: Deviation
    milliseconds: dict[int, float]
    """The median time of a batch, by its size."""


def paths() -> Iterator[tuple[str, Load]]:
    eager = partial(Tuning, folded=False, compiled=False, graphs=False)
    yield "eager FP32", partial(TorchEngine, tuning=eager(half=False))
    yield "eager FP16", partial(TorchEngine, tuning=eager(half=True))
    yield "cuda", TorchEngine
    if library := installed_library():
        yield library, _load_plan


def measure(
    load: Load, bundle: Bundle, seconds: float, sizes: Sequence[int] = BATCH_SIZES
) -> PathResult:
    """Both engines, each from pinned host memory and back, for `seconds` at each batch size."""
    backbone, pooling = (load(step, bundle) for step in ENGINES)
    deviation = gpu_deviation(BACKBONE, backbone, bundle)
    # Real pictures, because a card that multiplies zeros draws less power and runs faster.
    with np.load(bundle.folder / REFERENCE) as reference:
        tiles = np.resize(reference[TILES.name], (max(sizes), *reference[TILES.name].shape[1:]))
    pooling({INSTANCES.name: backbone({TILES.name: tiles})[INSTANCES.name]})

    def run(views: int) -> None:
        backbone.run(views)
        pooling.run(views)

    return PathResult(deviation, {n: 1000 * _median_s(partial(run, n), seconds) for n in sizes})


def flops_per_image(bundle: Bundle) -> int:
    # On the meta device attention is spelt out as products, which the counter can see.
    network = load_network(bundle).to("meta")
    shape = TILES.sized(bundle.manifest.dimensions, views=1)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(shape, dtype=torch.uint8, device="meta"))
    return int(counter.get_total_flops())


def peak_flops(seconds: float) -> float:
    """What this card sustains on one large FP16 matrix product, in operations a second."""
    matrix = torch.randn(_MATRIX_SIDE, _MATRIX_SIDE, dtype=torch.float16, device="cuda")

    def multiply() -> None:
        torch.mm(matrix, matrix)
        torch.cuda.synchronize()

    return 2 * _MATRIX_SIDE**3 / _median_s(multiply, seconds)


def _load_plan(step: Step, bundle: Bundle) -> GpuEngine:
    from tilegate.runtimes.tensor_rt import load_tensorrt_engine
    from tilegate_export.engines import provide_plan

    provide_plan(step, bundle)
    return load_tensorrt_engine(step, bundle)


def _median_s(work: Callable[[], None], seconds: float) -> float:
    """A median, so that the first runs, which load kernels, do not count."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
