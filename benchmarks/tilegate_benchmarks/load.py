"""Two kinds of load on a server, each of which stops by itself."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tilegate.errors import TilegateError

AsyncClassify = Callable[[bytes], Awaitable[object]]
_SATURATED = 0.85


@dataclass(frozen=True)
class Measurement:
    clients: int | None
    """The number of callers in a closed loop."""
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
    client_was_the_limit: bool
    """A process that made the load kept a core busy, which is all that Python can use."""

    def keeps(self, p99_ms: float) -> bool:
        return not self.errors and self.p99_ms is not None and self.p99_ms <= p99_ms


@dataclass
class Sample:
    """What one process saw."""

    latencies_s: list[float] = field(default_factory=list)
    errors: Counter[str] = field(default_factory=Counter)
    elapsed_s: float = 0
    busy_share: float = 0


@dataclass(frozen=True)
class Load:
    """With `clients`, a closed loop: each sends its next image when it has the last one's answer.

    With `rate`, an open loop: requests fall due evenly, and each is timed from when it was due.
    """

    seconds: float
    clients: int | None = None
    rate: float | None = None

    def split(self, processes: int) -> list["Load"]:
        if self.rate:
            return [Load(self.seconds, rate=self.rate / processes)] * processes
        shares = np.array_split(range(self.clients or 0), processes)
        return [Load(self.seconds, len(share)) for share in shares if len(share)]

    async def measure(self, classify: AsyncClassify, images: Sequence[bytes]) -> Measurement:
        return self.summarise([await self.run(classify, images)])

    async def run(self, classify: AsyncClassify, images: Sequence[bytes]) -> Sample:
        sample, files = Sample(), itertools.cycle(images)
        started, processor_s = time.perf_counter(), time.process_time()

        async def send(due: float) -> None:
            try:
                await classify(next(files))
            except TilegateError as error:
                sample.errors[error.reason] += 1
            else:
                sample.latencies_s.append(time.perf_counter() - due)

        async def one_client() -> None:
            while (now := time.perf_counter()) < started + self.seconds:
                await send(now)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(self.clients or 0):
                tasks.create_task(one_client())
            if rate := self.rate:
                for index in range(max(1, round(rate * self.seconds))):
                    await asyncio.sleep(started + index / rate - time.perf_counter())
                    tasks.create_task(send(started + index / rate))
        sample.elapsed_s = max(self.seconds, time.perf_counter() - started)
        sample.busy_share = (time.process_time() - processor_s) / sample.elapsed_s
        return sample

    def summarise(self, samples: Sequence[Sample]) -> Measurement:
        seconds = [latency for sample in samples for latency in sample.latencies_s]
        p50, p95, p99 = (
            float(np.percentile(seconds, share)) * 1000 if seconds else None
            for share in (50, 95, 99)
        )
        errors = dict(sum((sample.errors for sample in samples), Counter[str]()))
        throughput = len(seconds) / max(sample.elapsed_s for sample in samples)
        is_limit = any(sample.busy_share > _SATURATED for sample in samples)
        return Measurement(
            self.clients, self.rate, len(seconds), errors, throughput, p50, p95, p99, is_limit
        )
