"""HEIC, through the `heic` extra."""

import io
from collections.abc import Iterator
from typing import cast

from PIL import Image
from pillow_heif import open_heif

from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size, frame_name, page_place
from tilegate.imaging.limits import MAX_PAGES, check_frames
from tilegate.imaging.readers.boxes import boxes, check_item_sizes


def size(data: bytes) -> Size:
    width, height = open_heif(io.BytesIO(data)).size
    return width, height


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    check_item_sizes(data)
    file = open_heif(io.BytesIO(data))
    count, primary = len(file), file.primary_index
    check_frames(count, MAX_PAGES)
    pages = sorted(enumerate(file), key=lambda page: page[0] != primary)
    del file  # each page keeps its pixels, so only `pages` may hold them
    for _, page in pages:
        reading.admit(page.size)
    reading.has_gaps |= any(box.kind == b"moov" for box in boxes(data))  # a video track
    while pages:
        index, page = pages.pop(0)
        pixels = page.data  # decoding applies the orientation, and can change the size
        image = Image.frombytes(page.mode, page.size, pixels, "raw", page.mode, page.stride)
        name, place = frame_name(index, count, "page"), page_place(index, count)
        profile = cast(bytes | None, page.info.get("icc_profile"))
        yield Frame(eight_bit(image), name, profile=profile, count=count, place=place)
