import pytest
import torch

from tilegate.networks.mil import MilNetwork, MilOptions
from tilegate_training.objective import Objective
from tilegate_training.recipe import RECIPES


@pytest.fixture
def network():
    torch.manual_seed(0)
    return MilNetwork(MilOptions(depth=18))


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
