"""`tilegate bench latency`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError
from tilegate.runtimes.targets import Target
from tilegate_cli import options
from tilegate_cli.bench import output
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_benchmarks.latency import LatencyReport

commands = typer.Typer()
_MOST_IMAGES = 1000


@commands.command()
def latency(
    images: output.ImagesArgument = None,
    url: options.UrlOption = None,
    model: options.ModelOption = None,
    target: options.TargetOption = Target.AUTO,
    concurrency: Annotated[
        str | None, typer.Option(help="Clients in closed loops. Without --rate: 1,2,4,8.")
    ] = None,
    rate: Annotated[
        list[float] | None, typer.Option(min=0.01, help="Requests a second, in an open loop.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.1, help="How long each load lasts.")] = 5,
    processes: Annotated[
        int | None, typer.Option(min=1, help="That make the load. By default, one for four cores.")
    ] = None,
    target_p99: Annotated[
        float | None, typer.Option(metavar="MS", help="Find the highest rate that keeps this p99.")
    ] = None,
    max_p99: Annotated[
        float | None,
        typer.Option(metavar="MS", help="Exit with 1 if any load has a higher p99, or an error."),
    ] = None,
    as_json: options.JsonOption = False,
    plot: output.PlotOption = None,
    tls_ca: options.TlsCaOption = None,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
) -> None:
    """Latency and throughput through gRPC, of --url or of a server that it starts."""
    from tilegate.system.threads import cores
    from tilegate_benchmarks.inputs import read_images
    from tilegate_benchmarks.latency import LoadSchedule, measure_latency, plot_latency

    if url and model:
        raise InputError("a server uses its own model; give --url or --model")
    counts = (concurrency or ("" if rate else "1,2,4,8")).replace(",", " ").split()
    if not all(count.isdecimal() and int(count) for count in counts):
        raise InputError(f"--concurrency takes whole numbers such as 1,2,4, not {concurrency!r}")
    processes = processes or max(1, cores() // 4)
    schedule = LoadSchedule(
        [int(count) for count in counts], rate or [], seconds, target_p99, processes
    )
    data, pid = read_images(images or [], _MOST_IMAGES), None
    with ExitStack() as stack:
        if not url:
            from tilegate_benchmarks.server_process import BackgroundServer

            bundle = options.bundle_or_starter(model)
            server = stack.enter_context(BackgroundServer(bundle, f"--target={target}"))
            url, pid = server.address, server.process.pid
        tls = options.client_tls(tls_ca, tls_cert, tls_key)
        report = measure_latency(url, tls, pid, data, schedule)
    (output.print_json if as_json else _print)(report)
    if plot:
        plot_latency(report, plot)
    if max_p99 is not None and not all(row.load.keeps(max_p99) for row in report.rows):
        raise typer.Exit(1)


def _print(report: "LatencyReport") -> None:
    output.print_machine(report.machine)
    print(f"{report.model}, {report.images} images")
    loads, steps = [], []
    for row in report.rows:
        load = row.load
        name = f"{load.clients} at once" if load.clients else f"{load.rate:g} a second"
        errors = ", ".join(f"{count} {reason}" for reason, count in load.errors.items())
        times = (load.p50_ms, load.p95_ms, load.p99_ms)
        loads.append((name, load.throughput, *times, errors or None, row.memory_mb))
        steps.append((name, *(f"{s.queue_ms:.2f} + {s.run_ms:.2f}" for s in row.steps.values())))
    print_table(
        ("load", "images/s", "p50 ms", "p95 ms", "p99 ms", "errors", "MB"), loads, decimals=1
    )
    print_table(("ms queued + running", *report.rows[0].steps), steps)
    if any(row.load.client_was_the_limit for row in report.rows):
        print("The client was the limit, so the server can do more. Raise --processes.")
    if report.highest_rate is not None:
        print(f"The highest rate that kept the target p99: {report.highest_rate:.1f} a second")
