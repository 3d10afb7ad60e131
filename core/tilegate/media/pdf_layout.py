"""Where on a page the drawings are, and which pictures are pieces of a larger one."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.coverage import Box
from tilegate.imaging.detail import is_flat

_CELL = 8
"""In pixels of the rendered page, which are about a point each."""
_DRAWING_GAP, _SMALLEST_DRAWING = 32, 24
_FEWEST_CELLS = 6
_CURVED_LINES = 3
"""Where two rules cross or a box has its corner, only two rows and two columns of a cell bend."""
_SHORTEST_CURVE = 12
"""Adjacent rows or columns that all bend. Double rules, bullets and rounded corners have fewer."""
_MOST_TABLE_BENDS = 24
"""A table has few colours, so its corners have few sizes of bend. Pixel art has many."""
_CLEAR_BEND = 6
"""In levels of grey. A gradient bends by less."""
_INNER_SHARE = 1 / 2
"""An area within another gets a view of its own if it fills less than this."""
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
    """In pixels. `graphics` is a page rendered without text or anti-aliasing.

    Boxes, tables and upright gradients are not drawings, but count as part of one beside them.
    """
    grey = np.pad(np.asarray(graphics.convert("L"), np.int16), (0, 1), "edge")
    down, across = np.diff(grey, axis=0), np.diff(grey[:-1], axis=1)
    # The mixed second derivative is zero along horizontal and vertical edges and gradients.
    bends = np.abs(np.diff(down, axis=1))
    if not (cores := list(_cores(bends))):
        return
    is_edge = (down[:, :-1] != 0) | (across != 0) | (bends > 0)
    for figure in _areas(is_edge, (0, 0, *graphics.size), _marked_cells):
        if inside := [core for core in cores if area(intersection(core, figure))]:
            yield figure
            for core in inside:
                is_fragment = len(inside) > 1 and is_flat(graphics.crop(core))
                if area(core) < _INNER_SHARE * area(figure) and not is_fragment:
                    yield core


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


def _cores(bends: Array) -> Iterator[Box]:
    """The areas with curves, shading or many colours. `bends` is `(height, width)`."""
    for box in _areas(bends, (0, 0, bends.shape[1], len(bends)), _marked_cells):
        is_colourful = np.count_nonzero(np.bincount(_crop(bends, box).ravel())) > _MOST_TABLE_BENDS
        if is_colourful or any(_curved_areas(bends, box)):
            yield box
            # A table or a slanted gradient must not hide a small drawing that lies in it.
            for inner in _curved_areas(bends > _CLEAR_BEND, box):
                if area(inner) < _INNER_SHARE * area(box):
                    yield inner


def _curved_areas(bends: Array, within: Box) -> Iterator[Box]:
    for box in _areas(bends, within, _curved_cells):
        # Each row or column becomes one byte, so a run of them is a substring.
        lines = (_crop(bends, box).any(axis=axis).tobytes() for axis in (0, 1))
        if any(b"\1" * _SHORTEST_CURVE in is_bent for is_bent in lines):
            yield box


def _areas(pixels: Array, within: Box, choose: Callable[[Array], Array]) -> Iterator[Box]:
    """The bounds of the non-zero `pixels` in each cluster of chosen cells, unless it is small."""
    rows, columns = np.nonzero(choose(_cells(_crop(pixels, within) != 0)))
    cells = np.column_stack([columns, rows, columns + 1, rows + 1]) * _CELL + within[:2] * 2
    for members in _clusters(cells, _DRAWING_GAP):
        left, top, _, _ = box = bounds(cells[members])
        if len(members) >= _FEWEST_CELLS and min(sides(box)) >= _SMALLEST_DRAWING:
            xs, ys = (np.flatnonzero(_crop(pixels, box).any(axis=axis)).tolist() for axis in (0, 1))
            yield left + xs[0], top + ys[0], left + xs[-1] + 1, top + ys[-1] + 1


def _crop(pixels: Array, box: Box) -> Array:
    left, top, right, bottom = map(int, box)
    return pixels[top:bottom, left:right]


def _cells(pixels: Array) -> Array:
    """From `(height, width)` to `(rows, _CELL, columns, _CELL)`."""
    padded = np.pad(pixels, [(0, -length % _CELL) for length in pixels.shape])
    return padded.reshape(len(padded) // _CELL, _CELL, -1, _CELL)


def _marked_cells(cells: Array) -> Array:
    return np.asarray(cells.any(axis=1).any(axis=2))


def _curved_cells(cells: Array) -> Array:
    bent_rows, bent_columns = cells.any(axis=3).sum(axis=1), cells.any(axis=1).sum(axis=2)
    return np.asarray(np.minimum(bent_rows, bent_columns) >= _CURVED_LINES)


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
