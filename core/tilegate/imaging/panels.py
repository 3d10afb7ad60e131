"""Finding the separate pictures in a contact sheet, a sprite sheet, a comic or a screenshot.

This is the recursive XY-cut of page layout analysis. It cuts along gutters, which are lines of one
colour, and along seams, which are straight edges that cross a whole region.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import ceil, sqrt

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.coverage import Box
from tilegate.imaging.detail import is_flat

_SMALLEST_SIDE = 32
"""Of a panel, in the file's pixels. Anything smaller is an icon or a line of text."""
SEARCHED_SIDES = (360, 720)
"""The least that the search needs of a picture's short side, and the most that it uses."""
_SEARCHED_PIXELS = 2**22
_SMALLEST_VIEW = 128
_SMALLEST_SEARCHED_SIDE = 20
_LARGEST_SHARE = 0.6
"""A panel with more than this share of the area is seen well enough in the whole view."""
_LONGEST_PANEL = 4
_NOISE_LEVELS = 6
_PAGE, _MARGINS = 0.3, 0.1
"""The share of one exact colour that makes a picture a page, or shows that it has margins."""
_WEAK_SEAM, _SEAM, _CLEAR_SEAM = 0.55, 0.6, 0.85
"""The share of a line that is an edge. A weak seam needs other signs that it divides pictures."""
_POSSIBLE_SEAM = 0.62
"""The same in the model's view, where a line is shorter and the background counts."""
_CELL = 6

Region = tuple[slice, slice]
"""Rows and columns."""


def may_have_panels(view: Image.Image) -> bool:
    """A quick test on the model's view of a picture, which spares most photos the search."""
    if min(view.size) < _SMALLEST_VIEW:
        return True
    grey = np.asarray(view.convert("L"))
    return _has_seam(grey) or _has_seam(grey.T) or _may_be_page(view, grey)


def _has_seam(lines: Array) -> bool:
    border = len(lines) // 14  # a line so near the edge is a photo's frame
    edges = _edges([lines[border:-border, 1::3]])
    return bool(np.count_nonzero(edges, axis=1).max() >= _POSSIBLE_SEAM * edges.shape[1])


def _may_be_page(view: Image.Image, grey: Array) -> bool:
    """In a small view, text blurs into its paper, but most of the page keeps one shade and hue."""
    counts = np.bincount(grey[::4, ::4].ravel(), minlength=256)
    if counts.max() >= _PAGE * counts.sum():
        return True
    if np.convolve(counts, np.ones(64)).max() < 0.6 * counts.sum():
        return False
    pixels = np.asarray(view)[::4, ::4].reshape(-1, 3).astype(np.int16)
    red, blue = ((pixels[:, channel] - pixels[:, 1] + 258) // 4 for channel in (0, 2))
    return bool(np.bincount(red * 129 + blue).max() >= 0.5 * len(pixels))


def find_panels(image: Image.Image, reduced: int = 1) -> list[Box]:
    """The boxes in reading order. `image`, RGB or RGBa, is the file's divided by `reduced`."""
    area = image.width * image.height
    factor = ceil(max(min(image.size) / SEARCHED_SIDES[1], sqrt(area / _SEARCHED_PIXELS)))
    smallest = max(_SMALLEST_SIDE // (factor * reduced), _SMALLEST_SEARCHED_SIDE)
    if min(image.size) < smallest * factor:
        return []
    image = _over_grey(image.reduce(factor))
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in _Layout(image, smallest).panels()]
    return [
        (left * factor, top * factor, right * factor, bottom * factor)
        for left, top, right, bottom in boxes
        if not is_flat(image.crop((left, top, right, bottom)))
    ]


def _over_grey(image: Image.Image) -> Image.Image:
    """Both black and white ink show on grey."""
    if image.mode == "RGB":
        return image
    backdrop = Image.new("RGB", image.size, "grey")
    backdrop.paste(image, mask=image)
    return backdrop


class _Layout:
    def __init__(self, image: Image.Image, smallest: int) -> None:
        self._smallest = smallest
        self._grey = np.asarray(image.convert("L"))
        self._content = _content(self._grey)
        channels = [np.asarray(channel) for channel in image.split()]
        along_columns = _edges([channel.T for channel in channels]).T
        self._edges = (_edges(channels) & self._content, along_columns & self._content)

    def panels(self) -> list[Region]:
        area = self._grey.size
        found = self._shaped_leaves(0)
        if len(found) >= 4:  # an edge inside one thumbnail must not cut it to pieces
            found = self._shaped_leaves(1.5 * float(np.median([*map(_area, found)])))
        if _background(self._grey, _PAGE) is None and self._content.mean() > 0.5:
            # A horizon or a door frame also cuts a photo, but into odd shapes and small scraps.
            largest = max(map(_area, found), default=0)
            found = [panel for panel in found if 16 * _area(panel) >= largest]
            if not self._is_sheet([panel for panel in found if _aspect(panel) <= 2.5]):
                return []
        return [panel for panel in found if _area(panel) <= _LARGEST_SHARE * area]

    def _is_sheet(self, panels: list[Region]) -> bool:
        """Whether the panels hold most of the content, or several of one size hold much of it."""
        largest, content = max(map(_area, panels), default=0), self._content.sum()
        held = sum(self._content[panel].sum() for panel in panels)
        alike = sum(_area(panel) >= 0.8 * largest for panel in panels)
        return len(panels) >= 2 and bool(held >= (0.35 if alike >= 3 else 0.7) * content)

    def _shaped_leaves(self, uncut_area: float) -> list[Region]:
        return [leaf for leaf in self._leaves(uncut_area) if _aspect(leaf) <= _LONGEST_PANEL]

    def _leaves(self, uncut_area: float) -> Iterator[Region]:
        waiting = [_all_of(self._grey)]
        while waiting:
            if min(_shape(region := waiting.pop())) < self._smallest:
                continue
            if (parts := self._between_gutters(region)) == [region]:
                if _area(region) <= uncut_area and _aspect(region) <= 2:
                    yield region
                    continue
                if parts := self._among_text(region):
                    if _aspect(region) <= 2:  # it may be a drawing, with some parts filled in
                        yield region
                elif (parts := self._between_seams(region)) == [region]:
                    yield region
                    continue
            waiting += reversed(parts)

    def _between_gutters(self, region: Region) -> list[Region]:
        for axis in (0, 1):
            is_varied = np.ptp(self._grey[region], axis=1 - axis) > _NOISE_LEVELS
            if not is_varied.all():
                return _runs(region, axis, is_varied)
        return [region]

    def _between_seams(self, region: Region) -> list[Region]:
        shares, shape = [self._edge_shares(region, axis) for axis in (0, 1)], _shape(region)
        best = [each.max() for each in shares]
        if min(best) >= _SEAM and min(shape) >= 4 * self._smallest:  # a grid
            rows, columns = (_runs(region, axis, shares[axis] < _SEAM) for axis in (0, 1))
            return [(row, column) for row, _ in rows for _, column in columns]
        for axis in sorted((0, 1), key=lambda axis: -best[axis]):
            is_long = shape[axis] >= 1.9 * shape[1 - axis]
            # Only the clearest seams cut, because a weaker one may end at them.
            least = max(_WEAK_SEAM if is_long else _SEAM, 0.75 * best[axis])
            parts = _runs(region, axis, shares[axis] < least)
            count = sum(min(_shape(part)) >= self._smallest for part in parts)
            if len(parts) > 1 and (is_long or count > 2 or best[axis] >= _CLEAR_SEAM):
                return parts
        return [region]

    def _edge_shares(self, region: Region, axis: int) -> Array:
        """For each row (axis 0) or column, how much of it is an edge. Background does not count."""
        content, border = self._content[region], _SMALLEST_SEARCHED_SIDE // 2
        edges = self._edges[axis][region].sum(axis=1 - axis)
        edges[:border] = edges[-border:] = 0
        return np.asarray(edges / content.sum(axis=1 - axis).clip(content.shape[1 - axis] / 2))

    def _among_text(self, region: Region) -> list[Region]:
        """The solid rectangles in a region that is mostly background, such as photos in text."""
        content = _content(self._grey[region])
        if content.mean() > 0.6:
            return []
        cells = np.asarray(Image.fromarray(content).convert("L").reduce(_CELL)) > 215
        cores = cells[:-2] & cells[1:-1] & cells[2:]  # an erosion, which removes the text
        cores = cores[:, :-2] & cores[:, 1:-1] & cores[:, 2:]
        found = []
        for block in _islands(cores, _all_of(cores)):
            rows, columns = (
                slice(of.start + at.start * _CELL, min(of.stop, of.start + (at.stop + 2) * _CELL))
                for of, at in zip(region, block, strict=True)
            )
            is_large = min(_shape((rows, columns))) >= self._smallest
            if (
                is_large
                and cores[block].mean() > 0.45
                and _area((rows, columns)) < content.size / 2
            ):
                found.append((rows, columns))
        return found


def _islands(mask: Array, region: Region) -> Iterator[Region]:
    for axis in (0, 1):
        if not (is_filled := mask[region].any(axis=1 - axis)).all():
            for part in _runs(region, axis, is_filled):
                yield from _islands(mask, part)
            return
    yield region


def _runs(region: Region, axis: int, is_kept: Array) -> list[Region]:
    """The parts of `region` that remain when the other rows (axis 0) or columns are cut out."""
    bounds = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)) + region[axis].start
    spans = (slice(*pair) for pair in bounds.reshape(-1, 2).tolist())
    return [(region[0], span) if axis else (span, region[1]) for span in spans]


def _edges(channels: Sequence[Array]) -> Array:
    """Where the colour changes from row to row twice as much as it does just above or below."""
    changes = (
        np.maximum(rows[2:], rows[:-2]) - np.minimum(rows[2:], rows[:-2]) for rows in channels
    )
    steps = reduce(np.maximum, changes)
    nearby = np.maximum(steps[1:], steps[:-1])
    edges = np.zeros_like(channels[0], bool)
    edges[4:-4] = steps[3:-3] // 2 > np.minimum(nearby[:-5], nearby[5:]) | _NOISE_LEVELS // 2
    return edges


def _background(grey: Array, share: float) -> int | None:
    counts = np.bincount(grey[::4, ::4].ravel())
    return int(counts.argmax()) if counts.max() >= share * counts.sum() else None


def _content(grey: Array) -> Array:
    if (level := _background(grey, _MARGINS)) is None:
        return np.ones(grey.shape, bool)
    return np.asarray((grey < level - _NOISE_LEVELS) | (grey > level + _NOISE_LEVELS))


def _all_of(pixels: Array) -> Region:
    return slice(0, pixels.shape[0]), slice(0, pixels.shape[1])


def _shape(region: Region) -> tuple[int, int]:
    rows, columns = region
    return rows.stop - rows.start, columns.stop - columns.start


def _area(region: Region) -> int:
    return _shape(region)[0] * _shape(region)[1]


def _aspect(region: Region) -> float:
    return max(_shape(region)) / min(_shape(region))
