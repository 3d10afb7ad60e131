"""Measuring which part of each embedded picture a drawing shows, and how large.

The drawing is rendered with a chart in each picture's place, whose colours are its coordinates.
That measures transforms, viewports, clips and patterns alike.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.coverage import Box
from tilegate.imaging.frames import Size

MOST_CHARTS = 255
_CELLS = 64
"""Along each side of a chart."""
_LEVELS_A_CELL = 256 // _CELLS
_CHART_SIDE = 128


@dataclass(frozen=True)
class Exposure:
    box: Box
    """The part that is shown, in fractions of the picture."""
    scale: float
    """Pixels of the rendering for each pixel of the picture, where it is shown largest."""
    share: float
    """The fraction of the rendering that one copy of the picture covers."""


def chart(number: int, size: Size) -> Image.Image:
    """Red is the column, green the row, and blue the picture's number, counted from 1."""
    stretch = min(max(sqrt(size[0] / size[1]), 1 / _CHART_SIDE), _CHART_SIDE)
    width, height = round(_CHART_SIDE * stretch), round(_CHART_SIDE / stretch)
    pixels = np.full((height, width, 3), number, np.uint8)
    pixels[..., 0] = np.arange(width) * _CELLS // width * _LEVELS_A_CELL + 1
    pixels[..., 1] = (np.arange(height) * _CELLS // height * _LEVELS_A_CELL + 1)[:, None]
    return Image.fromarray(pixels)


def measure(rendering: Image.Image, sizes: dict[int, Size]) -> dict[int, Exposure]:
    """The exposure of each picture whose chart is in the rendering, by the picture's number."""
    pixels = np.asarray(rendering.convert("RGBA"))
    numbers = np.where(pixels[..., 3] == 255, pixels[..., 2], 0).astype(np.intp)
    columns, rows = pixels[..., 0] // _LEVELS_A_CELL, pixels[..., 1] // _LEVELS_A_CELL
    places = (numbers * _CELLS + rows) * _CELLS + columns
    counts = np.bincount(places.ravel(), minlength=(max(sizes, default=0) + 1) * _CELLS**2)
    cell_widths, cell_heights = _cell_sides(numbers, columns), _cell_sides(numbers, rows)
    found = {}
    for number, (width, height) in sizes.items():
        cells = counts[number * _CELLS**2 : (number + 1) * _CELLS**2].reshape(_CELLS, _CELLS)
        down, across = np.nonzero(cells)
        if not len(down):
            continue
        edges = np.array([across.min(), down.min(), across.max() + 1, down.max() + 1]) / _CELLS
        cell_width, cell_height = cell_widths[number], cell_heights[number]
        largest = sqrt(cells.max() / (width * height))
        scale = _CELLS * max(cell_width / width, cell_height / height, largest)
        share = min(len(down) * cell_width * cell_height, cells.sum()) / numbers.size
        found[number] = Exposure(tuple(edges.tolist()), float(scale), float(share))
    return found


def _cell_sides(numbers: Array, cells: Array) -> Array:
    """`(256,)`: for each picture, the mean pixels from one cell to the next.

    Both arguments are `(height, width)`. `cells` holds either the columns or the rows.
    """
    rates = []
    for owners, steps in ((numbers, cells), (numbers.T, cells.T)):
        is_step = (owners[1:] == owners[:-1]) & (steps[1:] != steps[:-1])
        rates.append(np.bincount(owners[1:][is_step], minlength=256))
    area = np.bincount(numbers.ravel(), minlength=256)
    return np.asarray(area / np.maximum(np.hypot(*rates), 1))
