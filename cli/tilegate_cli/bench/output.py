"""How the speed benchmarks print their results."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, with hardware and versions.")]
PlotOption = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Also draw a plot.")]
CountOption = Annotated[int, typer.Option(min=1, help="The most images to take from a set.")]
SeedOption = Annotated[int, typer.Option(help="Which images those are.")]
ImagesArgument = Annotated[
    list[Path] | None, typer.Argument(exists=True, help="Files and folders. By default, samples.")
]


def print_json(report: Any) -> None:
    print(json.dumps(asdict(report), indent=2))


def print_machine(machine: Mapping[str, str]) -> None:
    print(f"{machine['processor']}, {machine['cores']} cores, {machine['extensions']}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers get one decimal, and None is a dash."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, justify="right" if i else "left") for i, name in enumerate(header))
    table = Table(*columns, box=SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(f"{c:.1f}" if isinstance(c, float) else str(c or "-") for c in row))
    Console(markup=False, width=160).print(table)
