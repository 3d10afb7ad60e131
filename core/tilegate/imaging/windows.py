"""Crops to judge beside the whole picture. They depend only on its size, so names are stable."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from tilegate.coverage import Box
from tilegate.geometry import Geometry
from tilegate.imaging.frames import Size

STRIP_ASPECT = 3
"""A picture longer than this many times its width is a strip."""
CLOSE_FROM_SIDE = 400
"""A picture gets close windows only if its short side has at least this many pixels."""
_SQUARISH = 1.5
_WINDOWS = 15
"""With the whole picture, these fill one round of views."""
_LONGEST_WINDOW = 2
_OVERLAP = 1 / 3
_CLOSE_OVERLAP = 1 / 4
_SMALLEST_CLOSE_WINDOW = 200


@dataclass(frozen=True)
class Window:
    name: str
    box: Box

    def matches(self, other: "Window") -> bool:
        """Whether each edge is within a twentieth of the short side from the other's."""
        left, top, right, bottom = self.box
        slack = min(right - left, bottom - top) / 20
        return all(abs(a - b) <= slack for a, b in zip(self.box, other.box, strict=True))


def whole_box(extent: tuple[float, float], geometry: Geometry) -> Box:
    """All of the picture, or the centre that timm keeps, rounded as torchvision rounds it."""
    if geometry.crop is None:
        return 0, 0, *extent
    short = int(geometry.size / geometry.crop)
    spans = []
    for length in extent:
        scaled = max(short, int(short * length / min(extent)))
        start = round((scaled - geometry.size) / 2)
        spans.append(
            (start * length / scaled, min(length, (start + geometry.size) * length / scaled))
        )
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def windows(size: Size, geometry: Geometry, close: bool) -> list[Window]:
    """The parts to judge beside the whole picture: none for an ordinary photo, unless cropped."""
    found = []
    if max(size) > (STRIP_ASPECT if geometry.crop is None else _SQUARISH) * min(size):
        found += _grid("window", size, *_strip_window(size))
    elif whole_box(size, geometry) != (0, 0, *size):
        found.append(Window("uncropped", (0, 0, *size)))
    if close and min(size) >= CLOSE_FROM_SIDE:
        side = _close_side(size)
        found += _grid("close window", size, (side, side), _CLOSE_OVERLAP)
    return found


def _strip_window(size: Size) -> tuple[Size, float]:
    """The window size and overlap. Longer strips get less overlap, and then longer windows."""
    short, long = sorted(size)
    if _count(long, short, 1 / 2) <= _WINDOWS:
        return (short, short), 1 / 2
    fitting = ceil(long / (1 + (_WINDOWS - 1) * (1 - _OVERLAP))) + 1
    length = min(max(fitting, short), _LONGEST_WINDOW * short)
    return (min(length, size[0]), min(length, size[1])), _OVERLAP


def _close_side(size: Size) -> int:
    """The smallest side that needs at most `_WINDOWS` squares, up to 2/3 of the short side."""
    side = min(size) * 2 // 3
    while (smaller := int(side * 0.97)) >= _SMALLEST_CLOSE_WINDOW:
        across, down = (_count(length, smaller, _CLOSE_OVERLAP) for length in size)
        if across * down > _WINDOWS:
            break
        side = smaller
    return side


def _count(length: int, span: int, overlap: float) -> int:
    return ceil((length - span) / (span * (1 - overlap))) + 1


def _starts(length: int, span: int, overlap: float) -> list[int]:
    count = _count(length, span, overlap)
    return [round(index * (length - span) / max(1, count - 1)) for index in range(count)]


def _grid(noun: str, size: Size, window: Size, overlap: float) -> list[Window]:
    width, height = window
    lefts, tops = _starts(size[0], width, overlap), _starts(size[1], height, overlap)
    return numbered(noun, [(x, y, x + width, y + height) for y in tops for x in lefts])


def numbered(noun: str, boxes: Sequence[Box]) -> list[Window]:
    return [Window(f"{noun} {at} of {len(boxes)}", box) for at, box in enumerate(boxes, 1)]
