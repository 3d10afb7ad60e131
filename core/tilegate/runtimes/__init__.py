"""The libraries that run a bundle's two graphs. Each is imported only when it is used."""

from tilegate.bundle import Bundle
from tilegate.contract import ENGINES, Step
from tilegate.runtimes.choice import NO_TENSORRT, choose
from tilegate.runtimes.cpu import load_cpu_engine
from tilegate.runtimes.engine import Engine
from tilegate.target import Target

__all__ = ["Engine", "load_engine"]


def load_engine(
    step: Step, bundle: Bundle, target: Target = Target.CPU, threads: int | None = None
) -> Engine:
    """`threads` is for the `cpu` target, which otherwise takes every core."""
    # Both steps come to the same choice, so only the first reports it.
    target = choose(target, lambda: _plans_obstacle(bundle), quiet=step is not ENGINES[0])
    if target is Target.CPU:
        return load_cpu_engine(step, bundle, threads)
    from tilegate.runtimes.gpu import require_parity

    engine: Engine
    if target is Target.CUDA:
        from tilegate.runtimes.torch_cuda import TorchEngine

        engine = TorchEngine(step, bundle)
    else:
        from tilegate.runtimes.tensor_rt import load_tensorrt_engine

        engine = load_tensorrt_engine(step, bundle)
    require_parity(step, engine, bundle)
    return engine


def _plans_obstacle(bundle: Bundle) -> str | None:
    from tilegate.runtimes.plans import Plan, Platform, installed_library

    if not installed_library():
        return NO_TENSORRT
    for step in ENGINES:
        if misfit := Plan.cached(step, bundle).misfit(Platform.here()):
            return f"the {step.name} plan needs `tilegate build --target tensorrt`: {misfit}"
    return None
