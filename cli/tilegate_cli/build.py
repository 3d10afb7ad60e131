"""`tilegate build`: write a Triton model repository."""

from pathlib import Path
from typing import Annotated

import typer

from tilegate.target import Target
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
    from tilegate_export.repository import build_repository
    from tilegate_export.targets import choose_target
    from tilegate_export.triton_configs import Deployment

    opened = Bundle.open(bundle)
    target = choose_target(target, has_tensorrt_backend=True)
    build_repository(opened, opened.policy(policy), Deployment(target), out)
    say(f"Wrote {out} for the {target} target")
