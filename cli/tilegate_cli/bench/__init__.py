"""`tilegate bench`: one module for each benchmark."""

import typer

from tilegate_cli.bench import (
    ablation,
    gateway,
    gpu,
    intent,
    latency,
    overhead,
    peers,
    soak,
    video,
    width,
)

_benchmarks = typer.Typer(help="Measure speed and accuracy.", no_args_is_help=True)
for module in (latency, peers, overhead, width, video, soak, gpu, gateway, intent, ablation):
    _benchmarks.add_typer(module.commands)

commands = typer.Typer()
commands.add_typer(_benchmarks, name="bench")
