"""The libraries that run a bundle's two graphs. Each is imported only when it is used."""

from enum import StrEnum
from typing import Protocol

from tilegate.bundle import Bundle
from tilegate.contract import Step, Tensors


class Target(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"


class Engine(Protocol):
    description: str
    """The runtime and precision, for people."""

    def __call__(self, tensors: Tensors, /) -> Tensors:
        """Run one batch of views. The results stay valid after later calls."""


def load_engine(step: Step, bundle: Bundle, target: Target = Target.CPU) -> Engine:
    from tilegate.runtimes.cpu import load_cpu_engine

    return load_cpu_engine(step, bundle)
