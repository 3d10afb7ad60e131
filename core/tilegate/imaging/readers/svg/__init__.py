"""SVG: the drawing as it first appears, what it can reveal later, and the pictures in it."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from PIL import Image

from tilegate.errors import ImageError
from tilegate.imaging import limits
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.panels import may_have_panels
from tilegate.imaging.readers.svg.document import read_document
from tilegate.imaging.readers.svg.markup import (
    PICTURE_TAGS,
    Scene,
    layout_size,
    root_attributes,
    viewport,
)
from tilegate.imaging.readers.svg.outline import Outline
from tilegate.imaging.readers.svg.painter import Painter
from tilegate.imaging.readers.svg.pictures import Pictures
from tilegate.imaging.readers.svg.renderer import Renderer
from tilegate.imaging.readers.svg.scenes import MAX_SCENES, Scenes
from tilegate.imaging.readers.svg.wrapper import wrapped

_WORK = limits.MAX_WORK // 500
"""The work charged for each file, which limits how many SVG files can be nested in one."""
_WORK_A_TAG = 500
_RICHER = 2
"""A simple drawing gets a second frame only for a state with this many times the edges."""


def size(data: bytes) -> Size:
    return layout_size(root_attributes(data))


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    reading.spend(_WORK + len(data) + _WORK_A_TAG * min(data.count(b"<"), limits.MAX_PIECES))
    yield from _Drawing(data, reading).frames()


class _Drawing:
    def __init__(self, data: bytes, reading: Reading) -> None:
        renderer = Renderer(reading)
        self._reading = reading
        self._document = read_document(data, renderer)
        self._outline = Outline(self._document)
        self._scenes = Scenes(self._document, self._outline)
        self._pictures = Pictures(reading)
        self._painter = Painter(self._outline, self._pictures, renderer, reading)
        reading.has_gaps |= self._document.has_gaps or self._scenes.has_gaps

    def frames(self) -> Iterator[Frame]:
        if not self._scenes.can_change and (picture := wrapped(self._outline.root, self._pictures)):
            own = self._pictures.frames(picture)
            if first := next(own, None):
                is_still = first.count == 1
                yield from chain([first], own) if is_still else self._pictures.named_frames(picture)
                return
        start = Frame(self._painter.paint(Scene()))
        others = chain(self._later_frames(start), self._picture_frames(start))
        # A blank first view, as of a sheet of symbols, would be a view wasted.
        yield start if start.image.getbbox() else next(others, start)
        yield from others

    def _later_frames(self, start: Frame) -> Iterator[Frame]:
        states = self._painted(self._scenes.states())
        if self._scenes.is_simple and (candidates := list(states)):
            richest = max(candidates, key=lambda frame: _edges(frame.image))
            if _edges(richest.image) > _RICHER * _edges(start.image):
                yield richest
        yield from states
        yield from self._painted(self._scenes.fragments())

    def _painted(self, scenes: Iterable[Scene]) -> Iterator[Frame]:
        needed = 0
        for scene in scenes:
            if (needed := needed + scene.is_needed) > MAX_SCENES:
                self._reading.has_gaps = True
                return
            try:
                prepared = self._painter.prepared(scene)
                image = prepared and self._painter.paint(prepared)
            except ValueError:
                self._reading.has_gaps = True
            except ImageError as error:
                if error.reason != "too_much_work":
                    raise
                self._reading.has_gaps = True
                return
            else:
                if image and image.getbbox():
                    yield Frame(image, scene.name)

    def _picture_frames(self, start: Frame) -> Iterator[Frame]:
        """The pictures that no rendering is sure to show large and sharp."""
        outline = self._outline
        is_fixed = not self._scenes.can_change and viewport(outline.root.attrib)
        urls = [
            url
            for element in outline.root.iter()
            if element.tag in PICTURE_TAGS
            if self._scenes.can_change or not outline.is_unreachable(element)
            for url in outline.values(element, "href")
        ]
        for url in dict.fromkeys(urls + self._document.loose_urls):
            if not (picture := self._pictures.find(url)):
                continue
            if not (is_fixed and picture.exposure):
                yield from self._pictures.named_frames(picture)
            elif not picture.is_shown_well or may_have_panels(start.image.convert("RGB")):
                yield from self._pictures.named_frames(picture, picture.exposure.box)


def _edges(image: Image.Image) -> int:
    """The sum of the differences between neighbouring pixels, which grows with what is drawn."""
    pixels = np.asarray(image.convert("RGBa"), np.int16)
    return sum(int(np.abs(np.diff(pixels, axis=axis)).sum()) for axis in (0, 1))
