"""Latency and throughput through gRPC."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from tilegate.files.outputs import new_file
from tilegate.system.progress import phase
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.load import Load, Measurement, Sample
from tilegate_benchmarks.server_state import StepTime, StepTotals, memory_mb
from tilegate_client import AsyncClient, Client, Tls

_SEARCH_STEPS = 5


@dataclass(frozen=True)
class LoadSchedule:
    clients: Sequence[int]
    rates: Sequence[float]
    seconds: float
    """How long each load lasts."""
    target_p99_ms: float | None
    processes: int
    """How many share each load."""


@dataclass(frozen=True)
class LoadResult:
    load: Measurement
    steps: dict[str, StepTime]
    memory_mb: float | None
    """Known only of a server that the benchmark started."""


@dataclass(frozen=True)
class LatencyReport:
    machine: dict[str, str]
    """Where the benchmark ran, which is not the server's if that is elsewhere."""
    model: str
    images: int
    rows: list[LoadResult]
    highest_rate: float | None
    """That kept the target p99, if one was named: 0 if none did."""


def measure_latency(
    url: str, tls: Tls | None, pid: int | None, images: Sequence[bytes], schedule: LoadSchedule
) -> LatencyReport:
    with Client(url, tls=tls) as client:
        model = client.probe().model
    seconds, processes = schedule.seconds, schedule.processes
    with ProcessPoolExecutor(processes, get_context("spawn"), _keep_images, (images,)) as pool:

        def measure(load: Load) -> Measurement:
            return load.summarise(list(pool.map(partial(_run, url, tls), load.split(processes))))

        def row(description: str, load: Load) -> LoadResult:
            before = StepTotals.read(url, tls)
            with phase(description):
                measurement = measure(load)
            steps = StepTotals.read(url, tls).since(before)
            return LoadResult(measurement, steps, memory_mb(pid) if pid else None)

        measure(Load(min(seconds, 1), 2 * processes))  # starts the processes, and warms up
        rows = [row(f"{count} at once", Load(seconds, count)) for count in schedule.clients]
        rows += [row(f"{rate:g} a second", Load(seconds, rate=rate)) for rate in schedule.rates]
        target = schedule.target_p99_ms
        highest = None if target is None else _highest_rate(measure, schedule, target)
    return LatencyReport(describe_machine(), model, len(images), rows, highest)


_images: list[bytes] = []
"""The images to send, set once in each process that makes load."""


def _keep_images(images: Sequence[bytes]) -> None:
    _images.extend(images)


def _run(url: str, tls: Tls | None, load: Load) -> Sample:
    async def run() -> Sample:
        async with AsyncClient(url, tls=tls, retry_overload=False) as client:
            await client.probe()  # which connects
            return await load.run(client.classify, _images)

    return asyncio.run(run())


def _highest_rate(
    measure: Callable[[Load], Measurement], schedule: LoadSchedule, p99_ms: float
) -> float:
    """Bisect between nothing and the server's capacity."""
    kept, missed = 0.0, measure(Load(schedule.seconds, 32 * schedule.processes)).throughput
    for _ in range(_SEARCH_STEPS if missed else 0):
        rate = (kept + missed) / 2
        with phase(f"Trying {rate:.1f} a second"):
            keeps = measure(Load(schedule.seconds, rate=rate)).keeps(p99_ms)
        kept, missed = (rate, missed) if keeps else (kept, rate)
    return kept


def plot_latency(report: LatencyReport, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "images a second", "ylabel": "milliseconds"})
    for style, is_closed in (("o-", True), ("x:", False)):
        loads = [row.load for row in report.rows if bool(row.load.clients) == is_closed]
        loads = [load for load in loads if load.verdicts]
        for share in ("p50", "p95", "p99") if loads else ():
            label = f"{share}, {'closed' if is_closed else 'open'} loop"
            latencies = [getattr(load, f"{share}_ms") for load in loads]
            axes.plot([load.throughput for load in loads], latencies, style, label=label)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.set_title(f"{report.model} on {report.machine['processor']}", parse_math=False)
    axes.legend()
    with new_file(path, replaceable=True) as draft:
        figure.savefig(draft, format=path.suffix[1:] or "png")
