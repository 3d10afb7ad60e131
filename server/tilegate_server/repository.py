"""Writing a Triton model repository for this machine."""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from tilegate.bundle import INTENT, WEIGHTS, Bundle
from tilegate.contract import ENGINES, ENSEMBLE, STEPS
from tilegate.decision.policy import Policy
from tilegate.decision.policy_file import write_policy
from tilegate.files.outputs import new_folder, read_receipt, write_receipt
from tilegate.runtimes.targets import Target
from tilegate_server import POLICY_FILE
from tilegate_server.configs import Deployment, config_text, ensemble_config, step_config

MODELS = (*(step.name for step in STEPS), ENSEMBLE)
CONFIG = "config.pbtxt"
_SHIM = '''"""Triton's entry to this step. config.pbtxt names the stage that it runs."""

from tilegate_server.backend import TritonPythonModel

__all__ = ["TritonPythonModel"]
'''


def build_repository(bundle: Bundle, policy: Policy, deployment: Deployment, out: Path) -> None:
    """Write the repository `out`, or raise and leave `out` as it was."""
    with new_folder(out, read_receipt) as folder:
        write_models(bundle, policy, deployment, folder)
        write_receipt(folder)


def write_models(bundle: Bundle, policy: Policy, deployment: Deployment, folder: Path) -> None:
    """Add the five steps and their ensemble to the repository in `folder`."""
    write_configs(bundle.manifest.dimensions, deployment, folder)
    if deployment.target is Target.TENSORRT:
        # In a process of its own, or the supervisor would hold a CUDA context for good.
        with ProcessPoolExecutor(1, get_context("spawn")) as builder:
            builder.submit(_provide_plans, bundle, deployment, folder).result()
    unused = {
        Target.CPU: {WEIGHTS},
        Target.CUDA: set(),
        Target.TENSORRT: set(bundle.manifest.files) - {INTENT},
    }
    home = bundle_folder(deployment, folder)
    bundle.copy_files(home, without=unused[deployment.target])
    write_policy(home / POLICY_FILE, policy)


def _provide_plans(bundle: Bundle, deployment: Deployment, repository: Path) -> None:
    from tilegate_export.engines import provide_plan

    for step in ENGINES:
        provide_plan(step, bundle, copy_to=repository / deployment.name(step.name) / "1")


def bundle_folder(deployment: Deployment, repository: Path) -> Path:
    """Holds the bundle's copy and the policy. Triton ignores an ensemble's version folder."""
    return repository / deployment.name(ENSEMBLE) / "1"


def write_configs(sizes: Mapping[str, int], deployment: Deployment, folder: Path) -> None:
    """Each model's config and shim: all of a repository that does not come from the weights."""
    configs = [step_config(step, sizes, deployment) for step in STEPS]
    for config in (*configs, ensemble_config(sizes, deployment)):
        version = folder / config.name / "1"
        version.mkdir(parents=True)
        (version.parent / CONFIG).write_text(config_text(config), encoding="utf-8")
        if config.backend == "python":
            (version / "model.py").write_text(_SHIM, encoding="utf-8")
