"""Two kinds of load on a server, each of which stops by itself."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilegate.errors import TilegateError
from tilegate_client import AsyncClient


@dataclass(frozen=True)
class Measurement:
    clients: int | None
    """Of a closed loop."""
    rate: float | None
    """The requests a second that an open loop offered."""
    verdicts: int
    errors: dict[str, int]
    """By reason."""
    throughput: float
    """Verdicts a second."""
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None

    def keeps(self, p99_ms: float) -> bool:
        return not self.errors and self.p99_ms is not None and self.p99_ms <= p99_ms


class _Recorder:
    def __init__(self, client: AsyncClient, images: Sequence[bytes]) -> None:
        self._client = client
        self._images = itertools.cycle(images)
        self._seconds: list[float] = []
        self._errors = Counter[str]()
        self.started = time.perf_counter()

    async def send(self, due: float) -> None:
        try:
            await self._client.classify(next(self._images))
        except TilegateError as error:
            self._errors[error.reason] += 1
        else:
            self._seconds.append(time.perf_counter() - due)

    def measurement(self, clients: int | None, rate: float | None, seconds: float) -> Measurement:
        count, elapsed = len(self._seconds), max(seconds, time.perf_counter() - self.started)
        p50, p95, p99 = (
            float(np.percentile(self._seconds, share)) * 1000 if count else None
            for share in (50, 95, 99)
        )
        return Measurement(clients, rate, count, dict(self._errors), count / elapsed, p50, p95, p99)


async def closed_loop(
    client: AsyncClient, images: Sequence[bytes], clients: int, seconds: float
) -> Measurement:
    """Each client sends its next image when it has the last one's answer."""
    recorder = _Recorder(client, images)

    async def one_client() -> None:
        while (now := time.perf_counter()) < recorder.started + seconds:
            await recorder.send(now)

    await asyncio.gather(*(one_client() for _ in range(clients)))
    return recorder.measurement(clients, None, seconds)


async def open_loop(
    client: AsyncClient, images: Sequence[bytes], rate: float, seconds: float
) -> Measurement:
    """Requests fall due evenly, answered or not, and each is timed from when it was due."""
    recorder = _Recorder(client, images)
    async with asyncio.TaskGroup() as requests:
        for index in range(max(1, round(rate * seconds))):
            due = recorder.started + index / rate
            await asyncio.sleep(due - time.perf_counter())
            requests.create_task(recorder.send(due))
    return recorder.measurement(None, rate, seconds)
