"""Latency and throughput through gRPC."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilegate.files.outputs import new_file
from tilegate.system.progress import phase
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.load import Measurement, closed_loop, open_loop
from tilegate_benchmarks.server_state import StepTime, StepTotals, memory_mb
from tilegate_client import AsyncClient, Tls

_SEARCH_STEPS = 5


@dataclass(frozen=True)
class LoadSchedule:
    clients: Sequence[int]
    rates: Sequence[float]
    seconds: float
    """Of each load."""
    target_p99_ms: float | None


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


async def measure_latency(
    url: str, tls: Tls | None, pid: int | None, images: Sequence[bytes], schedule: LoadSchedule
) -> LatencyReport:
    async with AsyncClient(url, tls=tls, retry_overload=False) as client:
        model = (await client.probe()).model

        async def row(description: str, load: Awaitable[Measurement]) -> LoadResult:
            before = StepTotals.read(url, tls)
            with phase(description):
                measurement = await load
            steps = StepTotals.read(url, tls).since(before)
            return LoadResult(measurement, steps, memory_mb(pid) if pid else None)

        await closed_loop(client, images, 2, min(schedule.seconds, 1))  # warm-up
        rows = [
            await row(f"{count} at once", closed_loop(client, images, count, schedule.seconds))
            for count in schedule.clients
        ] + [
            await row(f"{rate:g} a second", open_loop(client, images, rate, schedule.seconds))
            for rate in schedule.rates
        ]
        highest = None
        if schedule.target_p99_ms is not None:
            highest = await _highest_rate(client, images, schedule.seconds, schedule.target_p99_ms)
    return LatencyReport(describe_machine(), model, len(images), rows, highest)


async def _highest_rate(
    client: AsyncClient, images: Sequence[bytes], seconds: float, p99_ms: float
) -> float:
    """Bisect between nothing and the server's capacity."""
    kept, missed = 0.0, (await closed_loop(client, images, 32, seconds)).throughput
    for _ in range(_SEARCH_STEPS if missed else 0):
        rate = (kept + missed) / 2
        with phase(f"Trying {rate:.1f} a second"):
            keeps = (await open_loop(client, images, rate, seconds)).keeps(p99_ms)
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
