"""The processor time that serving takes for an image, with a model that costs almost nothing.

Beside a GPU, this is what limits throughput.
"""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch
import tritonclient.grpc.aio as triton

from tilegate.bundle.manifest import Architecture
from tilegate.contract import ENSEMBLE, IMAGE
from tilegate.decision.categories import DEFAULT_CATEGORIES
from tilegate.geometry import Geometry
from tilegate.networks import Network
from tilegate.networks.mil import IMAGENET, GatedAttention
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.inputs import encoded, sample_pictures
from tilegate_benchmarks.load import AsyncClassify, Load
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_client import AsyncClient
from tilegate_export.precision import Precision
from tilegate_export.writer import export_network

CALLERS = 48


@dataclass(frozen=True)
class ServingCost:
    server_ms: float
    client_ms: float
    throughput: float


@dataclass(frozen=True)
class CostReport:
    machine: dict[str, str]
    clients: dict[str, ServingCost]


class _CornerPixels(torch.nn.Module):
    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return tiles[:, :, 0, 0].float() / 255


def measure_cost(seconds: float) -> CostReport:
    images = [encoded(picture.resize((96, 96)), "JPEG") for picture in sample_pictures()]
    with tempfile.TemporaryDirectory() as scratch:
        bundle = _trivial_bundle(Path(scratch, "bundle"))
        with BackgroundServer(bundle, "--target=cpu") as server:
            return CostReport(describe_machine(), asyncio.run(_costs(server, images, seconds)))


async def _costs(
    server: BackgroundServer, images: Sequence[bytes], seconds: float
) -> dict[str, ServingCost]:
    async def cost(classify: AsyncClassify) -> ServingCost:
        await Load(min(seconds, 1), CALLERS).measure(classify, images)  # warm-up
        server_s, client_s = _processor_seconds(server), time.process_time()
        load = await Load(seconds, CALLERS).measure(classify, images)
        spent = _processor_seconds(server) - server_s, time.process_time() - client_s
        return ServingCost(
            1000 * spent[0] / load.verdicts, 1000 * spent[1] / load.verdicts, load.throughput
        )

    async def stock_call(data: bytes) -> object:
        image = triton.InferInput(IMAGE.name, [1], IMAGE.dtype)
        image.set_data_from_numpy(np.array([data], dtype=object))
        return (await stock.infer(ENSEMBLE, [image])).as_numpy("verdict")

    async with (
        AsyncClient(server.address) as ours,
        triton.InferenceServerClient(server.address) as stock,
    ):
        return {"AsyncClient": await cost(ours.classify), "tritonclient": await cost(stock_call)}


def _processor_seconds(server: BackgroundServer) -> float:
    root = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))


def _trivial_bundle(out: Path) -> Path:
    """SE-ResNet-MIL's geometry and pooling, on a backbone that reads one pixel of each tile."""
    network = Network()
    network.backbone, network.pooling = _CornerPixels(), GatedAttention(3, len(DEFAULT_CATEGORIES))
    network.architecture = Architecture(kind="trivial", options={})
    network.geometry, network.normalisation = Geometry(), IMAGENET
    return export_network(
        network,
        out,
        name="trivial",
        categories=DEFAULT_CATEGORIES,
        licence="Apache-2.0",
        calibrated=False,
        provenance={},
        precision=Precision.FLOAT,
    ).folder
