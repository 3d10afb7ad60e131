"""The views of one image, scaled for the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import inf

import numpy as np
from PIL import Image, ImageChops

from tilegate.contract import Array
from tilegate.coverage import Box, Coverage, Place
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging.budget import Budget
from tilegate.imaging.colour import is_drastic, to_srgb
from tilegate.imaging.frames import Frame, Reading, Size, joined
from tilegate.imaging.orientation import mirrored, upright, upright_size
from tilegate.imaging.readers import read_frames
from tilegate.imaging.scaling import scale
from tilegate.imaging.selection import Candidate, Selection
from tilegate.imaging.windows import Window, whole_box, windows

MAX_WINDOWS = 6_000
"""Summed over all frames. Beyond it frames get no windows, and the coverage is incomplete."""
_WHOLE = "whole"
_THINNEST = 8
_LARGEST_TINY_SIDE = 16


@dataclass(frozen=True)
class Views:
    pictures: Array
    """uint8 `(views, size, size, 3)`. The first is the whole of the first frame."""
    names: tuple[str, ...]
    places: tuple[Place, ...]
    coverage: Coverage


def read_views(
    data: bytes,
    geometry: Geometry,
    max_views: int = 1,
    close_windows: bool = False,
    budget_ms: float = inf,
) -> Views:
    """What a person would see in a file, in at most `max_views` pictures. Raises `ImageError`.

    A file that would take more than about `budget_ms` is refused as `too_heavy`.
    """
    reading = start_reading(data, geometry, close_windows, budget_ms)
    try:
        return _read_views(data, reading, geometry, max_views, close_windows)
    except MemoryError as error:
        raise ImageError(
            "there is not enough memory to decode the file", "out_of_memory"
        ) from error


def start_reading(
    data: bytes, geometry: Geometry, close_windows: bool, budget_ms: float
) -> Reading:
    reduction = partial(_reduction, geometry, close_windows)
    return Reading(reduction, read_frames, Budget(data, budget_ms))


def _read_views(
    data: bytes, reading: Reading, geometry: Geometry, max_views: int, close_windows: bool
) -> Views:
    selection = Selection()
    shows_something = False
    windows_left = MAX_WINDOWS
    for index, frame in enumerate(read_frames(data, reading)):
        size = upright_size(frame.shown_size, frame.orientation)
        parts = []
        if not _is_too_small(size):
            shows_something = True
            parts = windows(size, close_windows)
        elif index:
            continue
        if len(parts) * frame.count > MAX_WINDOWS or len(parts) > windows_left:
            reading.has_gaps, parts = True, []
        windows_left -= len(parts)
        candidates = _candidates(frame, parts, geometry)
        for track, candidate in islice(candidates, None if shows_something else 1):
            selection.add(candidate, track)
            if index or parts:
                reading.budget.check(reading.work)

    chosen, covered = selection.choose(max_views)
    if reading.has_gaps or not covered:
        coverage = Coverage.INCOMPLETE
    else:
        coverage = Coverage.COMPLETE if shows_something else Coverage.TOO_SMALL
    pictures = np.stack([np.asarray(view.picture) for view in chosen])
    names, places = zip(*((view.name, view.place) for view in chosen), strict=True)
    return Views(pictures, names, places, coverage)


def is_one_view(size: Size, profile: bytes | None, close_windows: bool) -> bool:
    """Whether an opaque still picture of this upright size is judged whole, and only so."""
    return not (_is_too_small(size) or windows(size, close_windows) or is_drastic(profile))


def one_view(picture: Array, size: Size, geometry: Geometry) -> Views:
    """The `Views` of a picture that `is_one_view`, and that was scaled elsewhere."""
    place = Place(box=_as_fractions(whole_box(size, geometry), size))
    return Views(picture[None], (_WHOLE,), (place,), Coverage.COMPLETE)


def _is_too_small(size: Size) -> bool:
    return min(size) < _THINNEST or max(size) <= _LARGEST_TINY_SIDE


def _reduction(geometry: Geometry, close_windows: bool, size: Size) -> float:
    boxes = [whole_box(size, geometry), *(part.box for part in windows(size, close_windows))]
    return min(min(right - left, low - top) for left, top, right, low in boxes) / geometry.size


def _candidates(
    frame: Frame, parts: list[Window], geometry: Geometry
) -> Iterator[tuple[str, Candidate]]:
    """The frame whole and in windows, over each backdrop. Yields `(track, candidate)`."""
    size = upright_size(frame.shown_size, frame.orientation)

    def candidate(part: Window, variant: str, picture: Image.Image) -> tuple[str, Candidate]:
        track, place = (
            joined(part.name, variant),
            replace(frame.place, box=_as_fractions(part.box, size)),
        )
        name = joined(frame.name, track) or _WHOLE
        return track, Candidate(name, place, picture, frame.duration_ms)

    for part, scaled in _scaled(frame, parts, geometry):
        composites = [
            candidate(part, backdrop, to_srgb(picture, frame.profile))
            for backdrop, picture in _over_backdrops(scaled)
        ]
        # A white drawing is invisible on the light backdrop, so the dark one then goes first.
        if len(composites) == 2 and 4 * composites[0][1].contrast < composites[1][1].contrast:
            composites.reverse()
        yield from composites
        if is_drastic(frame.profile):
            for backdrop, picture in _over_backdrops(scaled):
                yield candidate(part, joined(backdrop, "without profile"), picture)


def _as_fractions(box: Box, size: Size) -> Box:
    left, top, right, bottom = (round(e / side, 6) for e, side in zip(box, size * 2, strict=True))
    return left, top, right, bottom


def _scaled(
    frame: Frame, parts: list[Window], geometry: Geometry
) -> Iterator[tuple[Window, Image.Image]]:
    image = frame.image
    if image.mode == "RGBA":
        image = image.convert("RGBa")  # premultiply, so that transparent pixels do not bleed
    extent = (frame.shown_size[0] / frame.reduced, frame.shown_size[1] / frame.reduced)
    whole = Window("", whole_box(upright_size(frame.shown_size, frame.orientation), geometry))
    # A centre crop can be a pixel off centre, so its position depends on the orientation.
    stored_box = mirrored(whole_box(extent, geometry), extent, frame.orientation)
    yield whole, upright(scale(image, stored_box, geometry), frame.orientation)
    if parts:
        image = upright(image, frame.orientation)
    for part in parts:
        left, top, right, bottom = (edge / frame.reduced for edge in part.box)
        yield part, scale(image, (left, top, right, bottom), geometry)


def _over_backdrops(scaled: Image.Image) -> list[tuple[str, Image.Image]]:
    if scaled.mode == "RGB":
        return [("", scaled)]
    *colours, alpha = scaled.split()
    dark = Image.merge("RGB", colours)
    if alpha.getextrema()[0] == 255:
        return [("", dark)]
    light = ImageChops.add(dark, ImageChops.invert(alpha).convert("RGB"))
    return [("light backdrop", light), ("dark backdrop", dark)]
