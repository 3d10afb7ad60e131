"""`tilegate bench gpu` and `tilegate bench fp16`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError, TilegateError
from tilegate.runtimes.targets import Target, choose_target
from tilegate_cli import options
from tilegate_cli.console import say
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_benchmarks.gpu import PathResult

commands = typer.Typer()


@commands.command()
def gpu(
    model: options.ModelOption = None,
    seconds: Annotated[float, typer.Option(min=0, help="For each path and batch size.")] = 2,
) -> None:
    """Check and time the model on each GPU path. Exits with 1 if one fails or is inexact."""
    from tilegate.bundle import Bundle
    from tilegate.runtimes.driver import find_gpu
    from tilegate.runtimes.gpu import FP16_LIMIT
    from tilegate.system.progress import phase
    from tilegate_benchmarks.hardware import describe_machine

    bundle = Bundle.open(options.bundle_or_starter(model))
    choose_target(Target.CUDA, bundle)  # the baselines need PyTorch on the GPU
    from tilegate_benchmarks.gpu import flops_per_image, measure, paths, peak_flops

    for name, value in {"gpu": find_gpu(), **describe_machine()}.items():
        print(f"{name}: {value}")
    work, peak = flops_per_image(bundle), peak_flops(seconds)
    print(
        f"{bundle.manifest.name} takes {work / 1e9:.1f} GFLOP an image. At the "
        f"{peak / 1e12:.0f} TFLOP/s of an FP16 matrix product, the limit is "
        f"{peak / work:,.0f} images a second."
    )
    results, passed = {}, True
    for name, load in paths():
        try:
            with phase(f"Timing {name}"):
                results[name] = result = measure(load, bundle, seconds)
        except TilegateError as error:
            say(f"error: {name}: {error}")
            passed = False
            continue
        exact = result.deviation.within(FP16_LIMIT)
        print(f"{name} against FP32: {result.deviation}{'' if exact else ' (FAILED)'}")
        passed &= exact
    print_timings(results, peak / work)
    raise typer.Exit(0 if passed else 1)


def print_timings(results: dict[str, "PathResult"], limit_per_s: float) -> None:
    rows = []
    for name, result in results.items():
        for size, ms in result.milliseconds.items():
            rate = 1000 * size / ms
            rows.append((name, str(size), f"{ms:.2f}", f"{rate:,.0f}", f"{rate / limit_per_s:.0%}"))
    print_table(("path", "batch", "ms", "images/s", "of the limit"), rows)


@commands.command()
def fp16(
    photos: Annotated[Path, typer.Argument(help="A folder of photos.")],
    model: options.ModelOption = None,
    count: Annotated[int, typer.Option(min=1, help="How many, spread over the folder.")] = 100,
) -> None:
    """Compare FP16 with FP32 on the CPU. Exits with 1 if a probability moves by over 0.01."""
    from tilegate.bundle import Bundle
    from tilegate.files.inputs import find_files
    from tilegate.runtimes.gpu import FP16_LIMIT
    from tilegate.system.progress import track
    from tilegate_benchmarks.fp16 import fp16_deviation

    files = list(map(Path, find_files([photos])))
    if not files:
        raise InputError(f"there are no files in {photos}")
    files = files[:: max(1, len(files) // count)][:count]
    bundle = Bundle.open(options.bundle_or_starter(model))
    deviation = fp16_deviation(bundle, track(files, "Comparing", len(files)))
    print(f"FP16 against FP32, the worst of {len(files)} photos: {deviation}")
    raise typer.Exit(0 if deviation.within(FP16_LIMIT) else 1)
