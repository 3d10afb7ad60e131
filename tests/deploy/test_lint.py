"""The deployment files against their linters and schemas, none of which needs a network."""

import re
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
MANIFESTS = sorted(DEPLOY.glob("kubernetes/*.yaml"))


def lint(program, *arguments):
    found = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
    if not found:
        pytest.skip(f"{program} is not installed")
    result = subprocess.run([found, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_dockerfile_passes_hadolint():
    lint("hadolint", DEPLOY / "Dockerfile")


def test_the_compose_file_fits_the_compose_specification():
    lint("check-jsonschema", "--builtin-schema=vendor.compose-spec", DEPLOY / "compose.yaml")


def test_the_manifests_fit_the_kubernetes_schemas():
    validator = pytest.importorskip("kubernetes_validate", reason="it is not installed")
    documents = [each for file in MANIFESTS for each in yaml.safe_load_all(file.read_text())]
    assert {each["kind"] for each in documents} >= {"StatefulSet", "HorizontalPodAutoscaler"}
    for document in documents:
        validator.validate(document, "1.35", strict=True)


def test_the_autoscaler_asks_for_the_metric_that_the_adapter_makes():
    (rule,) = yaml.safe_load((DEPLOY / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    autoscaler = yaml.safe_load((DEPLOY / "kubernetes/autoscaler.yaml").read_text())
    (metric,) = autoscaler["spec"]["metrics"]
    assert metric["pods"]["metric"]["name"] == rule["name"]["as"]


def test_the_image_is_given_every_folder_that_the_package_is_built_from():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    admitted = (DEPLOY.parent / ".dockerignore").read_text().splitlines()
    assert {f"!{package.partition('/')[0]}/" for package in packages} <= set(admitted)


def test_the_image_installs_extras_that_exist_with_video_pdf_and_heic():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    (extras,) = re.findall(r"ARG EXTRAS=(.*)", (DEPLOY / "Dockerfile").read_text())
    assert {"media", "heic"} <= set(extras.split(",")) <= set(project["optional-dependencies"])


@pytest.mark.parametrize("version", ["11.4.0.97", "11.4.1.3+cuda13.5", "11.4.0.106-1"])
def test_the_bindings_are_pinned_to_the_image_s_minor_version(version):
    (pin,) = re.findall(r'"tensorrt-cu.*"', (DEPLOY / "Dockerfile").read_text())
    environment = {"TRT_VERSION": version, "CUDA_VERSION": "13.5.0.1"}
    expanded = subprocess.check_output(["/bin/sh", "-c", f"echo {pin}"], env=environment, text=True)
    assert expanded == "tensorrt-cu13-bindings==11.4.*\n"
