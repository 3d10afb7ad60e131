"""The nested boxes that AVIF, HEIC, JPEG XL and MP4 files are made of."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tilegate.imaging.limits import check_pieces, check_pixels


class IsoBox(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int
    """Past the end of the data, if the file is cut short."""


def box_at(data: bytes, start: int, parent_end: int) -> IsoBox:
    """As its header states it, so a damaged one may end before its body begins."""
    length, body = int.from_bytes(data[start : start + 4]), start + 8
    if length == 1:
        length, body = int.from_bytes(data[body : body + 8]), body + 8
    return IsoBox(
        data[start + 4 : start + 8], start, body, start + length if length else parent_end
    )


def boxes(data: bytes, *path: bytes) -> Iterator[IsoBox]:
    """The boxes inside the first box at `path`, or the outermost ones."""
    at, end = 0, len(data)
    if path:
        parent = next((box for box in boxes(data, *path[:-1]) if box.kind == path[-1]), None)
        if parent is None:
            return
        at, end = parent.body + (4 if parent.kind == b"meta" else 0), min(parent.end, end)
    count = 0
    while at + 8 <= end:
        box = box_at(data, at, end)
        box = box._replace(end=max(box.body, box.end))
        yield box
        # A box counts as 8 pieces, because one file is walked several times.
        at, count = box.end, count + 8
        check_pieces(count)


def properties(data: bytes, kind: bytes) -> list[bytes]:
    """The bodies of one kind of property, over all the items of an AVIF or HEIC file."""
    found = boxes(data, b"meta", b"iprp", b"ipco")
    return [data[box.body : box.end] for box in found if box.kind == kind]


def check_item_sizes(data: bytes) -> None:
    """Call before a library opens the file, which would report a huge picture as damaged."""
    for body in properties(data, b"ispe"):
        check_pixels(struct.unpack_from(">II", body, 4))
