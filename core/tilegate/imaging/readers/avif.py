"""AVIF, still and animated."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace

from PIL.AvifImagePlugin import AvifImageFile

from tilegate.imaging.frames import Frame, Reading, Size, joined
from tilegate.imaging.orientation import read_orientation, upright_size
from tilegate.imaging.readers.boxes import boxes, check_item_sizes, properties
from tilegate.imaging.readers.sequence import sequence


def size(data: bytes) -> Size:
    image = _open(data)
    return upright_size(image.size, read_orientation(image.info.get("exif")))


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    check_item_sizes(data)
    crops = properties(data, b"clap")
    image = _open(data)
    aperture = _aperture(crops[0], image.size) if crops else None
    for frame in sequence(image, reading, read_orientation(image.info.get("exif"))):
        yield frame
        # Chromium ignores the crop that the format asks for. 2 of 40 public test files have one.
        if aperture:
            yield replace(
                frame, image=frame.image.crop(aperture), name=joined(frame.name, "cropped")
            )


def _open(data: bytes) -> AvifImageFile:
    return AvifImageFile(io.BytesIO(_merge_ipma_boxes(data)))


def _merge_ipma_boxes(data: bytes) -> bytes:
    """Chromium accepts one `ipma` box per item; libavif wants a single one for all items.

    20 of 40 public test files need this. A `free` box pads the result, so no file offset moves.
    """
    tables = [box for box in boxes(data, b"meta", b"iprp") if box.kind == b"ipma"]
    versions = {data[box.body : box.body + 4] for box in tables}
    if len(tables) < 2 or len(versions) > 1:
        return data
    parent = next(box for box in boxes(data, b"meta") if box.kind == b"iprp")
    count = sum(int.from_bytes(data[box.body + 4 : box.body + 8]) for box in tables)
    entries = b"".join(data[box.body + 8 : box.end] for box in tables)
    merged = _box(b"ipma", versions.pop() + struct.pack(">I", count) + entries)
    rebuilt = _box(b"iprp", data[parent.body : tables[0].start] + merged)
    spare = min(parent.end, len(data)) - parent.start - len(rebuilt)
    return data[: parent.start] + rebuilt + _box(b"free", bytes(spare - 8)) + data[parent.end :]


def _box(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(body), kind) + body


def _aperture(clap: bytes, size: Size) -> tuple[int, int, int, int] | None:
    """A `clap` box holds four fractions: a width, a height, and their offsets from the centre."""
    numbers = struct.unpack_from(">8i", clap)
    if not all(numbers[1::2]):
        return None
    width, height, x, y = (numbers[at] / numbers[at + 1] for at in range(0, 8, 2))
    left, top = round((size[0] - width) / 2 + x), round((size[1] - height) / 2 + y)
    right, bottom = left + round(width), top + round(height)
    is_inside = 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
    return (left, top, right, bottom) if is_inside else None
