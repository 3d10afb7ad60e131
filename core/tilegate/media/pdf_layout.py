"""Where on a page the drawings are, and which pictures are pieces of a larger one."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.coverage import Box

_CELL = 8
"""In pixels of the rendered page, which are about a point each."""
_VISIBLE_LEVELS = 6
_BENT_LINES = 3
"""Where two rules cross or a box has its corner, two rows and two columns bend."""
_DRAWING_GAP, _SMALLEST_DRAWING = 4 * _CELL, 3 * _CELL
_FEWEST_CELLS = 6
_PIECE_GAP_PT = 2
_BACKDROP_SHARE = 0.9


def sides(box: Box) -> tuple[float, float]:
    left, top, right, bottom = box
    return max(0, right - left), max(0, bottom - top)


def area(box: Box) -> float:
    return prod(sides(box))


def intersection(first: Box, second: Box) -> Box:
    left, top = map(max, first[:2], second[:2])
    right, bottom = map(min, first[2:], second[2:])
    return left, top, right, bottom


def bounds(boxes: Sequence[Box] | Array) -> Box:
    (left, top, _, _), (_, _, right, bottom) = np.min(boxes, axis=0), np.max(boxes, axis=0)
    return float(left), float(top), float(right), float(bottom)


def find_drawings(graphics: Image.Image) -> Iterator[Box]:
    """In pixels. `graphics` is a page rendered without text or anti-aliasing."""
    rows, columns = np.nonzero(_drawn_cells(graphics))
    cells = np.column_stack([columns, rows, columns + 1, rows + 1]) * _CELL
    for members in _clusters(cells, _DRAWING_GAP):
        left, top, right, bottom = box = bounds(cells[members])
        if len(members) >= _FEWEST_CELLS and min(sides(box)) >= _SMALLEST_DRAWING:
            padded = left - _CELL, top - _CELL, right + _CELL, bottom + _CELL
            yield intersection(padded, (0, 0, *graphics.size))


def find_mosaics(boxes: Sequence[Box]) -> Iterator[list[int]]:
    """The indices of each set of pictures that touch, as strips, tiles and layers do.

    A backdrop, on which smaller pictures lie, does not join them.
    """
    edges, areas = np.reshape(boxes, (-1, 4)), np.array([*map(area, boxes)])
    waiting = [np.flatnonzero(areas)]
    while waiting:
        among = waiting.pop()
        for members in (among[each] for each in _clusters(edges[among], _PIECE_GAP_PT)):
            is_backdrop = areas[members] >= _BACKDROP_SHARE * area(bounds(edges[members]))
            if is_backdrop.sum() == 1:
                waiting.append(members[~is_backdrop])
            elif len(members) > 1:
                yield sorted(members.tolist())


def _drawn_cells(graphics: Image.Image) -> Array:
    """bool `(rows, columns)`: the cells that hold a curve, a slant or a texture.

    The mixed second derivative is zero along horizontal and vertical edges, and in a gradient.
    """
    rows, columns = graphics.height // _CELL, graphics.width // _CELL
    red, green, blue = (np.asarray(channel, np.int16) for channel in graphics.split())
    grey = np.pad(red + 2 * green + 4 * blue, ((0, 1), (0, 1)), "edge")
    is_bent = np.abs(np.diff(np.diff(grey, axis=0), axis=1)) > 7 * _VISIBLE_LEVELS
    cells = is_bent[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, columns, _CELL)
    bent_rows, bent_columns = cells.any(axis=3).sum(axis=1), cells.any(axis=1).sum(axis=2)
    return np.asarray(np.minimum(bent_rows, bent_columns) >= _BENT_LINES)


def _clusters(boxes: Array, gap: float) -> Iterator[Array]:
    """Indices into `(boxes, 4)`, in reading order, by an XY-cut along gutters wider than `gap`."""
    waiting = [np.arange(len(boxes))] if len(boxes) else []
    while waiting:
        members = waiting.pop()
        for axis in (1, 0):
            members = members[np.argsort(boxes[members, axis])]
            reached = np.maximum.accumulate(boxes[members, axis + 2])
            if (cuts := np.flatnonzero(boxes[members[1:], axis] > reached[:-1] + gap)).size:
                waiting += reversed(np.split(members, cuts + 1))
                break
        else:
            yield members
