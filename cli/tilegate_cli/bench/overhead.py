"""`tilegate bench overhead` and `tilegate bench cost`."""

from typing import Annotated

import typer

from tilegate_cli import options
from tilegate_cli.bench import output
from tilegate_cli.tables import print_table

commands = typer.Typer()


@commands.command()
def overhead(
    images: output.ImagesArgument = None,
    model: options.ModelOption = None,
    count: output.CountOption = 200,
    seed: output.SeedOption = 0,
    rounds: Annotated[int, typer.Option(min=1, help="How often each load is run.")] = 5,
    seconds: Annotated[float, typer.Option(min=0.1, help="How long each load lasts.")] = 4,
    as_json: options.JsonOption = False,
) -> None:
    """What serving costs on the CPU, beside the same work with no server."""
    from tilegate_benchmarks.inputs import read_images
    from tilegate_benchmarks.overhead import measure_overhead

    data = read_images(images or [], count, seed)
    report = measure_overhead(options.bundle_or_starter(model), data, rounds, seconds)
    if as_json:
        output.print_json(report)
        return
    output.print_machine(report.machine)
    ms, rate = report.median_ms, report.throughput
    print_table(
        (f"{report.images} images", "no server", "through gRPC", ""),
        [
            ("median ms, one at a time", ms.alone, ms.served, f"{ms.served - ms.alone:+.2f} ms"),
            ("images a second", rate.alone, rate.served, f"{rate.served / rate.alone:.1%}"),
        ],
        decimals=1,
    )


@commands.command()
def cost(
    seconds: Annotated[float, typer.Option(min=0.1, help="How long each load lasts.")] = 10,
    as_json: options.JsonOption = False,
) -> None:
    """The processor time of serving an image, with a model that costs almost nothing."""
    from tilegate_benchmarks.cost import CALLERS, measure_cost

    report = measure_cost(seconds)
    if as_json:
        output.print_json(report)
        return
    output.print_machine(report.machine)
    rows = [
        (name, c.server_ms, c.client_ms, c.server_ms + c.client_ms, round(c.throughput))
        for name, c in report.clients.items()
    ]
    print_table((f"{CALLERS} callers", "server ms", "client ms", "both", "images/s"), rows, 2)
