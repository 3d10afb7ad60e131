"""The two optimisers, each with its schedule."""

from typing import Protocol

import numpy as np
import torch

from tilegate.networks.mil import MilNetwork


class Schedule(Protocol):
    optimiser: torch.optim.Optimizer
    head_only: bool
    """Whether the backbone is frozen in this step."""

    def move_to(self, epoch: float) -> None:
        """Set the learning rates for a step that is this many epochs into the run."""


class SteppedSgd:
    """Wu and Xie 2023, section 4.2.2."""

    LR = 0.01
    head_only = False

    def __init__(self, network: MilNetwork, epochs: int) -> None:
        self.optimiser: torch.optim.Optimizer = torch.optim.SGD(
            network.parameters(), self.LR, momentum=0.9, weight_decay=0.0005
        )

    def move_to(self, epoch: float) -> None:
        self.optimiser.param_groups[0]["lr"] = self.LR * 0.1 ** (epoch // 50)


class OneCycleAdamW:
    """The head trains alone at first, so that its random gradients do not damage the backbone."""

    HEAD_LR = 5e-3
    SE_LR = 1e-3
    RELATIVE_LR = 0.015
    """The backbone's peak learning rate, as a fraction of its weights' standard deviation. Adam's
    steps ignore that scale, and it differs tenfold between checkpoints of one architecture."""
    HEAD_ONLY = 0.08
    # Piecewise-linear schedules: fractions of the run, and the fraction of the peak rate at each.
    HEAD_CYCLE = ((0, 0.01, HEAD_ONLY, 0.12, 1), (0, 1, 1, 0.4, 0))
    BACKBONE_CYCLE = ((HEAD_ONLY, 0.2, 1), (0, 1, 0))

    def __init__(self, network: MilNetwork, epochs: int) -> None:
        named = dict(network.backbone.named_parameters())
        gates = [named.pop(name) for name in list(named) if ".se." in name]
        stds = [weight.std().item() for weight in named.values() if weight.ndim == 4]
        backbone_lr = self.RELATIVE_LR * float(np.median(stds))
        groups = [
            {"params": parameters, "peak": peak, "cycle": cycle}
            for parameters, peak, cycle in (
                (list(named.values()), backbone_lr, self.BACKBONE_CYCLE),
                (gates, self.SE_LR, self.BACKBONE_CYCLE),
                (list(network.pooling.parameters()), self.HEAD_LR, self.HEAD_CYCLE),
            )
        ]
        self.epochs = epochs
        self.head_only = True
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(
            groups, weight_decay=0.05, fused=True
        )

    def move_to(self, epoch: float) -> None:
        self.head_only = epoch / self.epochs < self.HEAD_ONLY
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * float(np.interp(epoch / self.epochs, *group["cycle"]))
