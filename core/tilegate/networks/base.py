"""What every PyTorch network here has in common."""

import torch
from torch import Tensor, nn

from tilegate.bundle.manifest import Architecture, Normalisation
from tilegate.geometry import Geometry


class Network(nn.Module):
    """Two modules that match the contract's two engines.

    `backbone`: uint8 `(views, tiles, side, side, 3)` to `(views, instances, width)`.
    `pooling`: that to logits `(views, categories)`, attention `(views, instances)` and
    features `(views, width)`. A view's attention is non-negative and sums to one.
    """

    backbone: nn.Module
    pooling: nn.Module
    architecture: Architecture
    geometry: Geometry
    normalisation: Normalisation

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs: tuple[Tensor, Tensor, Tensor] = self.pooling(self.backbone(tiles))
        return outputs


class Normalise(nn.Module):
    """uint8 `(views, tiles, side, side, 3)` to normalised `(views * tiles, 3, side, side)`."""

    scale: Tensor
    shift: Tensor

    def __init__(self, normalisation: Normalisation) -> None:
        super().__init__()
        mean, std = (torch.tensor(v).view(3, 1, 1) for v in (normalisation.mean, normalisation.std))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, tiles: Tensor) -> Tensor:
        # The cast comes first because TensorRT allows nothing else on a uint8 input.
        pixels = tiles.to(self.scale.dtype).flatten(0, 1).permute(0, 3, 1, 2)
        return pixels * self.scale + self.shift
