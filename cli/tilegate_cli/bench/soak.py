"""`tilegate bench soak`."""

from typing import Annotated

import typer

from tilegate_cli import options
from tilegate_cli.bench import output
from tilegate_cli.console import say

commands = typer.Typer()


@commands.command()
def soak(
    model: options.ModelOption = None,
    requests: Annotated[int, typer.Option(min=100, help="A tenth are damaged.")] = 20_000,
) -> None:
    """Long mixed load, overload and killed processes, on a server that it starts. Prints JSON."""
    import asyncio

    from tilegate_benchmarks.soak import soak as run_soak

    report = asyncio.run(run_soak(options.bundle_or_starter(model), requests))
    output.print_json(report)
    if failures := report.failures():
        say(f"Not met: {', '.join(failures)}")
        raise typer.Exit(1)
