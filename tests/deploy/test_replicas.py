import shutil
import socket
from pathlib import Path

import pytest

from harness import in_namespaces, noise_jpeg
from tilegate.errors import UnavailableError
from tilegate_client import Client


@pytest.fixture
def down():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_a_replica_that_is_down_costs_no_verdict(mil_server, down):
    with Client(f"{down},{mil_server}") as client:
        first, second = (client.classify(noise_jpeg(1)) for _ in range(2))  # one turn for each
    assert first == second


def test_with_every_replica_down_the_error_is_unavailable(down):
    with Client([down, down]) as client, pytest.raises(UnavailableError):
        client.probe()


@pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed")
def test_a_replica_that_loses_power_costs_no_verdict(colour_bundle, tmp_path):
    script = Path(__file__).with_name("lost_replica.py")
    printed = in_namespaces("--net --mount", [script, colour_bundle, tmp_path])
    assert printed.split() == ["review"] * 6
