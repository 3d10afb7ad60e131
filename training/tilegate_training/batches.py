"""The training data: augmentation and class-balanced sampling."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from torchvision.transforms import InterpolationMode, v2

from tilegate.contract import Array
from tilegate_training.run import Split

# Wu and Xie 2023, section 4.2.2, names these five and gives no strengths.
_AUGMENT = v2.Compose(
    [
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.RandomRotation(10, InterpolationMode.BILINEAR)], 0.3),
        v2.RandomApply([v2.ColorJitter(brightness=0.2)], 0.5),
        v2.RandomApply([v2.GaussianBlur(3, sigma=(0.1, 1.0))], 0.1),
        v2.RandomApply([v2.GaussianNoise(sigma=0.02)], 0.1),
    ]
)


class Tiles(Dataset[tuple[Array, int]]):
    """Each picture as uint8 `(tiles, side, side, 3)`, with its label."""

    def __init__(self, split: Split, *, augment: bool = False, shift: bool = False) -> None:
        self.split = split
        self.augment = augment
        self.shift = shift

    def __getitem__(self, index: int) -> tuple[Array, int]:
        picture: Tensor = torch.from_numpy(self.split.picture(index))
        if self.augment:
            picture = _AUGMENT(picture.permute(2, 0, 1)).permute(1, 2, 0)
        if self.shift:
            # The shift wraps around, so the object stays in the picture and the label stays true.
            max_shift = self.split.geometry.side // 2
            picture = picture.roll(torch.randint(-max_shift, max_shift, (2,)).tolist(), (0, 1))
        return self.split.geometry.split(picture.numpy())[0], int(self.split.labels[index])


def balanced_order(labels: Array, length: int, random: np.random.Generator) -> Array:
    """`(length,)` indices into `labels`, shuffled, with each category equally often.

    A picture repeats only after every other picture of its category has been drawn.
    """
    categories = np.unique(labels)
    share = -(-length // len(categories))
    draws = [np.resize(random.permutation(np.flatnonzero(labels == c)), share) for c in categories]
    return random.permutation(np.concatenate(draws))[:length]
