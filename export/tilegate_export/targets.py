"""Choosing the target for this machine."""

from tilegate.errors import SetupError
from tilegate.target import Target


def choose_target(asked: Target, *, has_tensorrt_backend: bool) -> Target:
    if asked in (Target.AUTO, Target.CPU):
        return Target.CPU
    raise SetupError(f"the {asked} target is not available")
