"""The nested boxes that AVIF, HEIC and JPEG XL files are made of."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tilegate.imaging.limits import check_pieces


class Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int
    """Past the end of the data, if the file is cut short."""


def boxes(data: bytes, *path: bytes) -> Iterator[Box]:
    """The boxes inside the first box at `path`, or the outermost ones."""
    at, end = 0, len(data)
    if path:
        parent = next((box for box in boxes(data, *path[:-1]) if box.kind == path[-1]), None)
        if parent is None:
            return
        at, end = parent.body + (4 if parent.kind == b"meta" else 0), min(parent.end, end)
    count = 0
    while at + 8 <= end:
        length, kind = struct.unpack_from(">I4s", data, at)
        body = at + 8
        if length == 1:
            length, body = int.from_bytes(data[body : body + 8]), body + 8
        box = Box(kind, at, body, max(body, at + length) if length else end)
        yield box
        # Several walks are made over one file, so each counts for more.
        at, count = box.end, count + 8
        check_pieces(count)
