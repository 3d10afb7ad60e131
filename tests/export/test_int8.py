import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from tilegate.bundle import Bundle
from tilegate.contract import BACKBONE
from tilegate.runtimes.cpu import load_cpu_engine
from tilegate.runtimes.open_vino import OpenVinoBackbone
from tilegate_export.graphs import export_graph
from tilegate_export.int8_static import quantise_static
from tilegate_export.int8_weights import block_hessians, quantise_weights

TILES, WIDTH = 4, 32


class Backbone(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.first, self.layer = nn.Conv2d(3, 16, 1), layer

    def forward(self, tiles):
        maps = self.first(tiles.float().flatten(0, 1).permute(0, 3, 1, 2) / 255 - 0.5).relu()
        return self.layer(maps).reshape(-1, TILES, WIDTH)


def exported(backbone, path):
    tiles = np.random.default_rng(0).integers(256, size=(40, TILES, 2, 2, 3), dtype=np.uint8)
    sizes = {"instances": TILES, "width": WIDTH}
    export_graph(BACKBONE, backbone, torch.tensor(tiles), sizes, path)
    return tiles, backbone(torch.tensor(tiles)).detach().numpy()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(("threads", "groups"), [(1, 1), (2, 1), (2, 2)])
@pytest.mark.parametrize("views", [1, 3, 8])
def test_each_view_of_an_int8_batch_is_close_to_pytorch(threads, groups, views, tmp_path):
    backbone = Backbone(nn.Conv2d(16, 8, 3, padding=1, groups=groups))
    tiles, expected = exported(backbone, tmp_path / "graph.onnx")
    quantise_static(tmp_path / "graph.onnx", tmp_path / "int8.onnx", tiles)
    engine = OpenVinoBackbone(tmp_path / "int8.onnx", "INT8", threads, independent_tiles=True)
    instances = engine({"tiles": tiles[:views]})["instances"]
    engine({"tiles": tiles[-views:]})  # which must leave the earlier result alone
    error = np.abs(instances - expected[:views]).max()
    assert error < np.abs(expected[0] - expected[1]).max() / 10


@pytest.mark.parametrize(
    ("ending", "independent_tiles"),
    [
        (lambda instances: instances.tanh(), True),
        (lambda instances: instances.cumsum(1).flatten(1).tanh().view(-1, TILES, WIDTH), False),
    ],
    ids=["independent tiles and no final reshape", "mixed tiles and a final reshape"],
)
def test_splitting_a_view_does_not_depend_on_the_last_node(ending, independent_tiles, tmp_path):
    backbone = Backbone(nn.Conv2d(16, 8, 3, padding=1))
    backbone.register_forward_hook(lambda _module, _inputs, instances: ending(instances))
    tiles, expected = exported(backbone, graph := tmp_path / "graph.onnx")
    engine = OpenVinoBackbone(graph, "FP32", 2, independent_tiles=independent_tiles)
    assert len(engine._inputs[0]) == (TILES // 2 if independent_tiles else TILES)
    np.testing.assert_allclose(engine({"tiles": tiles})["instances"], expected, atol=1e-5)


def test_a_mil_bundles_tiles_are_split_between_streams(mil_bundle):
    engine = load_cpu_engine(BACKBONE, Bundle.open(mil_bundle), threads=2)
    assert len(engine._inputs[0]) == 8


def test_gptq_halves_a_layers_error_and_keeps_to_seven_bits():
    random = np.random.default_rng(0)
    # Correlated inputs, as neighbouring pixels are, and more of them than one block holds.
    inputs = random.normal(size=(2000, 40)) @ random.normal(size=(40, 400))
    weights = random.normal(size=(8, 400))
    errors = []
    for hessians in (block_hessians(inputs[:1000]), None):
        int8, scales = quantise_weights(weights, hessians)
        assert np.abs(int8).max() == 64
        errors.append(np.std(inputs[1000:] @ (int8 * scales[:, None] - weights).T))
    assert errors[0] < errors[1] / 2


def test_a_quantised_convolution_is_closer_than_with_plain_rounding(tmp_path):
    backbone = Backbone(nn.Conv2d(16, 8, 3, padding=1))
    tiles, expected = exported(backbone, tmp_path / "graph.onnx")
    quantise_static(tmp_path / "graph.onnx", tmp_path / "int8.onnx", tiles)
    weight = backbone.layer.weight.requires_grad_(False)
    stored = onnx.load(tmp_path / "int8.onnx").graph.initializer
    (gptq,) = (numpy_helper.to_array(t) for t in stored if tuple(t.dims) == weight.shape)
    nearest, scales = quantise_weights(weight.flatten(1).numpy())
    errors = []
    for int8 in (gptq.reshape(nearest.shape), nearest):
        weight.copy_(torch.tensor(int8 * scales[:, None]).view_as(weight))
        errors.append(np.std(backbone(torch.tensor(tiles)).detach().numpy() - expected))
    assert errors[0] < 0.8 * errors[1]
