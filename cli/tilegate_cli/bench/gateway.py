"""`tilegate bench gateway`."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate_cli import options
from tilegate_cli.bench import output
from tilegate_cli.console import say
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_benchmarks.gateway import GatewayReport

commands = typer.Typer()


@commands.command()
def gateway(
    model: options.ModelOption = None,
    rounds: Annotated[int, typer.Option(min=1, help="New images timed by each protocol.")] = 160,
    connections: Annotated[int, typer.Option(min=1, max=900, help="Opened at once.")] = 200,
    as_json: options.JsonOption = False,
) -> None:
    """The time that the gateway adds, on a server that it starts. Exits with 1 past a target."""
    from tilegate_benchmarks.gateway import measure_gateway

    report = measure_gateway(options.bundle_or_starter(model), rounds, connections)
    (output.print_json if as_json else _print)(report)
    if failures := report.failures():
        say(f"Not met: {'; '.join(failures)}")
        raise typer.Exit(1)


def _print(report: "GatewayReport") -> None:
    output.print_machine(report.machine)
    print(f"{report.model}, JPEG photos of {report.mean_image_bytes // 1000} kB on average")
    timings = map(astuple, report.timings)
    print_table(("case", "p50 ms", "p95 ms", "added to gRPC", "target"), timings, decimals=2)
    crowds = map(astuple, report.crowds)
    print_table(("protocol", "connections", "wrong", "lost", "seconds"), crowds, decimals=1)
