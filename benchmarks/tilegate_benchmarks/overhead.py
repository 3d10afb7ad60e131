"""What serving costs, beside the same work with no server on the same cores."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.contract import ENGINES, TILES, Stage
from tilegate.errors import TilegateError
from tilegate.runtimes.loading import load_engine
from tilegate.runtimes.targets import Target
from tilegate.stages import Preprocess
from tilegate.system.progress import track
from tilegate.system.threads import cores
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.load import Load
from tilegate_benchmarks.peer_worker import time_each
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_benchmarks.turns import race
from tilegate_client import AsyncClient, Client

_CLIENTS = 32


@dataclass(frozen=True)
class Pair:
    alone: float
    served: float


@dataclass(frozen=True)
class OverheadReport:
    machine: dict[str, str]
    images: int
    median_ms: Pair
    """One image at a time: `Moderator`, and `Client`."""
    throughput: Pair
    """Images a second: the decoder and the model alone on each core, and a server under load."""


def measure_overhead(
    bundle: Path, images: Sequence[bytes], rounds: int, seconds: float
) -> OverheadReport:
    with BackgroundServer(bundle, "--target=cpu") as server:
        with Moderator(bundle) as moderator, Client(server.address) as client:
            classifiers = {"alone": moderator, "served": client}
            timers = {name: partial(time_each, c.classify) for name, c in classifiers.items()}
            latency = Pair(**race(timers, images))
        alone, served = [], []
        with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
            for _ in track(range(1 + rounds), "Loading"):
                loops = [pool.submit(_rate_alone, bundle, images, seconds) for _ in range(cores())]
                alone.append(sum(loop.result() for loop in loops))
                served.append(asyncio.run(_rate_served(server.address, images, seconds)))
    throughput = Pair(median(alone[1:]), median(served[1:]))  # the first round warms up
    return OverheadReport(describe_machine(), len(images), latency, throughput)


async def _rate_served(address: str, images: Sequence[bytes], seconds: float) -> float:
    async with AsyncClient(address) as client:
        return (await Load(seconds, _CLIENTS).measure(client.classify, images)).throughput


def _rate_alone(bundle: Path, images: Sequence[bytes], seconds: float) -> float:
    preprocess, backbone, pooling = _decoder_and_model(bundle)
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        if isinstance(views := preprocess.decode(images[count % len(images)]), TilegateError):
            raise views
        pooling(backbone({TILES.name: preprocess.geometry.split(views.pictures)}))
        count += 1
    return count / elapsed


@cache
def _decoder_and_model(folder: Path) -> tuple[Preprocess, Stage, Stage]:
    """On one thread, so that no core ever waits for another."""
    bundle = Bundle.open(folder, verify=False)
    backbone, pooling = (load_engine(step, bundle, Target.CPU, threads=1) for step in ENGINES)
    return Preprocess(bundle.manifest.geometry, bundle.policy().sampling), backbone, pooling
