import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from tilegate.contract import BACKBONE
from tilegate.runtimes.open_vino import OpenVinoBackbone
from tilegate_export.cheaper_graph import cheaper_graph
from tilegate_export.graphs import export_graph
from tilegate_export.int8_static import quantise_static

TILES, WIDTH = 4, 32


class Backbone(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.first, self.layer = nn.Conv2d(3, 16, 1), layer

    def forward(self, tiles):
        maps = self.first(tiles.float().flatten(0, 1).permute(0, 3, 1, 2) / 255 - 0.5).relu()
        return self.layer(maps).reshape(-1, TILES, WIDTH)


class Mean(nn.Module):
    def __init__(self, *axes, keepdim=True):
        super().__init__()
        self.axes, self.keepdim = axes, keepdim

    def forward(self, maps):
        return maps.mean(self.axes, keepdim=self.keepdim)


def exported(layer, path):
    tiles = np.random.default_rng(0).integers(256, size=(40, TILES, 2, 2, 3), dtype=np.uint8)
    backbone, sizes = Backbone(layer), {"instances": TILES, "width": WIDTH}
    export_graph(BACKBONE, backbone, torch.tensor(tiles), sizes, path)
    return tiles, backbone(torch.tensor(tiles)).detach().numpy()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("layers", "is_rewritten"),
    [
        (lambda: [nn.Conv2d(16, 8, 3, padding=1)], True),
        (lambda: [nn.Conv2d(16, 8, 3, padding=1, bias=False)], True),
        (lambda: [nn.Conv2d(16, 8, 3, padding=1, groups=2)], False),
        (lambda: [nn.Conv2d(16, 32, 3, padding=1, stride=2)], False),
        (lambda: [nn.Conv2d(16, 8, 3, padding=2, dilation=2)], False),
        (lambda: [nn.Conv2d(16, 32, 1), Mean(2, 3)], True),
        (lambda: [Mean(3)], False),
        (lambda: [Mean(2, 3, keepdim=False), nn.Linear(16, 32)], False),
    ],
)
def test_the_cheaper_graph_computes_the_same(layers, is_rewritten, tmp_path):
    tiles, expected = exported(nn.Sequential(*layers()), tmp_path / "graph.onnx")
    original = onnx.load(tmp_path / "graph.onnx")
    cheaper = cheaper_graph(original)
    assert (list(cheaper.graph.node) != list(original.graph.node)) == is_rewritten
    session = onnxruntime.InferenceSession(cheaper.SerializeToString())
    np.testing.assert_allclose(session.run(None, {"tiles": tiles})[0], expected, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("views", [1, 3, 8])
def test_each_view_of_an_int8_batch_is_close_to_pytorch(threads, views, tmp_path):
    tiles, expected = exported(nn.Conv2d(16, 8, 3, padding=1), tmp_path / "graph.onnx")
    quantise_static(tmp_path / "graph.onnx", tmp_path / "int8.onnx", tiles)
    engine = OpenVinoBackbone(tmp_path / "int8.onnx", "INT8", threads)
    instances = engine({"tiles": tiles[:views]})["instances"]
    engine({"tiles": tiles[-views:]})  # which must leave the earlier result alone
    error = np.abs(instances - expected[:views]).max()
    assert error < np.abs(expected[0] - expected[1]).max() / 10
