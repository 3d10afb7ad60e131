"""`tilegate bench gateway`."""

from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate_cli.bench import output
from tilegate_cli.console import say

if TYPE_CHECKING:
    from tilegate_benchmarks.gateway import GatewayReport

commands = typer.Typer()


@commands.command()
def gateway(
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="By default, one that blocks cats.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="New images timed by each protocol.")] = 160,
    connections: Annotated[int, typer.Option(min=1, max=900, help="Opened at once.")] = 200,
    as_json: output.JsonOption = False,
) -> None:
    """The time that the gateway adds, on a server that it starts. Exits with 1 past a target."""
    from tilegate_benchmarks.gateway import measure_gateway
    from tilegate_export.starter.cache import cached_no_cats

    report = measure_gateway(model or cached_no_cats(), rounds, connections)
    (output.print_json if as_json else _print)(report)
    if failures := report.failures():
        say(f"Not met: {'; '.join(failures)}")
        raise typer.Exit(1)


def _print(report: "GatewayReport") -> None:
    output.print_machine(report.machine)
    print(f"{report.model}, JPEG photos of {report.mean_image_bytes // 1000} kB on average")
    timings = [
        (case, *(None if ms is None else f"{ms:.2f}" for ms in times))
        for case, *times in map(astuple, report.timings)
    ]
    output.print_table(("case", "p50 ms", "p95 ms", "added to gRPC", "target"), timings)
    crowds = [
        (c.protocol, c.connections, str(c.wrong), str(c.lost), c.seconds) for c in report.crowds
    ]
    output.print_table(("protocol", "connections", "wrong", "lost", "seconds"), crowds)
