"""The candidate views of one frame: whole, in windows and in panels, over each backdrop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import sqrt

from PIL import Image, ImageChops

from tilegate.coverage import Box
from tilegate.geometry import Geometry
from tilegate.imaging.colour import is_drastic, to_srgb
from tilegate.imaging.detail import sample, shows_the_same
from tilegate.imaging.frames import Frame, Size, joined
from tilegate.imaging.orientation import mirrored, upright, upright_size
from tilegate.imaging.panels import SEARCHED_SIDES, find_panels
from tilegate.imaging.scaling import scale
from tilegate.imaging.selection import Candidate
from tilegate.imaging.windows import Window, numbered, whole_box

WHOLE = "whole"
_MOST_SHARPENED_PIXELS = 2**24


class FrameViews:
    """It is valid as long as its frame is."""

    def __init__(self, frame: Frame, geometry: Geometry) -> None:
        self.size = upright_size(frame.shown_size, frame.orientation)
        self._frame, self._geometry = frame, geometry

    def whole(self) -> list[Candidate]:
        frame, geometry = self._frame, self._geometry
        extent = (frame.shown_size[0] / frame.reduced, frame.shown_size[1] / frame.reduced)
        # A centre crop can be a pixel off centre, so its position depends on the orientation.
        stored_box = mirrored(whole_box(extent, geometry), extent, frame.orientation)
        scaled = upright(scale(self._premultiplied, stored_box, geometry), frame.orientation)
        return self._candidates(Window("", whole_box(self.size, geometry)), scaled)

    def parts(self, windows: Sequence[Window]) -> Iterator[Candidate]:
        for window in windows:
            left, top, right, bottom = (edge / self._frame.reduced for edge in window.box)
            scaled = scale(self._upright, (left, top, right, bottom), self._geometry)
            yield from self._candidates(window, scaled)

    def panels(self) -> list[Window]:
        searched = self._sharpened(min(self.size) / SEARCHED_SIDES[0])
        reduced, (width, height) = searched._frame.reduced, self.size
        boxes = [
            (left * reduced, top * reduced, min(right * reduced, width), min(low * reduced, height))
            for left, top, right, low in find_panels(searched._upright, reduced)
        ]
        return numbered("panel", boxes)

    def sharp_enough_for(self, windows: Sequence[Window]) -> "FrameViews":
        return self._sharpened(allowed_reduction([each.box for each in windows], self._geometry))

    def _sharpened(self, reduction: float) -> "FrameViews":
        frame = self._frame
        reduction = max(
            reduction, 1, 2 * sqrt(self.size[0] * self.size[1] / _MOST_SHARPENED_PIXELS)
        )
        if frame.decode_again is None or frame.reduced <= reduction:
            return self
        return FrameViews(frame.decode_again(reduction), self._geometry)

    @cached_property
    def _premultiplied(self) -> Image.Image:
        """Otherwise the colour of transparent pixels would bleed into their neighbours."""
        image = self._frame.image
        return image.convert("RGBa") if image.mode == "RGBA" else image

    @cached_property
    def _upright(self) -> Image.Image:
        return upright(self._premultiplied, self._frame.orientation)

    def _candidates(self, window: Window, scaled: Image.Image) -> list[Candidate]:
        frame, (left, top, right, bottom) = self._frame, window.box
        place = replace(frame.place, box=_as_fractions(window.box, self.size))
        source = (round((right - left) / frame.reduced), round((bottom - top) / frame.reduced))

        def candidate(variant: str, picture: Image.Image) -> Candidate:
            track = joined(window.name, variant)
            name = joined(frame.name, track) or WHOLE
            return Candidate(name, track, place, picture, source, frame.duration_ms)

        composites = _over_backdrops(scaled)
        found = [candidate(name, to_srgb(picture, frame.profile)) for name, picture in composites]
        if len(found) == 2:
            # A white drawing is invisible on the light backdrop, so the dark one then goes first.
            if 4 * found[0].thumbnail.contrast < found[1].thumbnail.contrast:
                found.reverse()
            alpha = sample(scaled.getchannel(3), source)
            if shows_the_same(found[0].pixels, found[1].pixels, alpha):
                del found[1]
        if is_drastic(frame.profile):
            found += [candidate(joined(name, "without profile"), each) for name, each in composites]
        return found


def allowed_reduction(boxes: Sequence[Box], geometry: Geometry) -> float:
    """By how much a picture may shrink before the view of any of these boxes loses detail."""
    return min(min(right - left, low - top) for left, top, right, low in boxes) / geometry.size


def _as_fractions(box: Box, size: Size) -> Box:
    left, top, right, bottom = (round(e / side, 6) for e, side in zip(box, size * 2, strict=True))
    return left, top, right, bottom


def _over_backdrops(scaled: Image.Image) -> list[tuple[str, Image.Image]]:
    if scaled.mode == "RGB":
        return [("", scaled)]
    *colours, alpha = scaled.split()
    dark = Image.merge("RGB", colours)
    if alpha.getextrema()[0] == 255:
        return [("", dark)]
    light = ImageChops.add(dark, ImageChops.invert(alpha).convert("RGB"))
    return [("light backdrop", light), ("dark backdrop", dark)]
