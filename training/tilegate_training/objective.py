"""The loss of one batch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tilegate.networks.mil import MilNetwork
from tilegate_training.recipe import Recipe

_CPU_BATCH = 8
"""Pictures per inference pass on a CPU. With more, the activations do not fit in its cache."""


def embed(network: MilNetwork, tiles: Tensor) -> Tensor:
    """uint8 `(pictures, tiles, side, side, 3)` to `(pictures, tiles, width)`, as when serving."""
    network.eval()
    with torch.no_grad():
        parts = tiles.split(_CPU_BATCH) if tiles.is_cpu else (tiles,)
        return torch.cat([network.backbone(part) for part in parts])


class Objective(nn.Module):
    """The loss as a module, so that Accelerate's autocast and DDP wrappers cover all of it."""

    def __init__(self, network: MilNetwork, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe

    def forward(self, tiles: Tensor, labels: Tensor, head_only: bool = False) -> Tensor:
        """The loss of uint8 `(pictures, tiles, side, side, 3)` with labels `(pictures,)`."""
        if head_only:
            # In training mode, so that batch norm's statistics adapt from whole photos to tiles.
            with torch.no_grad():
                instances = self._embed_for_training(tiles)
            return self._loss(instances, labels)

        count = self.recipe.learned_tiles
        # Under average pooling every tile has the same gradient, so none can be left out.
        if count is None or self.network.options.pooling == "average":
            return self._loss(self._embed_for_training(tiles), labels)

        # Most tiles get almost no attention, and so almost no gradient. The pooling is trained on
        # all tiles, but only the `count` most attended are backpropagated through the backbone.
        instances = embed(self.network, tiles)
        torch.clear_autocast_cache()  # it holds weights cast under no_grad, which get no gradient
        attention = self.network.pooling(instances)[1]
        pictures = torch.arange(len(tiles), device=tiles.device)[:, None]
        chosen = tiles[pictures, attention.topk(count).indices]
        chosen_instances = self._embed_for_training(chosen)
        return (self._loss(instances, labels) + self._loss(chosen_instances, labels)) / 2

    def _embed_for_training(self, tiles: Tensor) -> Tensor:
        for module in self.network.modules():
            # A frozen batch norm stays in eval mode, so that its running statistics are frozen too.
            module.training = all(weight.requires_grad for weight in module.parameters(False))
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
