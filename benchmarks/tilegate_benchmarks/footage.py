"""Seeded footage drawn from photos: scenes with pans, zooms, shake, moving objects and fades."""

import random
from collections.abc import Iterator, Sequence
from itertools import count, islice
from math import sin

from PIL import Image, ImageDraw, ImageOps

Size = tuple[int, int]
_SCENE_S = (1.0, 8.0)
_FADE_S = 0.5
_SHARE_FADED, _SHARE_STILL, _SHARE_SHAKEN, _SHARE_WITH_OBJECT = 0.25, 0.2, 0.35, 0.5
_CLOSEST_ZOOM = 0.55
_SHAKE = 0.01
"""As a share of the photo's side."""


def footage(
    photos: Sequence[Image.Image], size: Size, fps: float, chance: random.Random
) -> Iterator[Image.Image]:
    """Frames without end, in YCbCr."""
    outgoing: Iterator[Image.Image] = iter(())
    fade = max(1, round(_FADE_S * fps))
    while True:
        length = max(1, round(chance.uniform(*_SCENE_S) * fps))
        scene = _scene(photos, size, fps, length, random.Random(chance.random()))
        for index, frame in enumerate(islice(scene, length)):
            old = next(outgoing, None)
            yield frame if old is None else Image.blend(old, frame, (index + 1) / (fade + 1))
        outgoing = islice(scene, fade if chance.random() < _SHARE_FADED else 0)


def _filling(picture: Image.Image, size: Size) -> Image.Image:
    """The middle of the picture at this size, in YCbCr."""
    return ImageOps.fit(picture.convert("RGB"), size, Image.Resampling.BICUBIC).convert("YCbCr")


def _scene(
    photos: Sequence[Image.Image], size: Size, fps: float, length: int, chance: random.Random
) -> Iterator[Image.Image]:
    """The camera moves for `length` frames. The scene goes on after that, for a fade."""
    photo = _filling(chance.choice(photos), size)
    start = _framing(chance)
    end = start if chance.random() < _SHARE_STILL else _framing(chance)
    shake = _SHAKE if chance.random() < _SHARE_SHAKEN else 0
    thing = _Thing(photos, size, chance) if chance.random() < _SHARE_WITH_OBJECT else None
    for index in count():
        share, time_s = min(index / length, 1), index / fps
        left, top, side = (a + (b - a) * share for a, b in zip(start, end, strict=True))
        left, top = left + shake * _wobble(time_s), top + shake * _wobble(1.3 * time_s + 1)
        box = (left * size[0], top * size[1], (left + side) * size[0], (top + side) * size[1])
        frame = photo.resize(size, Image.Resampling.BILINEAR, box)
        if thing:
            thing.draw(frame, time_s)
        yield frame


def _framing(chance: random.Random) -> tuple[float, float, float]:
    """The left, the top and the side of what the camera sees, with room to shake."""
    side = chance.uniform(_CLOSEST_ZOOM, 1 - 4 * _SHAKE)
    left, top = (chance.uniform(2 * _SHAKE, 1 - side - 2 * _SHAKE) for _ in "xy")
    return left, top, side


def _wobble(time_s: float) -> float:
    return 0.6 * sin(7 * time_s) + 0.4 * sin(19 * time_s)


class _Thing:
    """An oval cut from another photo, which moves to and fro in front of the scene."""

    def __init__(self, photos: Sequence[Image.Image], size: Size, chance: random.Random) -> None:
        width, height = (max(1, round(side * chance.uniform(0.15, 0.45))) for side in size)
        self._picture = _filling(chance.choice(photos), (width, height))
        self._mask = Image.new("1", (width, height))
        ImageDraw.Draw(self._mask).ellipse((0, 0, width, height), fill=1)
        self._paths = [
            (room, chance.uniform(0.3, 1.5), chance.uniform(0, 6))
            for room in (size[0] - width, size[1] - height)
        ]

    def draw(self, frame: Image.Image, time_s: float) -> None:
        left, top = (
            round(room * (1 + sin(speed * time_s + phase)) / 2)
            for room, speed, phase in self._paths
        )
        frame.paste(self._picture, (left, top), self._mask)
