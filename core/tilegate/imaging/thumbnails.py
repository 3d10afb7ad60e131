"""How far apart two pictures are, judged by their thumbnails."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tilegate.contract import Array

SAME = 0.06
"""Pictures closer than this differ only by noise."""
SIMILAR = 0.3
"""Pictures closer than this are near copies."""
DISTINCT = 0.7
"""Unrelated photos are further apart than this."""
SIDE = 32
_BLOCKS = 4
_MAX_SHIFT = 3
_NOISE_LEVELS = 1.5
_CONTRAST_FLOOR = 3


class Thumbnail:
    def __init__(self, pixels: Array) -> None:
        """`(SIDE, SIDE, channels)`, in levels of 255. It keeps them without their mean colour."""
        mean = pixels.reshape(SIDE**2, -1).sum(axis=0, dtype=np.int32) // SIDE**2
        self.pixels: Array = (pixels - mean).astype(np.int16)
        self.contrast = float(np.abs(self.pixels).sum() / self.pixels.size)

    @classmethod
    def of(cls, picture: Image.Image) -> Self:
        return cls(np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX, reducing_gap=1)))

    def distance(self, other: Self) -> float:
        return float(Thumbnails(self.pixels[None], np.array(self.contrast)).distances(other)[0])


class Thumbnails:
    """Measures how far several pictures are from one.

    The distance is that of the block that differs most, so an inset is not averaged away. It is
    relative to contrast, so faint pictures and line drawings are told apart as photos are.
    """

    def __init__(self, pixels: Array, contrasts: Array) -> None:
        """`(pictures, SIDE, SIDE, channels)` and `(pictures,)`."""
        self._pixels = pixels
        self._contrasts = contrasts

    @classmethod
    def of(cls, thumbnails: Sequence[Thumbnail]) -> Self:
        pixels = np.stack([thumbnail.pixels for thumbnail in thumbnails])
        return cls(pixels, np.array([thumbnail.contrast for thumbnail in thumbnails]))

    @classmethod
    def shifted(cls, thumbnail: Thumbnail) -> Self:
        """One picture moved a little in every direction, as by a camera that pans or shakes."""
        padded = np.pad(thumbnail.pixels, [(_MAX_SHIFT,), (_MAX_SHIFT,), (0,)], "edge")
        shape = thumbnail.pixels.shape
        moved = sliding_window_view(padded, shape).reshape(-1, *shape)
        return cls(moved, np.full(len(moved), thumbnail.contrast))

    def deviations(self) -> Array:
        """`(pictures,)`: each one's mean difference in levels from the average of them all."""
        return np.asarray(np.abs(self._pixels - self._pixels.mean(axis=0)).mean(axis=(1, 2, 3)))

    def distances(self, other: Thumbnail | None) -> Array:
        """`(pictures,)` distances to `other`, or to a blank picture of any colour if it is None."""
        pixels, contrast = (other.pixels, other.contrast) if other else (0, 0)
        delta = self._pixels - pixels
        block = SIDE // _BLOCKS
        columns = np.abs(delta, out=delta).reshape(len(delta), _BLOCKS, block, -1)
        blocks = columns.sum(axis=2, dtype=np.int16).reshape(len(delta), _BLOCKS**2, -1)
        levels = blocks.sum(axis=2).max(axis=1) / (delta.shape[3] * block**2) - _NOISE_LEVELS
        return np.asarray(levels / (np.maximum(self._contrasts, contrast) + _CONTRAST_FLOOR))
