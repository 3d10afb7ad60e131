"""The ways to fit the weights: ours, and that of Wu and Xie 2023."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tilegate.networks.mil import MilNetwork
from tilegate_training.optimisers import OneCycleAdamW, Schedule, SteppedSgd


@dataclass(frozen=True)
class Recipe:
    schedule: Callable[[MilNetwork, int], Schedule]
    epochs: int
    """When the user names no number."""
    learned_tiles: int | None = None
    """How many tiles of a picture the backbone learns from, or None for all."""
    keep_first_stage: bool = False
    """Whether pretrained weights stay as they are up to the end of the first stage."""
    instance_loss: float = 0
    """The weight of a second loss for attention pooling, on each category's best tile."""
    label_smoothing: float = 0
    slide: bool = False
    """Whether the picture slides under the grid, so that the tiles cut it anew each time."""

    def for_random_weights(self) -> "Recipe":
        """They have nothing worth keeping, and cannot tell which tiles to learn from."""
        return replace(self, learned_tiles=None, keep_first_stage=False)


RECIPES = {
    "default": Recipe(
        OneCycleAdamW,
        epochs=8,
        learned_tiles=3,
        keep_first_stage=True,
        instance_loss=1,
        label_smoothing=0.1,
        slide=True,
    ),
    "paper": Recipe(SteppedSgd, epochs=150),
}
