"""Loading one of a bundle's two graphs on a target."""

import os

from tilegate.bundle import Bundle
from tilegate.contract import Step
from tilegate.files.cache import cache_folder
from tilegate.runtimes.cpu import load_cpu_engine
from tilegate.runtimes.engine import Engine
from tilegate.runtimes.gpu import require_parity
from tilegate.runtimes.targets import Target


def load_engine(step: Step, bundle: Bundle, target: Target, threads: int | None = None) -> Engine:
    """`target` comes from `choose_target`. On the CPU, `threads` defaults to every core."""
    if target is Target.CPU:
        return load_cpu_engine(step, bundle, threads)
    engine: Engine
    if target is Target.CUDA:
        # By default the compiled kernels go to the temporary folder, which a restart may empty.
        # PyTorch fixes the folder when its compiler is imported.
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "torch-compile"))
        from tilegate.runtimes.torch_cuda import TorchEngine

        engine = TorchEngine(step, bundle)
    else:
        from tilegate.runtimes.tensor_rt import load_tensorrt_engine

        engine = load_tensorrt_engine(step, bundle)
    require_parity(step, engine, bundle)
    return engine
