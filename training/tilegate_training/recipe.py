"""Training recipes: ours, and that of Wu and Xie 2023."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tilegate.networks.mil import MilNetwork
from tilegate_training.optimisers import OneCycleAdamW, Schedule, SteppedSgd


@dataclass(frozen=True)
class Recipe:
    schedule: Callable[[MilNetwork, int], Schedule]
    epochs: int
    """The default for `--epochs`."""
    learned_tiles: int | None = None
    """How many tiles of a picture the backbone learns from, or None for all."""
    freeze_first_stage: bool = False
    """Whether to freeze the pretrained stem and first stage."""
    instance_loss: float = 0
    """The weight of a second loss for attention pooling, on each category's best tile."""
    label_smoothing: float = 0
    shift: bool = False
    """Whether to shift each picture at random, so that tile borders fall in new places."""

    def for_random_weights(self) -> "Recipe":
        """An untrained backbone has nothing to freeze, and its attention cannot choose tiles."""
        return replace(self, learned_tiles=None, freeze_first_stage=False)


RECIPES = {
    "default": Recipe(
        OneCycleAdamW,
        epochs=8,
        learned_tiles=3,
        freeze_first_stage=True,
        instance_loss=1,
        label_smoothing=0.1,
        shift=True,
    ),
    "paper": Recipe(SteppedSgd, epochs=150),
}
