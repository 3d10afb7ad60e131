"""`tilegate bench width`."""

from typing import Annotated

import typer

from tilegate_cli import options
from tilegate_cli.bench import output
from tilegate_cli.tables import print_table

commands = typer.Typer()


@commands.command()
def width(
    model: options.ModelOption = None,
    files: Annotated[int, typer.Option(min=1, help="In the largest folder that it scans.")] = 100,
    as_json: options.JsonOption = False,
) -> None:
    """Each kind of file through each interface, and the command's start-up."""
    from tilegate_benchmarks.width import measure_width

    report = measure_width(options.bundle_or_starter(model), files)
    if as_json:
        output.print_json(report)
        return
    output.print_machine(report.machine)
    interfaces = next(iter(report.median_ms.values()))
    rows = [(kind, report.views[kind], *ms.values()) for kind, ms in report.median_ms.items()]
    print_table(("median ms", "views", *interfaces), rows, decimals=1)
    print_table(("tilegate", "seconds"), report.command_s.items(), decimals=2)
