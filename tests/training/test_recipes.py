import pytest
import torch

from tilegate.networks.mil import MilNetwork, MilOptions
from tilegate_training.objective import Objective
from tilegate_training.recipe import RECIPES
from tilegate_training.small_maps import DenseSmallMaps


@pytest.fixture
def network():
    torch.manual_seed(0)
    return MilNetwork(MilOptions(depth=18))


@pytest.mark.parametrize(("side", "stride", "dense"), [(2, 1, True), (2, 2, False), (3, 1, False)])
def test_the_dense_shortcut_is_the_convolution(side, stride, dense):
    layer = torch.nn.Conv2d(5, 6, 3, stride, padding=1, bias=False)
    maps = torch.randn(4, 5, side, side, requires_grad=True)
    expected = layer(maps)
    with DenseSmallMaps():
        found = layer(maps)
    assert ("Convolution" not in found.grad_fn.name()) == dense
    torch.testing.assert_close(found, expected)
    weights = torch.randn_like(expected)
    gradients = (torch.autograd.grad(y, (maps, layer.weight), weights) for y in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


def test_every_weight_gets_a_gradient_in_mixed_precision(network):
    tiles = torch.randint(256, (2, 4, 32, 32, 3), dtype=torch.uint8)
    with torch.autocast("cpu", torch.bfloat16):
        loss = Objective(network, RECIPES["default"])(tiles, torch.tensor([0, 1]))
    loss.backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_the_papers_rate_falls_to_a_tenth_every_fifty_epochs(network):
    schedule = RECIPES["paper"].schedule(network, 150)
    (group,) = schedule.optimiser.param_groups
    rates = []
    for epoch in (0, 49.9, 50.1, 100.1):
        schedule.move_to(epoch)
        rates.append(group["lr"])
    assert rates == pytest.approx([0.01, 0.01, 0.001, 0.0001])
    assert (group["momentum"], group["weight_decay"]) == (0.9, 0.0005)
