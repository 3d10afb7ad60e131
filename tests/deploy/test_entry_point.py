"""The Dockerfile's own command line, on the CPU and on loopback, with mutual TLS."""

import json
import os
import re
import shlex
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import yaml
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from harness import BackgroundServer, noise_jpeg
from tilegate import Moderator
from tilegate.errors import UnavailableError
from tilegate_cli.main import run
from tilegate_client import Client, Tls
from tilegate_client.channel import connection_options
from tilegate_server.binary import TritonBinary

DEPLOY = Path(__file__).parents[2] / "deploy"


def instruction(name):
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    return json.loads(re.search(rf"^{name} (.*)", text, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def installed_triton(tmp_path_factory):
    """A PATH on which the embedded build stands where the image's `tritonserver` does."""
    folder, embedded = tmp_path_factory.mktemp("installed"), TritonBinary.find()
    libraries = shlex.quote(embedded.environment().get("LD_LIBRARY_PATH", ""))
    command = shlex.join(embedded.arguments(folder))
    program = folder / "tritonserver"
    program.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {command} "$@"\n')
    program.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="module")
def options(authority, mil_bundle):
    authority.issue("tls", "127.0.0.1")
    nvidia, program, command, *given = instruction("ENTRYPOINT") + instruction("CMD")
    assert (nvidia, program, command) == ("/opt/nvidia/nvidia_entrypoint.sh", "tilegate", "serve")
    mounted = [option.replace("/etc/tilegate/tls", str(authority.folder)) for option in given]
    return [*mounted, f"--model={mil_bundle}", "--host=127.0.0.1", "--port=0", "--metrics-port=0"]


@pytest.fixture(scope="module")
def container(options, installed_triton):
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("PATH", installed_triton)
        server = BackgroundServer(None, *options, "--target=cpu")
    with server:
        yield server


def test_a_client_with_a_certificate_gets_the_model_s_verdict(container, authority, mil_bundle):
    (triton,) = psutil.Process(container.process.pid).children()
    assert any("max-connection-age" in word for word in triton.cmdline())  # the installed one's
    with Client(container.address, tls=authority.client()) as client:
        served = client.classify(noise_jpeg(3))
    with Moderator(mil_bundle) as moderator:
        assert served.scores == pytest.approx(moderator.classify(noise_jpeg(3)).scores, abs=1e-4)


def test_scan_takes_a_client_certificate(container, authority, samples, capsys):
    tls = authority.client()
    files = [f"--tls-ca={tls.ca}", f"--tls-cert={tls.cert}", f"--tls-key={tls.key}"]
    run(["scan", str(samples["coffee"]), "--json", f"--url={container.address}", *files])
    assert json.loads(capsys.readouterr().out)["model"].startswith("mil18@")


@pytest.mark.parametrize("certificate", ["none", "another authority's", "expired"])
def test_a_client_without_a_good_certificate_is_refused(
    container, authority, stranger, certificate
):
    yesterday = datetime.now(UTC) - timedelta(days=1)
    files = {
        "none": (),
        "another authority's": stranger.issue("client", "gateway.test"),
        "expired": authority.issue("expired", "gateway.test", not_after=yesterday),
    }[certificate]
    tls = Tls(authority.root, *files)
    with Client(container.address, tls=tls) as client, pytest.raises(UnavailableError):
        client.probe()


def test_a_certificate_does_not_let_a_client_unload_the_model(container, authority):
    client = InferenceServerClient(container.address, **connection_options(authority.client()))
    with client, pytest.raises(InferenceServerException, match="restricted"):
        client.unload_model("tilegate")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_health_check_passes_and_the_autoscaler_s_metrics_exist(container):
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["tilegate"]
    port = str(urlsplit(container.metrics_url).port)
    *curl, url = (word.replace("8002", port) for word in service["healthcheck"]["test"][1:])
    assert subprocess.run([*curl, url], capture_output=True, check=False).returncode == 0

    text = subprocess.check_output([*curl, container.metrics_url], text=True)
    served = set(re.findall(r'^(nv_\w+)\{model="(\w+)"', text, re.MULTILINE))
    names = set(re.findall(r"nv_\w+", (DEPLOY / "prometheus-adapter.yaml").read_text()))
    assert len(names) == 2
    assert {(name, model) for name in names for model in ("tilegate", "preprocess")} <= served


def test_a_container_without_a_gpu_stops_and_says_so(
    options, installed_triton, monkeypatch, capsys
):
    monkeypatch.setenv("PATH", installed_triton)
    monkeypatch.setattr("tilegate.runtimes.targets.find_gpu", lambda: None)
    assert run(["serve", *options]) == 2
    assert "the tensorrt target is not available: no NVIDIA GPU" in capsys.readouterr().err
