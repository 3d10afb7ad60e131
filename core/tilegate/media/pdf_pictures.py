"""Choosing what to judge on the pages of a PDF, so that nothing is judged twice."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from hashlib import sha256
from math import prod, sqrt

from PIL import Image

from tilegate.coverage import Box
from tilegate.errors import ImageError
from tilegate.imaging.frames import Size
from tilegate.imaging.limits import check_pixels
from tilegate.imaging.windows import STRIP_ASPECT
from tilegate.media.messages import Gap, Picture, Refusal
from tilegate.media.pdf_layout import area, bounds, find_drawings, find_mosaics, intersection, sides
from tilegate.media.pdf_page import Page, Placement

_MOST_PIXELS = 4_000_000
"""An A4 scan keeps 200 pixels an inch, which a small photo on it needs."""
_FEWEST_PIXELS = 384 * 384
_DRAWING_PIXELS_A_POINT = 2
_FEWEST_SEARCHED_PIXELS = 400_000
_SMALLEST_TILE = 64
_CROPPED_SHARE = 0.6
"""Of the box around a picture. If less is filled and visible, it is cropped or tilted."""
_MOST_STRETCH = 2


class PictureFinder:
    """It remembers what it has sent, so use one for all the pages of a document."""

    def __init__(self) -> None:
        self.refusal: Refusal | None = None
        """Why a picture was left out, if one is past the limits."""
        self.bytes_read = 0
        self._seen: set[Hashable] = set()
        self._counts = Counter[tuple[int, str]]()

    def find(self, page: Page) -> Iterator[Picture | Gap]:
        """Rendered regions come first, because decoding a whole picture changes the page."""
        placements = [each for each in page.placements if self._is_within_limits(each)]
        fragments = set()
        for mosaic in find_mosaics([each.visible for each in placements]):
            if len({placements[index].key for index in mosaic}) > 1:
                fragments |= {index for index in mosaic if _is_fragment(placements[index])}
                yield from self._as_shown(page, [placements[index] for index in mosaic])
        for placement in filter(_looks_different, placements):
            yield from self._as_shown(page, [placement])
        if page.has_graphics:
            yield from self._drawings(page, placements)
        for index, placement in enumerate(placements):
            if index not in fragments:
                yield from self._whole(page, placement)

    def _is_within_limits(self, placement: Placement) -> bool:
        self.bytes_read += placement.stored_bytes
        try:
            check_pixels(placement.size)
        except ImageError as error:
            self.refusal = Refusal(error.message, error.reason)
            return False
        return True

    def _whole(self, page: Page, placement: Placement) -> Iterator[Picture | Gap]:
        if placement.key in self._seen:
            return
        image = page.decode(placement, _scaled(placement.size, 1))
        # The key leaves out the mask and the palette, which are all there is to a blank picture.
        if image is None or not _is_one_colour(image):
            self._seen.add(placement.key)
        if image is None:
            yield Gap()
        else:
            yield from self._unless_sent(page, "picture", image, placement.orientation)

    def _as_shown(self, page: Page, placements: Sequence[Placement]) -> Iterator[Picture]:
        box = bounds([each.visible for each in placements])
        if min(sides(box)) < 1:
            return
        # A blank picture is not in `_seen`, since it may have another mask each time.
        key = tuple((each.key, _relative(each.box, box)) for each in placements)
        if self._seen.issuperset([key, *(each.key for each in placements)]):
            return
        self._seen.add(key)
        zoom = max(sqrt(prod(each.size) / area(each.box)) for each in placements)
        image = page.render(box, _scaled(sides(box), zoom, _FEWEST_PIXELS), placements)
        yield from self._unless_sent(page, "region", image)

    def _drawings(self, page: Page, placements: Sequence[Placement]) -> Iterator[Picture]:
        size = _scaled(sides(page.box), 1, _FEWEST_SEARCHED_PIXELS)
        across, down = (
            points / pixels for points, pixels in zip(sides(page.box), size, strict=True)
        )
        for left, top, right, bottom in find_drawings(page.render_graphics(size)):
            box = left * across, top * down, right * across, bottom * down
            size = _scaled((right - left, bottom - top), _DRAWING_PIXELS_A_POINT, _FEWEST_PIXELS)
            # A picture that is mostly outside is a neighbour or a backdrop, and has its own view.
            inside = [
                each
                for each in placements
                if 2 * area(intersection(each.visible, box)) > area(each.visible)
            ]
            yield from self._unless_sent(page, "drawing", page.render(box, size, inside))

    def _unless_sent(
        self, page: Page, noun: str, image: Image.Image, orientation: int = 1
    ) -> Iterator[Picture]:
        if image.mode == "RGBA" and image.getchannel("A").getextrema()[0] == 255:
            image = image.convert("RGB")
        pixels = image.tobytes()
        if (key := (sha256(pixels).digest(), image.size, orientation)) in self._seen:
            return
        self._seen.add(key)
        self._counts[page.number, noun] += 1
        name = f"page {page.number}, {noun} {self._counts[page.number, noun]}"
        yield Picture(True, name, image.mode, *image.size, pixels, orientation, page=page.number)


def _scaled(extent: tuple[float, float], zoom: float, fewest_pixels: int = 1) -> Size:
    """`extent` times `zoom`, as far as the limits on pixels allow."""
    width, height = extent
    zoom = sqrt(min(max(zoom**2 * width * height, fewest_pixels), _MOST_PIXELS) / (width * height))
    return max(1, round(width * zoom)), max(1, round(height * zoom))


def _relative(box: Box, frame: Box) -> tuple[float, ...]:
    edges = zip(box, frame[:2] * 2, sides(frame) * 2, strict=True)
    return tuple(round((edge - start) / length, 2) for edge, start, length in edges)


def _is_fragment(placement: Placement) -> bool:
    """Whether, as a piece of a mosaic, it is too thin or small to show anything by itself."""
    short, long = sorted(placement.size)
    return short < _SMALLEST_TILE or long > STRIP_ASPECT * short


def _looks_different(placement: Placement) -> bool:
    """Whether the page crops, tilts, stretches or blends it."""
    (width, height), (shown_width, shown_height) = placement.size, placement.shown_size
    less, more = sorted((shown_width * height, shown_height * width))
    filled = min(area(placement.visible), shown_width * shown_height)
    return (
        filled < _CROPPED_SHARE * area(placement.box)
        or more > _MOST_STRETCH * less
        or placement.is_blended
    )


def _is_one_colour(image: Image.Image) -> bool:
    """Wherever it is not fully transparent."""
    visible = image.getchannel("A").point(lambda alpha: 255 * (alpha > 0))
    counts = image.histogram(visible)[: 3 * 256]
    return sum(map(bool, counts)) <= 3
