"""The two optimisers, each with its schedule."""

from typing import Protocol

import numpy as np
import torch

from tilegate.networks.mil import MilNetwork


class Schedule(Protocol):
    optimiser: torch.optim.Optimizer
    head_alone: bool
    """Whether the backbone rests in this step."""

    def move_to(self, epoch: float) -> None:
        """Set the learning rates for a step that is this many epochs into the run."""


class SteppedSgd:
    """Wu and Xie 2023, section 4.2.2."""

    RATE = 0.01
    head_alone = False

    def __init__(self, network: MilNetwork, epochs: int) -> None:
        self.optimiser: torch.optim.Optimizer = torch.optim.SGD(
            network.parameters(), self.RATE, momentum=0.9, weight_decay=0.0005
        )

    def move_to(self, epoch: float) -> None:
        self.optimiser.param_groups[0]["lr"] = self.RATE * 0.1 ** (epoch // 50)


class OneCycleAdamW:
    """The head starts alone, so that its first random gradients do not spoil the backbone."""

    HEAD_RATE = 5e-3
    GATE_RATE = 1e-3
    RELATIVE_RATE = 0.015
    """The backbone's peak rate over the size of its weights. Adam's steps ignore that size, and
    it differs tenfold between published weights for one architecture."""
    HEAD_ALONE = 0.08
    # Shares of the run, and the share of the peak rate at each.
    HEAD_CYCLE = ((0, 0.01, HEAD_ALONE, 0.12, 1), (0, 1, 1, 0.4, 0))
    BACKBONE_CYCLE = ((HEAD_ALONE, 0.2, 1), (0, 1, 0))

    def __init__(self, network: MilNetwork, epochs: int) -> None:
        named = dict(network.backbone.named_parameters())
        gates = [named.pop(name) for name in list(named) if ".se." in name]
        sizes = [weight.std().item() for weight in named.values() if weight.ndim == 4]
        backbone_rate = self.RELATIVE_RATE * float(np.median(sizes))
        groups = [
            {"params": parameters, "peak": peak, "cycle": cycle}
            for parameters, peak, cycle in (
                (list(named.values()), backbone_rate, self.BACKBONE_CYCLE),
                (gates, self.GATE_RATE, self.BACKBONE_CYCLE),
                (list(network.pooling.parameters()), self.HEAD_RATE, self.HEAD_CYCLE),
            )
        ]
        self.epochs = epochs
        self.head_alone = True
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(
            groups, weight_decay=0.05, fused=True
        )

    def move_to(self, epoch: float) -> None:
        self.head_alone = epoch / self.epochs < self.HEAD_ALONE
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * float(np.interp(epoch / self.epochs, *group["cycle"]))
