"""What only a GPU can show. docs/gpu.md says where these have run."""

import pytest

from harness import BackgroundServer
from tilegate import Moderator
from tilegate.runtimes.driver import find_gpu
from tilegate_cli.main import run
from tilegate_client import Client

pytestmark = [
    pytest.mark.skipif(find_gpu() is None, reason="there is no NVIDIA GPU"),
    pytest.mark.usefixtures("empty_cache"),
]


def assert_agrees_with_the_cpu(classifier, bundle, samples):
    photos = list(samples.values()) * 4
    with Moderator(bundle.folder) as cpu:
        pairs = zip(classifier.classify_many(photos), cpu.classify_many(photos), strict=True)
        for ours, reference in pairs:
            assert ours.scores == pytest.approx(reference.scores, abs=0.02)  # the CPU may use bf16


@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
def test_the_moderator_agrees_with_the_cpu(target, trained, samples, tmp_path):
    assert (
        run(["build", str(trained.folder), f"--out={tmp_path / 'out'}", f"--target={target}"]) == 0
    )
    with Moderator(trained.folder, target=target) as moderator:
        assert_agrees_with_the_cpu(moderator, trained, samples)


def test_the_server_agrees_with_the_cpu(trained, samples):
    with BackgroundServer(trained.folder) as server, Client(server.address) as client:
        server.wait_for("^Using the (cuda|tensorrt) target")
        assert_agrees_with_the_cpu(client, trained, samples)


def test_every_path_of_the_benchmark_passes(trained):
    assert run(["bench", "gpu", f"--model={trained.folder}", "--seconds=0.1"]) == 0
