"""Writing a Triton model repository for this machine."""

from collections.abc import Mapping
from pathlib import Path

from tilegate.bundle import INTENT, WEIGHTS, Bundle
from tilegate.contract import ENGINES, ENSEMBLE, STEPS
from tilegate.folders import staged
from tilegate.policy import POLICY_FILE, Policy
from tilegate.target import Target
from tilegate_export.triton_configs import Deployment, config_text, ensemble_config, step_config

MODELS = (*(step.name for step in STEPS), ENSEMBLE)
CONFIG = "config.pbtxt"
_SHIM = '''"""Triton's entry to this step. config.pbtxt names the stage that it runs."""

from tilegate_server.backend import TritonPythonModel

__all__ = ["TritonPythonModel"]
'''


def build_repository(bundle: Bundle, policy: Policy, deployment: Deployment, out: Path) -> None:
    """Write the repository `out`, or raise and leave `out` as it was."""
    with staged(out, MODELS) as folder:
        write_models(bundle, policy, deployment, folder)


def write_models(bundle: Bundle, policy: Policy, deployment: Deployment, folder: Path) -> None:
    """Add the five steps and their ensemble to the repository in `folder`."""
    write_configs(bundle.manifest.dimensions, deployment, folder)
    if deployment.target is Target.TENSORRT:
        from tilegate_export.engines import provide_plan

        for step in ENGINES:
            provide_plan(step, bundle, copy_to=folder / deployment.name(step.name) / "1")
    unused = {
        Target.CPU: {WEIGHTS},
        Target.CUDA: set(),
        Target.TENSORRT: set(bundle.manifest.files) - {INTENT},
    }
    # Triton takes every top-level folder for a model, but ignores what an ensemble's version holds.
    home = folder / deployment.name(ENSEMBLE) / "1"
    bundle.copy_files(home, without=unused[deployment.target])
    (home / POLICY_FILE).write_text(policy.to_toml(), encoding="utf-8")


def write_configs(sizes: Mapping[str, int], deployment: Deployment, folder: Path) -> None:
    """Each model's config and shim: all of a repository that does not come from the weights."""
    configs = [step_config(step, sizes, deployment) for step in STEPS]
    for config in (*configs, ensemble_config(sizes, deployment)):
        version = folder / config.name / "1"
        version.mkdir(parents=True)
        (version.parent / CONFIG).write_text(config_text(config), encoding="utf-8")
        if config.backend == "python":
            (version / "model.py").write_text(_SHIM, encoding="utf-8")
