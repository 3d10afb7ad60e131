"""The two kinds of segment of fragmented MP4 and WebM. A fragment needs its init segment."""

import re
from typing import NamedTuple

from tilegate.imaging.readers.boxes import IsoBox
from tilegate.media import sniff_media
from tilegate_gateway.media import mp4

_LARGEST_INIT_BYTES = 2**16
_FRAGMENT_STARTS = (b"styp", b"sidx", b"moof", b"emsg", b"prft")
_CLUSTER = b"\x1f\x43\xb6\x75"
_WEBM_TRACK = frozenset([-1])
"""A WebM stream has one track, whose number we need not read."""
_WEBM_VIDEO_CODEC = re.compile(rb"\x86.V_", re.DOTALL)
_WEBM_KEY_FRAME = re.compile(rb"\x9d\x01\x2a|\x49\x83\x42|\x81\0\0\x80(?:\x12\0)?\x0a")
"""The start of one in VP8, VP9 and AV1."""
_NOT_A_KEY_FRAME = 0x10000


class Init(NamedTuple):
    data: bytes
    tracks: frozenset[int]
    video_tracks: frozenset[int]


class Fragment(NamedTuple):
    tracks: frozenset[int]
    is_surely_video: bool
    """Sound has no frames that depend on others."""


def is_fragment(start: bytes) -> bool:
    return start.startswith(_CLUSTER) or (start[:1] == b"\0" and start[4:8] in _FRAGMENT_STARTS)


def is_segment(start: bytes) -> bool:
    """Whether a later piece of a file begins a segment, which can be judged by itself."""
    return is_fragment(start) or sniff_media(start) == "MPEGTS"


def has_no_frames(data: bytes) -> bool:
    """Whether it is only an init segment, a table of segments, or both."""
    if sniff_media(data) == "MATROSKA":
        return len(data) <= _LARGEST_INIT_BYTES and _CLUSTER not in data
    found = list(mp4.boxes(data))
    names = {box.kind for box in found}
    table_bytes = sum(box.end - box.start for box in found if box.kind == b"sidx")
    return (
        bool(read_init(data) or names == {b"sidx"})
        and b"mdat" not in names
        and len(data) - table_bytes <= _LARGEST_INIT_BYTES
    )


def read_init(start: bytes) -> Init | None:
    """The init segment with which a file begins, if it has one."""
    start = start[:_LARGEST_INIT_BYTES]
    if sniff_media(start) == "MATROSKA":
        header = start.partition(_CLUSTER)[0]
        has_video = _WEBM_VIDEO_CODEC.search(header)
        return Init(header, _WEBM_TRACK, _WEBM_TRACK if has_video else frozenset())
    index = mp4.find(start, None, b"moov")
    if not index or index.end > len(start) or not mp4.find(start, index, b"mvex"):
        return None
    tracks = dict(_track(start, track) for track in mp4.children(start, index, b"trak"))
    video_tracks = frozenset(number for number, is_video in tracks.items() if is_video)
    return Init(start[: index.end], frozenset(tracks), video_tracks)


def read_fragment(data: bytes) -> Fragment:
    if data.startswith(_CLUSTER):
        return Fragment(_WEBM_TRACK, bool(_WEBM_KEY_FRAME.search(data, 0, 64)))
    header = mp4.find(data, None, b"moof")
    runs = list(mp4.children(data, header, b"traf")) if header else []
    headers = filter(None, (mp4.find(data, run, b"tfhd") for run in runs))
    tracks = frozenset(mp4.number(data, each.body + 4) for each in headers)
    return Fragment(tracks, any(_has_dependent_frames(data, run) for run in runs))


def _track(data: bytes, track: IsoBox) -> tuple[int, bool]:
    """Its number, and whether it is video."""
    header, handler = mp4.find(data, track, b"tkhd"), mp4.find(data, track, b"mdia", b"hdlr")
    if not header or not handler:
        return 0, True
    has_wide_times = mp4.number(data, header.body) >> 24
    number = mp4.number(data, header.body + (20 if has_wide_times else 12))
    return number, data.startswith(b"vide", handler.body + 8)


def _has_dependent_frames(data: bytes, run: IsoBox) -> bool:
    """By the flags of the second sample. Each bit of a box's own flags announces a field."""
    header, samples = mp4.find(data, run, b"tfhd"), mp4.find(data, run, b"trun")
    if not header or not samples:
        return False
    fields, defaults = mp4.number(data, samples.body), mp4.number(data, header.body)
    if fields & 0x400:
        at = samples.body + 8 + 4 * ((fields & 0xF05).bit_count() + (fields & 0x300).bit_count())
    elif defaults & 0x20:
        at = header.body + 8 + 8 * (defaults & 1) + 4 * (defaults & 0x1A).bit_count()
    else:
        return bool(fields & 4)  # the first sample differs from the others
    return bool(mp4.number(data, at) & _NOT_A_KEY_FRAME)
