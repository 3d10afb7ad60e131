"""Choosing the hardware that runs the two engines. A target that was asked for never falls back."""

import sys
from enum import StrEnum
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from tilegate.errors import SetupError
from tilegate.runtimes.driver import find_gpu

if TYPE_CHECKING:  # the command imports this module, and its --help must not import NumPy
    from tilegate.bundle import Bundle

RTX_NOT_LOADABLE = "plans built with tensorrt-rtx are not loadable by Triton's TensorRT backend"
_NO_BACKEND = "the embedded Triton has no TensorRT backend; run the container"

Host = Literal["this process", "Triton", "embedded Triton"]
"""What will run the engines."""


class Target(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"


def choose_target(asked: Target, bundle: "Bundle", host: Host = "this process") -> Target:
    """`asked` if it can run here, or for `auto` the fastest that can. `auto` says what it chose."""
    if asked is not Target.AUTO:
        if reason := _unavailable_reason(asked, bundle, host):
            raise SetupError(f"the {asked} target is not available: {reason}")
        return asked
    reasons = []
    for target in (Target.TENSORRT, Target.CUDA, Target.CPU):
        if not (reason := _gpu_missing_reason(target) or _unavailable_reason(target, bundle, host)):
            break
        reasons.append(reason)
    why = "; ".join(dict.fromkeys(reasons)) or f"on {find_gpu()}"
    print(f"Using the {target} target ({why})", file=sys.stderr)  # rich is slow to import
    return target


def _unavailable_reason(target: Target, bundle: "Bundle", host: Host) -> str | None:
    if target is Target.TENSORRT and host == "embedded Triton":  # a GPU would not help
        return _NO_BACKEND
    if target is Target.CPU:
        return None
    if reason := _gpu_missing_reason(target):
        return reason
    return _cuda_reason() if target is Target.CUDA else _tensorrt_reason(bundle, host)


def _gpu_missing_reason(target: Target) -> str | None:
    try:
        return None if target is Target.CPU or find_gpu() else "no NVIDIA GPU was found"
    except SetupError as fault:
        return fault.message


def _cuda_reason() -> str | None:
    if not find_spec("torch"):
        return "PyTorch is not installed (it comes with the 'export' extra)"
    import torch

    if not torch.cuda.is_available():
        return f"PyTorch {torch.__version__} cannot use this GPU or its driver"
    return None


def _tensorrt_reason(bundle: "Bundle", host: Host) -> str | None:
    from tilegate.contract import ENGINES
    from tilegate.runtimes.plans import NO_TENSORRT, RTX, Plan, Platform, installed_library

    if not (library := installed_library()):
        return NO_TENSORRT
    if host == "Triton":  # its plans are built when its model repository is written
        return RTX_NOT_LOADABLE if library == RTX else None
    for step in ENGINES:
        if mismatch := Plan.cached(step, bundle).mismatch(Platform.here()):
            return f"the {step.name} plan needs `tilegate build --target tensorrt`: {mismatch}"
    return None
