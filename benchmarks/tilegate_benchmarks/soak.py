"""A server under long mixed load, under overload, beside heavy files, and after kills."""

import asyncio
import random
import re
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from tilegate import Moderator, TilegateError, Verdict
from tilegate.classifier import Outcome
from tilegate.errors import ImageError
from tilegate.system.progress import phase
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.inputs import encoded, sample_pictures
from tilegate_benchmarks.load import Load, Measurement
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_benchmarks.server_state import memory_mb
from tilegate_client import AsyncClient

CLIENTS = 32
_DISTINCT, _DAMAGED_SHARE, _WARM_UP_SHARE = 200, 0.1, 0.1
_POLICIES = ("review_risk = 0.5\n", "review_risk = 0.0\nblock_risk = 0.6\n")
_MOST_SLOWDOWN = 4
_MOST_GROWTH, _LONGEST_OUTAGE_S, _LEAST_UNDER_OVERLOAD = 0.05, 30, 0.8


@dataclass(frozen=True)
class SoakReport:
    machine: dict[str, str]
    outcomes: dict[str, int]
    """Counts for the mixed load. `wrong` is an answer that differs from `Moderator`'s."""
    counted: int
    """Verdicts and errors, by the server's own counters."""
    policies_seen: int
    memory_mb: tuple[float, float]
    """After warm-up, and at the end."""
    capacity: float
    at_five_times: Measurement
    photos_ms: tuple[float | None, float | None]
    """The p95 of a lone caller on an idle server, and beside six that send 50-megapixel WebP."""
    heavy_files: Measurement
    restarts_under_load: int
    outages_s: dict[str, float]
    """By the process that was killed."""
    wrong_during_outages: int

    def failures(self) -> list[str]:
        idle, beside = self.photos_ms
        checks = {
            "wrong answers": not self.outcomes.get("wrong") and not self.wrong_during_outages,
            "counters": self.counted == sum(self.outcomes.values()),
            "policy swap": self.policies_seen == len(_POLICIES),
            "memory": self.memory_mb[1] < self.memory_mb[0] * (1 + _MOST_GROWTH),
            "overload": self.at_five_times.throughput >= _LEAST_UNDER_OVERLOAD * self.capacity,
            "refusals": set(self.at_five_times.errors) <= {"overloaded"},
            "fairness": bool(idle and beside and beside <= _MOST_SLOWDOWN * idle),
            "heavy files": bool(self.heavy_files.verdicts and not self.heavy_files.errors),
            "restarts": not self.restarts_under_load,
            "recovery": max(self.outages_s.values()) <= _LONGEST_OUTAGE_S,
        }
        return [name for name, holds in checks.items() if not holds]


class _Traffic:
    """The traffic, and what the same bundle says of it in process under each policy."""

    def __init__(self, bundle: Path, policy: Path) -> None:
        self.rng = random.Random(0)
        self.images = list(_mixed_images(self.rng))
        self._expected: dict[str, list[Outcome]] = {}
        for text in reversed(_POLICIES):  # which leaves the first in the file
            policy.write_text(text)
            with Moderator(bundle, policy) as moderator:
                model = moderator.classify(self.images[0]).model
                self._expected[model] = moderator.classify_many(self.images)
        self.models_seen: set[str] = set()

    async def send(self, client: AsyncClient) -> str:
        """`verdict` or `refusal` if the answer is right, else `wrong` or a failure's reason."""
        if self.rng.random() < _DAMAGED_SHARE:
            try:
                await client.classify(_damaged(self.rng.choice(self.images), self.rng))
            except TilegateError as error:
                return "refusal" if isinstance(error, ImageError) else error.reason
            return "verdict"
        index = self.rng.randrange(len(self.images))
        try:
            verdict = await client.classify(self.images[index])
        except TilegateError as error:
            return "wrong" if isinstance(error, ImageError) else error.reason
        self.models_seen.add(verdict.model)
        return "verdict" if _agree(verdict, self._expected[verdict.model][index]) else "wrong"


async def soak(bundle: Path, requests: int) -> SoakReport:
    with tempfile.TemporaryDirectory() as scratch:
        policy = Path(scratch, "policy.toml")
        with phase("Judging the traffic in process"):
            traffic = _Traffic(bundle, policy)
        with BackgroundServer(bundle, "--target=cpu", "--policy", policy) as server:
            async with AsyncClient(server.address) as client:
                with phase(f"Sending {requests} requests from {CLIENTS} clients"):
                    outcomes, memory = await _mixed_load(server, client, traffic, policy, requests)
                counted = _counted(server)
                with phase("Overloading"):
                    capacity, overloaded = await _overload(server, traffic.images)
                with phase("Sending photos beside heavy files"):
                    photos_ms, heavy = await _beside_heavy_files(server)
                restarts = sum(line.startswith("Restarting") for line in server.log)
                with phase("Killing each process"):
                    outages, wrong = await _kills(server, client, traffic)
    seen = len(traffic.models_seen)
    return SoakReport(
        describe_machine(),
        outcomes,
        counted,
        seen,
        memory,
        capacity,
        overloaded,
        photos_ms,
        heavy,
        restarts,
        outages,
        wrong,
    )


async def _mixed_load(
    server: BackgroundServer, client: AsyncClient, traffic: _Traffic, policy: Path, requests: int
) -> tuple[dict[str, int], tuple[float, float]]:
    outcomes, numbers, memory = Counter[str](), iter(range(requests)), []

    async def one_client() -> None:
        for number in numbers:
            if number == int(requests * _WARM_UP_SHARE):
                memory.append(memory_mb(server.process.pid))
            if number == requests // 2:
                policy.write_text(_POLICIES[1])
                await asyncio.to_thread(server.reload)
            outcome = await traffic.send(client)
            outcomes[outcome if outcome in ("verdict", "refusal") else "wrong"] += 1

    await asyncio.gather(*(one_client() for _ in range(CLIENTS)))
    return dict(outcomes), (memory[0], memory_mb(server.process.pid))


async def _overload(server: BackgroundServer, images: Sequence[bytes]) -> tuple[float, Measurement]:
    async with AsyncClient(server.address, retry_overload=False) as client:
        capacity = (await Load(10, CLIENTS).measure(client.classify, images)).throughput
        return capacity, await Load(30, rate=5 * capacity).measure(client.classify, images)


async def _beside_heavy_files(
    server: BackgroundServer,
) -> tuple[tuple[float | None, float | None], Measurement]:
    pictures = sample_pictures()
    photos = [encoded(picture, "JPEG", quality=90) for picture in pictures]
    heavy = [encoded(pictures[0].resize((8165, 6124)), "WEBP", method=0)]
    async with AsyncClient(server.address, timeout_s=120) as client:
        idle = await Load(5, clients=1).measure(client.classify, photos)
        beside, heavy_files = await asyncio.gather(
            Load(15, clients=1).measure(client.classify, photos),
            Load(15, clients=6).measure(client.classify, heavy),
        )
    return (idle.p95_ms, None if beside.errors else beside.p95_ms), heavy_files


async def _kills(
    server: BackgroundServer, client: AsyncClient, traffic: _Traffic
) -> tuple[dict[str, float], int]:
    def processes() -> list[psutil.Process]:
        """Triton and its steps. A decoding worker is replaced without a restart."""
        (triton,) = psutil.Process(server.process.pid).children()
        return sorted([triton, *triton.children()], key=_role)

    outcomes, outages = Counter[str](), {}

    async def load() -> None:
        while True:
            outcomes[await traffic.send(client)] += 1
            await asyncio.sleep(0.05)

    clients = [asyncio.create_task(load()) for _ in range(4)]
    for index in range(len(processes())):
        await asyncio.sleep(1)
        victim, logged = processes()[index], len(server.log)
        role, killed = _role(victim), time.monotonic()
        victim.kill()
        await asyncio.to_thread(server.wait_for, "^Serving", logged)
        before = outcomes["verdict"]
        while outcomes["verdict"] == before and time.monotonic() < killed + 2 * _LONGEST_OUTAGE_S:
            await asyncio.sleep(0.02)
        outages[role] = time.monotonic() - killed
    for task in clients:
        task.cancel()
    return outages, outcomes["wrong"]


def _role(process: psutil.Process) -> str:
    """A step's process has its instance's name as its last argument but one."""
    command = process.cmdline()
    return Path(command[0]).name if "tritonserver" in Path(command[0]).name else command[-2]


def _counted(server: BackgroundServer) -> int:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = direct.open(server.metrics_url).read().decode()
    counts = re.findall(r"^tilegate_(?:verdicts|errors)_total\S* (\S+)$", text, re.MULTILINE)
    return round(sum(map(float, counts)))


def _agree(verdict: Verdict, expected: Outcome) -> bool:
    return (
        isinstance(expected, Verdict)
        and (verdict.action, verdict.views) == (expected.action, expected.views)
        and np.allclose([*verdict.scores.values()], [*expected.scores.values()], rtol=1e-4, atol=0)
    )


def _mixed_images(rng: random.Random) -> Iterator[bytes]:
    """Different crops of the samples: mostly JPEG, with other formats and a few animations."""
    pictures = sample_pictures()
    for _ in range(_DISTINCT):
        picture = rng.choice(pictures)
        box = (*(rng.randrange(100) for _ in "xy"), *(n - rng.randrange(100) for n in picture.size))
        crop = picture.crop((box[0], box[1], box[2], box[3]))
        kind = rng.choices(["JPEG", "PNG", "WEBP", "GIF"], [80, 8, 8, 4])[0]
        frames = {"save_all": True, "append_images": [crop.rotate(180)]} if kind == "GIF" else {}
        yield encoded(crop, kind, **frames)


def _damaged(data: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.5:
        return data[: rng.randrange(len(data))]
    garbled = bytearray(data)
    for _ in range(8):
        garbled[rng.randrange(min(len(data), 1000))] = rng.randrange(256)
    return bytes(garbled)
