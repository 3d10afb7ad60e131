"""Telling a few flat shapes, such as letters or a spinner, from what could be a picture."""

from math import inf, sqrt

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.imaging.frames import Size

MOST_FLAT_DETAIL = 5.5
"""A few letters have a `detail` of about 3.5, a cartoon face 10, and a line drawing 20."""
_SIDE = 112
_BLOCK = 8
_SHADED = 0.85
"""In a photo, nearly every pixel differs from its neighbours."""
_VISIBLE_LEVELS = 24


def sample(view: Image.Image, source: Size) -> Array:
    """int16 `(channels, rows, columns)`, with no more pixels than the view was scaled from."""
    width, height = (max(2, min(_SIDE, *sides)) for sides in zip(source, view.size, strict=True))
    pixels = np.asarray(view.resize((width, height), Image.Resampling.NEAREST))
    return np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1), np.int16)


def detail(pixels: Array) -> float:
    """The edges that an average line crosses, weighted by the colours. Infinite if shaded."""
    if _is_shaded(pixels):
        return inf
    grey = pixels.sum(axis=0, dtype=np.int16)
    crossings = (_crossings(grey) + _crossings(grey.T)) / 2
    return crossings * sqrt(max(_flat_colours(pixels), 2) / 2)


def is_flat(image: Image.Image) -> bool:
    smaller = image.resize([min(side, 2 * _SIDE) for side in image.size], Image.Resampling.BOX)
    return detail(sample(smaller, image.size)) <= MOST_FLAT_DETAIL


def shows_the_same(first: Array, second: Array, alpha: Array) -> bool:
    """Whether a cut-out over a second backdrop has hardly an edge that it lacks over the first."""
    if _is_shaded(alpha):  # the transparency may itself be a picture
        return False
    shown, other = _steps(first), _steps(second)
    hidden = np.count_nonzero((other > _VISIBLE_LEVELS) & (other > 4 * shown))
    return bool(hidden <= 0.1 * np.count_nonzero(shown > _VISIBLE_LEVELS))


def _steps(pixels: Array) -> Array:
    """`(rows - 1, columns - 1)`: how much each pixel differs from the one above or to the left."""
    own = pixels[:, 1:, 1:]
    steps = np.maximum(np.abs(own - pixels[:, :-1, 1:]), np.abs(own - pixels[:, 1:, :-1]))
    return np.asarray(steps.max(axis=0))


def _is_shaded(pixels: Array) -> bool:
    """Gently all over, or plainly in two by two blocks, as a small photo on a blank page is."""
    steps = _steps(pixels)
    if np.count_nonzero(steps) >= _SHADED * steps.size:
        return True
    changes = Image.fromarray(steps > np.ptp(pixels) // 64).convert("L")
    size = [max(2, side // _BLOCK) for side in changes.size]
    blocks = np.asarray(changes.resize(size, Image.Resampling.BOX), np.int16)
    pairs = blocks[1:] + blocks[:-1]
    return bool((pairs[:, 1:] + pairs[:, :-1]).max() >= _SHADED * 4 * 255)


def _crossings(grey: Array) -> float:
    """The mean number of rises and falls down a column, however blurred each one is."""
    steps = np.diff(grey, axis=0)
    signs = np.sign(steps) * (np.abs(steps) > np.ptp(grey) // 32)
    return float(np.count_nonzero((signs[1:] != signs[:-1]) & (signs[1:] != 0)) / grey.shape[1])


def _flat_colours(pixels: Array) -> int:
    """How many colours fill an area. The blends along an edge do not count."""
    red, green, blue = pixels >> 4
    codes = red << 8 | green << 4 | blue
    own = codes[1:-1, 1:-1]
    inside = (own == codes[2:, 2:]) & (own == codes[:-2, :-2]) & (own == codes[2:, :-2])
    return int(np.count_nonzero(np.bincount(own[inside]) > codes.size // 1000 + 2))
