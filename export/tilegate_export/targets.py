"""Choosing the target of a model repository on this machine."""

from tilegate.errors import SetupError
from tilegate.runtimes.choice import NO_TENSORRT, choose
from tilegate.runtimes.plans import RTX, installed_library
from tilegate.target import Target

RTX_NOT_LOADABLE = f"plans built with {RTX} are not loadable by Triton's TensorRT backend"
_NO_BACKEND = "the embedded Triton has no TensorRT backend; run the container"


def choose_target(asked: Target, *, has_tensorrt_backend: bool) -> Target:
    """The target that Triton can serve here."""
    if asked is Target.TENSORRT and not has_tensorrt_backend:  # a GPU would not help
        raise SetupError(f"the {asked} target is not available: {_NO_BACKEND}")

    def obstacle() -> str | None:
        if not has_tensorrt_backend:
            return _NO_BACKEND
        return {None: NO_TENSORRT, RTX: RTX_NOT_LOADABLE}.get(installed_library())

    return choose(asked, obstacle)
