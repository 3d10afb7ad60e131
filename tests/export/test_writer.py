import numpy as np
import pytest
import torch

from harness import BackgroundServer, export_mil
from tilegate.bundle import Bundle
from tilegate.decision.categories import DEFAULT_CATEGORIES
from tilegate.errors import ModelError
from tilegate.networks.mil import MilNetwork, MilOptions
from tilegate_client import Client
from tilegate_export.writer import export_network, tiles_of


def test_a_served_depth_152_matches_pytorch(tmp_path, samples):
    network = export_mil(tmp_path / "bundle", depth=152)
    assert Bundle.open(tmp_path / "bundle", verify=False).manifest.dimensions["width"] == 2048
    photos = [samples["rocket"], samples["astronaut"]]
    with torch.no_grad():
        logits, attention, _ = network(torch.from_numpy(tiles_of(photos, network.geometry)))
    with BackgroundServer(tmp_path / "bundle") as server, Client(server.address) as client:
        assert server.wait_for("^The backbone").string.endswith("FP32")
        verdicts = client.classify_many(photos)
    served = np.array([list(verdict.scores.values()) for verdict in verdicts])
    np.testing.assert_allclose(served, logits.softmax(1), atol=1e-6)
    assert np.abs(served[0] - served[1]).max() > 1e-4  # so the match above is no accident
    np.testing.assert_allclose([np.ravel(v.attention) for v in verdicts], attention, atol=1e-4)


def test_an_export_that_differs_from_pytorch_fails_and_writes_nothing(tmp_path):
    network = MilNetwork(MilOptions(depth=18, grid=1))
    # The tracer bakes the number of views into the graph as a constant.
    network.backbone.register_forward_hook(lambda _, inputs, out: out * len(inputs[0]))
    with pytest.raises(ModelError, match="differ from PyTorch"):
        export_network(
            network,
            tmp_path / "bundle",
            name="wrong",
            categories=DEFAULT_CATEGORIES,
            licence="",
            calibrated=False,
            provenance={},
        )
    assert list(tmp_path.iterdir()) == []
