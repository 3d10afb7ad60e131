"""The loss of one batch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tilegate.networks.mil import MilNetwork
from tilegate_training.recipe import Recipe
from tilegate_training.small_maps import DenseSmallMaps

_CPU_PICTURES = 8
"""At a time without gradients, so that the activations stay in a CPU's cache."""


def embed(network: MilNetwork, tiles: Tensor) -> Tensor:
    """uint8 `(pictures, tiles, side, side, 3)` to `(pictures, tiles, width)`, as when serving."""
    network.eval()
    with torch.no_grad(), DenseSmallMaps():
        parts = tiles.split(_CPU_PICTURES) if tiles.is_cpu else (tiles,)
        return torch.cat([network.backbone(part) for part in parts])


class Objective(nn.Module):
    """A module, so that Accelerate's mixed precision and gradient exchange cover all of it."""

    def __init__(self, network: MilNetwork, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe

    def forward(self, tiles: Tensor, labels: Tensor, head_alone: bool = False) -> Tensor:
        """The loss of uint8 `(pictures, tiles, side, side, 3)` with labels `(pictures,)`."""
        if head_alone:
            with torch.no_grad():  # batch norm still adapts, from whole photos to tiles
                instances = self._learn_from(tiles)
            return self._loss(instances, labels)

        count = self.recipe.learned_tiles
        # Under average pooling every tile has the same gradient, so none can be left out.
        if count is None or self.network.options.pooling == "average":
            return self._loss(self._learn_from(tiles), labels)

        # Most tiles get almost no attention, and so almost no gradient. The pooling learns from
        # all of them, and the backbone from a smaller bag of those that the pooling prefers.
        instances = embed(self.network, tiles)
        torch.clear_autocast_cache()  # or the weights cast just now, without gradients, are reused
        attention = self.network.pooling(instances)[1]
        pictures = torch.arange(len(tiles), device=tiles.device)[:, None]
        chosen = tiles[pictures, attention.topk(count).indices]
        return (self._loss(instances, labels) + self._loss(self._learn_from(chosen), labels)) / 2

    def _learn_from(self, tiles: Tensor) -> Tensor:
        for module in self.network.modules():
            # A frozen layer keeps its statistics too.
            module.training = all(weight.requires_grad for weight in module.parameters(False))
        with DenseSmallMaps():
            instances: Tensor = self.network.backbone(tiles)
        return instances

    def _loss(self, instances: Tensor, labels: Tensor) -> Tensor:
        pooling, smoothing = self.network.pooling, self.recipe.label_smoothing
        loss = cross_entropy(pooling(instances)[0], labels, label_smoothing=smoothing)
        if self.network.options.pooling != "attention":
            return loss
        best_tiles = pooling.classifier(instances).amax(1)
        extra = cross_entropy(best_tiles, labels, label_smoothing=smoothing)
        return loss + self.recipe.instance_loss * extra
