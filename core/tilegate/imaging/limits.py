"""Resource limits for one file. Each is checked before the memory or time is spent."""

import io
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.errors import ImageError

MAX_PIXELS = 80_000_000
"""In one frame or page."""
MAX_JPEG_PIXELS = 210_000_000
"""In a baseline JPEG, which libjpeg decodes directly at a reduced size."""
MAX_SIDE = 2**20
"""Pillow keeps a pointer for each row, so a thin picture costs more than its pixels."""
MAX_FRAMES = 5_000
MAX_PAGES = 500
MAX_WORK = 600_000_000
"""Pixels over all frames, pages and embedded pictures."""
MAX_PIECES = 400_000
"""Chunks, blocks, boxes or elements: each costs a Python loop iteration, however small it is."""
MAX_SCANS = 100
"""Passes over a progressive JPEG. Chromium stops there too."""
MAX_PROFILE_BYTES = 4 * 2**20
"""A larger colour profile is ignored."""

Piece = TypeVar("Piece")


def check_bytes(count: int) -> None:
    if count == 0:
        raise ImageError("the file is empty", "empty")
    if count > MAX_IMAGE_BYTES:
        message = f"the file has {count:,} bytes; the limit is {MAX_IMAGE_BYTES:,}"
        raise ImageError(message, "too_many_bytes")


def check_pixels(size: tuple[int, int], limit: int = MAX_PIXELS) -> int:
    """The number of pixels in a picture of this size, if it is within the limits."""
    width, height = size
    if min(size) <= 0:
        raise ImageError("the picture has no width or no height", "damaged")
    if width * height > limit or max(size) > MAX_SIDE:
        message = (
            f"the picture is {width:,} by {height:,} pixels; "
            f"the limit is {limit:,} in all and {MAX_SIDE:,} a side"
        )
        raise ImageError(message, "too_many_pixels")
    return width * height


def check_frames(count: int, limit: int = MAX_FRAMES) -> None:
    if count > limit:
        raise ImageError(f"the file has more than {limit:,} frames or pages", "too_many_frames")


def check_pieces(count: int) -> None:
    if count > MAX_PIECES:
        raise too_much_work(f"the file is made of more than {MAX_PIECES:,} pieces")


def too_much_work(message: str) -> ImageError:
    return ImageError(message, "too_much_work")


def counted(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for count, piece in enumerate(pieces, 1):
        check_pieces(count)
        yield piece


class CountedFile(io.BytesIO):
    """A file that allows `MAX_PIECES` reads, to bound Pillow's pure-Python parsers."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        check_pieces(self._reads)
        return super().read(size)
