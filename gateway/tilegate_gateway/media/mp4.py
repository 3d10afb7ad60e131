"""The boxes of an MP4 file (ISO/IEC 14496-12), which may be cut off anywhere."""

from collections.abc import Iterator

from tilegate.imaging.readers.boxes import IsoBox, box_at

_MOST_BOXES = 256
"""Side by side. More would only cost time, since what we look for is among the first few."""


def boxes(data: bytes, start: int = 0, end: int | None = None) -> Iterator[IsoBox]:
    end = len(data) if end is None else min(end, len(data))
    for _ in range(_MOST_BOXES):
        box = box_at(data, start, end)
        if box.body > min(end, box.end):
            return
        yield box
        start = box.end


def find(data: bytes, parent: IsoBox | None, *path: bytes) -> IsoBox | None:
    """The first box at a path of names below `parent`, or with None below the top level."""
    for name in path:
        if not (parent := next(children(data, parent, name), None)):
            return None
    return parent


def children(data: bytes, parent: IsoBox | None, name: bytes) -> Iterator[IsoBox]:
    inside = boxes(data, parent.body, parent.end) if parent else boxes(data)
    return (box for box in inside if box.kind == name)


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
    is_wide = frames.body - frames.start > 8
    at, width = (frames.start + 8, 8) if is_wide else (frames.start, 4)
    size = (len(start) - frames.start).to_bytes(width)
    return b"".join((start[:at], size, start[at + width :], tail))
