"""Choosing a target. A GPU target that was asked for never becomes another."""

import sys
from collections.abc import Callable
from importlib.util import find_spec

from tilegate.errors import SetupError
from tilegate.runtimes.driver import find_gpu
from tilegate.target import Target

NO_GPU = "no NVIDIA GPU was found"
NO_TENSORRT = "TensorRT is not installed (it comes with the 'tensorrt' extra)"


def choose(
    asked: Target, tensorrt_obstacle: Callable[[], str | None], *, quiet: bool = False
) -> Target:
    """`tensorrt_obstacle` says why TensorRT cannot be used, and is asked only beside a GPU."""
    if asked is Target.CPU:
        return asked
    gpu = find_gpu()
    passed_over = []
    for target, find in ((Target.TENSORRT, tensorrt_obstacle), (Target.CUDA, _cuda_obstacle)):
        if asked not in (Target.AUTO, target):
            continue
        obstacle = find() if gpu else NO_GPU
        if obstacle is None:
            break
        if asked is target:
            raise SetupError(f"the {target} target is not available: {obstacle}")
        passed_over.append(obstacle)
    else:
        target = Target.CPU
    if asked is Target.AUTO and not quiet:
        why = "; ".join(dict.fromkeys(passed_over)) or f"on {gpu}"
        print(f"Using the {target} target ({why})", file=sys.stderr)  # rich is slow to import
    return target


def _cuda_obstacle() -> str | None:
    if not find_spec("torch"):
        return "PyTorch is not installed (it comes with the 'export' extra)"
    import torch

    if not torch.cuda.is_available():
        return f"PyTorch {torch.__version__} cannot use this GPU or its driver"
    return None
