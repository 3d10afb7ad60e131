"""`tilegate build`: write a Triton model repository."""

from pathlib import Path
from typing import Annotated

import typer

from tilegate.runtimes.targets import RTX_NOT_LOADABLE, Target, choose_target
from tilegate_cli import options
from tilegate_cli.console import say

commands = typer.Typer()


@commands.command()
def build(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    out: Annotated[Path, typer.Option(metavar="REPOSITORY", help="The folder to write.")],
    target: options.TargetOption = Target.AUTO,
    policy: options.PolicyOption = None,
) -> None:
    """Write a Triton model repository for this machine."""
    from tilegate.bundle import Bundle
    from tilegate.runtimes.driver import find_gpu
    from tilegate.runtimes.plans import RTX, installed_library
    from tilegate_server.configs import Deployment
    from tilegate_server.repository import build_repository

    opened = Bundle.open(bundle)
    # Triton cannot serve what TensorRT-RTX builds, but `Moderator` can, and it builds with no GPU.
    with_rtx = target is Target.TENSORRT and installed_library() == RTX
    if not with_rtx:
        target = choose_target(target, opened, "Triton")
    build_repository(opened, opened.policy(policy), Deployment(target), out)
    say(f"Wrote {out} for the {target} target")
    if with_rtx:
        unrun = "" if find_gpu() else ", and with no GPU here these have not been run"
        say(f"warning: {RTX_NOT_LOADABLE}{unrun}")
