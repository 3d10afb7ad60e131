"""All of the `cuda` runtime but its CUDA graphs and pinned memory, against ONNX Runtime."""

from functools import partial

import numpy as np
import pytest
import torch

from tilegate.bundle import REFERENCE
from tilegate.contract import BACKBONE, POOLING, TILES
from tilegate.errors import ModelError
from tilegate.runtimes.gpu import require_parity
from tilegate.runtimes.torch_cuda import TorchEngine, Tuning
from tilegate_benchmarks.gpu import flops_per_image, measure
from tilegate_cli.bench.gpu import print_timings

on_cpu = partial(Tuning, compiled=False, graphs=False)


def test_the_backbone_is_folded_channels_last_fp16_and_right(trained):
    engine = TorchEngine(BACKBONE, trained, on_cpu(), "cpu")
    layers = list(engine.module.modules())
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in layers)
    weights = [layer.weight for layer in layers if isinstance(layer, torch.nn.Conv2d)]
    assert {weight.dtype for weight in weights} == {torch.float16}
    assert all(weight.is_contiguous(memory_format=torch.channels_last) for weight in weights)
    assert require_parity(BACKBONE, engine, trained).probability > 1e-6


def test_a_padded_batch_gives_each_view_its_own_lasting_result(trained):
    engine = TorchEngine(BACKBONE, trained, on_cpu(half=False), "cpu")
    tiles = np.load(trained.folder / REFERENCE)[TILES.name]
    three = engine({TILES.name: tiles[:3]})["instances"]
    last = engine({TILES.name: tiles[2:3]})["instances"]
    assert len(three) == 3
    np.testing.assert_allclose(three[2], last[0], atol=1e-4)
    assert not np.allclose(three[0], last[0], atol=0.01)


def test_pooling_passes_the_check_until_it_is_wrong(trained):
    engine = TorchEngine(POOLING, trained, on_cpu(), "cpu")
    assert require_parity(POOLING, engine, trained).probability < 1e-5
    engine.module.classifier.weight.neg_()
    with pytest.raises(ModelError, match="does not reproduce FP32"):
        require_parity(POOLING, engine, trained)


def test_the_backbone_compiles_as_one_graph_at_any_batch_size(trained):
    module = TorchEngine(BACKBONE, trained, on_cpu(half=False), "cpu").module
    tiles = torch.from_numpy(np.load(trained.folder / REFERENCE)[TILES.name][:2])
    compiled = torch.compile(module, backend="eager", fullgraph=True, dynamic=True)
    torch.testing.assert_close(compiled(tiles), module(tiles))


def test_the_benchmark_checks_times_and_counts(trained, capsys):
    load = partial(TorchEngine, tuning=on_cpu(half=False, folded=False), device="cpu")
    result = measure(load, trained, seconds=0, sizes=[1])
    assert result.deviation.probability < 1e-4
    print_timings({"eager": result}, limit_per_s=2000 / result.milliseconds[1])
    assert capsys.readouterr().out.splitlines()[1].split()[::4] == ["eager", "50%"]
    # ResNet-18 has 1.8 G products and sums at 224 px, and tiles of 56 px round each map up.
    assert flops_per_image(trained) == pytest.approx(4.1e9, rel=0.02)
