"""The boxes of an MP4 file (ISO/IEC 14496-12), which may be cut off anywhere."""

from collections.abc import Iterator
from typing import NamedTuple

_MOST_BOXES = 256
"""Side by side. More would only cost time, since what we look for is among the first few."""


class Box(NamedTuple):
    name: bytes
    start: int
    content: int
    end: int
    """It lies past the end of the data, if that is cut off."""


def boxes(data: bytes, start: int = 0, end: int | None = None) -> Iterator[Box]:
    end = len(data) if end is None else min(end, len(data))
    for _ in range(_MOST_BOXES):
        size, content = number(data, start), start + 8
        if size == 1:
            size, content = int.from_bytes(data[content : content + 8]), content + 8
        size = size or end - start
        if content > end or start + size < content:
            return
        yield Box(data[start + 4 : start + 8], start, content, start + size)
        start += size


def find(data: bytes, parent: Box | None, *path: bytes) -> Box | None:
    """The first box at a path of names below `parent`, or with None below the top level."""
    for name in path:
        if not (parent := next(children(data, parent, name), None)):
            return None
    return parent


def children(data: bytes, parent: Box | None, name: bytes) -> Iterator[Box]:
    inside = boxes(data, parent.content, parent.end) if parent else boxes(data)
    return (box for box in inside if box.name == name)


def number(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4])


def index_end(start: bytes) -> int:
    """Where an index ends that comes before the frames. 0 if there is none, or it is no MP4."""
    index = find(start, None, b"moov")
    return index.end if index else 0


def late_index_offset(start: bytes) -> int | None:
    """Where the frames end, in a file whose index must come after them."""
    frames = find(start, None, b"mdat")
    if not frames or frames.end <= len(start) or index_end(start) or find(start, None, b"moof"):
        return None
    return frames.end


def with_late_index(start: bytes, tail: bytes) -> bytes:
    """A file of the first frames and the index. The frames stay at the offsets that it gives."""
    if not (frames := find(start, None, b"mdat")):
        return start
    is_wide = frames.content - frames.start > 8
    at, width = (frames.start + 8, 8) if is_wide else (frames.start, 4)
    size = (len(start) - frames.start).to_bytes(width)
    return b"".join((start[:at], size, start[at + width :], tail))
