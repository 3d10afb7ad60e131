"""How the speed benchmarks print their results."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer


def _checked_plot(path: Path | None) -> Path | None:
    if path:
        from tilegate.files.outputs import check_file

        check_file(path)
    return path


PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE.png", help="Also draw a plot.", callback=_checked_plot)
]
CountOption = Annotated[int, typer.Option(min=1, help="The most images to take from a set.")]
SeedOption = Annotated[int, typer.Option(help="Which images those are.")]
ImagesArgument = Annotated[
    list[Path] | None, typer.Argument(exists=True, help="Files and folders. By default, samples.")
]


def print_json(report: Any) -> None:
    print(json.dumps(asdict(report), indent=2))


def print_machine(machine: Mapping[str, str]) -> None:
    print(f"{machine['processor']}, {machine['cores']} cores, {machine['extensions']}")
