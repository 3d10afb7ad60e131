"""The gateway's Compose override and Kubernetes manifest. Squid's file runs in test_proxies."""

import subprocess
import sys

import pytest
import yaml
from typer.main import get_command

from gateway.traffic import DEPLOY
from tilegate_cli.gateway import commands

COMPOSE = DEPLOY / "gateway/compose.yaml"
SERVICE, DEPLOYMENT = yaml.safe_load_all((DEPLOY / "gateway/kubernetes.yaml").read_text())


def test_the_files_fit_their_schemas():
    validator = pytest.importorskip("kubernetes_validate")
    for document in (SERVICE, DEPLOYMENT):
        validator.validate(document, "1.35", strict=True)
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    subprocess.run([*check, COMPOSE], check=True)


def test_both_run_the_servers_image_with_options_that_the_command_takes():
    server = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["tilegate"]
    service = yaml.safe_load(COMPOSE.read_text())["services"]["gateway"]
    (container,) = DEPLOYMENT["spec"]["template"]["spec"]["containers"]
    assert service["image"] == container["image"] == server["image"]
    for arguments in (service["command"], container["args"]):
        options = get_command(commands).make_context("gateway", list(arguments)).params
        assert options["icap_allow"] and options["api_key_file"]
        assert [options["icap_port"], options["http_port"]] == [
            port["containerPort"] for port in container["ports"]
        ]
