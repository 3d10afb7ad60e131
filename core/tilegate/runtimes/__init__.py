"""The libraries that run a bundle's two graphs. Each is imported only when it is used."""

from tilegate.bundle import Bundle
from tilegate.contract import Step
from tilegate.runtimes.cpu import load_cpu_engine
from tilegate.runtimes.engine import Engine
from tilegate.target import Target

__all__ = ["Engine", "load_engine"]


def load_engine(
    step: Step, bundle: Bundle, target: Target = Target.CPU, threads: int | None = None
) -> Engine:
    """`threads` is for the `cpu` target, which otherwise takes every core."""
    return load_cpu_engine(step, bundle, threads)
