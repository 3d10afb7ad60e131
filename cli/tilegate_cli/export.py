"""`tilegate export`: make a bundle."""

from pathlib import Path
from typing import Annotated

import typer

from tilegate.errors import InputError
from tilegate_cli.console import say
from tilegate_export.precision import Precision

commands = typer.Typer()


@commands.command()
def export(
    source: Annotated[
        str, typer.Argument(help="A training run's folder, prompts:FILE, hub:NAME, or starter.")
    ],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder to write.")],
    calibration: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Images that set the INT8 ranges.")
    ] = None,
    categories: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For hub:, the group of each label.")
    ] = None,
    precision: Annotated[
        Precision, typer.Option(help="Whether the CPU gets an INT8 backbone.")
    ] = Precision.AUTO,
) -> None:
    """Turn a model into a portable bundle."""
    from tilegate.bundle.writing import check_bundle_output

    check_bundle_output(out)
    scheme, _, name = source.partition(":")
    if calibration and (scheme == "prompts" or source == "starter"):
        raise InputError("this model's INT8 scales itself as it runs; leave out --calibration")
    if source != "starter" and (Path(source) / "config.json").exists():
        scheme, name = "hub", source
    if categories and scheme != "hub":
        raise InputError("this model has its categories already; leave out --categories")
    if scheme == "hub":
        from tilegate_export.hub.export import export_hub

        bundle = export_hub(name, out, categories, calibration, precision)
    elif scheme == "prompts":
        from tilegate_export.prompts import export_prompts

        bundle = export_prompts(Path(name).expanduser(), out, precision)
    elif source == "starter":
        from tilegate_export.starter.export import export_starter

        bundle = export_starter(out, precision)
    else:
        from tilegate_export.trained import export_run

        bundle = export_run(Path(source), out, calibration, precision)
    say(f"Wrote {out}")
    if not bundle.manifest.calibrated:
        say(f"Its scores are uncalibrated. Fit them to your images: tilegate calibrate {out} DATA")
