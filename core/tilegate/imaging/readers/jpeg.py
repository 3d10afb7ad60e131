"""JPEG, decoded at the smallest scale that the views allow."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from PIL.JpegImagePlugin import JpegImageFile

from tilegate.errors import ImageError
from tilegate.image_formats import sniff
from tilegate.imaging import limits
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.orientation import read_orientation, upright_size
from tilegate.imaging.readers.partial import load

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _EXIF, _PROFILE = 0xDA, 0xE1, 0xE2
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), (0xC3,)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TABLES = (0xC4, 0xCC, 0xDB, 0xDD)
_COLOUR_SPACES = {0xE0: b"JFIF\0", 0xEE: b"Adobe"}
_ARITHMETIC_WORK = 30
"""The work charged per byte of arithmetic coding, which is several times slower than Huffman."""


@dataclass
class _Header:
    essentials: list[bytes] = field(default_factory=list)
    """The segments that decoding needs. Pillow's parser is slow on the others, and warns."""
    process: int = 0
    bits: int = 0
    size: Size = (0, 0)
    components: int = 0
    exif: bytes | None = None
    profile_parts: list[bytes] = field(default_factory=list)
    first_scan: int = 0

    @property
    def profile(self) -> bytes:
        return b"".join(part[2:] for part in sorted(self.profile_parts))


@dataclass(frozen=True)
class PlainJpeg:
    stream: bytes
    """Without metadata, so that no decoder applies the orientation by itself."""
    size: Size
    orientation: int
    profile: bytes
    reduced: int
    """The factor by which `frames` would shrink it while decoding."""


def size(data: bytes) -> Size:
    header = _header(data)
    return upright_size(header.size, read_orientation(header.exif))


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    header = _header(data)
    if header.bits != 8 or header.process not in (*_SEQUENTIAL, *_PROGRESSIVE, *_LOSSLESS):
        raise ImageError("only 8-bit, non-hierarchical JPEG can be read", "unsupported")
    if header.process in _LOSSLESS and header.components == 3 and b"JFIF" in header.essentials[0]:
        raise ImageError("lossless JPEG in YCbCr cannot be read", "unsupported")
    if header.size[1] == 0:
        raise ImageError("the JPEG file does not give its height at the start", "unsupported")
    yield _decode(_stream(data, header, reading), header, reading, reading.reduction(header.size))


def _decode(stream: bytes, header: _Header, reading: Reading, allowed_reduction: float) -> Frame:
    image = _open(stream, header)
    image.decodermaxblock = len(stream)  # arithmetic decoding cannot resume between blocks
    reduced = 1
    if header.process not in _LOSSLESS:
        width, height = header.size
        reduced = _reduction(allowed_reduction)
        image.draft(None, (width // reduced, height // reduced))
    image.tile = [image.tile[0]._replace(extents=(0, 0, *image.size))]  # `_open` may resize it
    load(image, reading)
    profile = header.profile
    return Frame(
        eight_bit(image, profile),
        orientation=read_orientation(header.exif),
        profile=profile,
        reduced=reduced,
        full_size=header.size,
        decode_again=partial(_decode, stream, header, reading),
    )


def plain_jpeg(data: bytes, reading: Reading) -> PlainJpeg | None:
    """None unless every decoder reads the file alike. It is checked against the limits too."""
    with suppress(ImageError, ValueError, LookupError, struct.error):
        limits.check_bytes(len(data))
        header = _header(data) if sniff(data) == "JPEG" else _Header()
        is_usual = (
            header.process in (0xC0, 0xC2) and header.bits == 8 and header.components in (1, 3)
        )
        # Adobe's segment can change the colour space. Transform 1 is the usual YCbCr.
        is_ycbcr = all(segment[15] == 1 for segment in header.essentials if segment[1] == 0xEE)
        if is_usual and is_ycbcr and data.endswith(_END):
            stream, orientation = _stream(data, header, reading), read_orientation(header.exif)
            reduced = _reduction(reading.reduction(header.size))
            return PlainJpeg(stream, header.size, orientation, header.profile, reduced)
    return None


def _reduction(allowed: float) -> int:
    return next((factor for factor in (8, 4, 2) if factor <= allowed), 1)


def _stream(data: bytes, header: _Header, reading: Reading) -> bytes:
    """The file without its metadata, once it has passed the limits."""
    scans = memoryview(data)[header.first_scan : _admit(data, header, reading)]
    # An added end marker makes libjpeg return what it has decoded of a truncated file.
    return b"".join((_START, *header.essentials, scans, _END))


def _open(stream: bytes, header: _Header) -> JpegImageFile:
    if header.size[0] * header.size[1] <= limits.MAX_PIXELS:
        return JpegImageFile(io.BytesIO(stream))
    # Pillow 13.1 refuses a 200-megapixel phone photo, although we decode it at a reduced size.
    # Its header parser therefore gets a size of 1 by 1, and libjpeg gets the real stream.
    frame = next(segment for segment in header.essentials if segment[1] == header.process)
    image = JpegImageFile(io.BytesIO(stream.replace(frame, frame[:5] + b"\0\1\0\1" + frame[9:], 1)))
    image.fp, image._size = io.BytesIO(stream), header.size
    return image


def _admit(data: bytes, header: _Header, reading: Reading) -> int:
    """Check the limits, and return where the usable data ends."""
    if header.process > 0xC8:
        reading.spend(len(data) * _ARITHMETIC_WORK)
    if header.process in _SEQUENTIAL and data[header.first_scan + 4] == header.components:
        reading.admit(header.size, limit=limits.MAX_JPEG_PIXELS)
        return len(data)
    reading.admit(header.size)
    scans = 0
    for marker, start, end in limits.counted(_segments(data, header.first_scan)):
        if end > len(data):
            return start
        if marker == _SCAN:
            scans += 1
            reading.spend(header.size[0] * header.size[1] // 4)
        if scans > limits.MAX_SCANS:
            raise limits.too_much_work(f"the JPEG file has more than {limits.MAX_SCANS} scans")
    return len(data) - data.endswith(b"\xff")


def _segments(data: bytes, at: int) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end. Bytes between segments are skipped."""
    while (found := _MARKER.search(data, at)) and found[0] != _END:
        start = found.start()
        at = start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4]))
        yield data[start + 1], start, at


def _header(data: bytes) -> _Header:
    header = _Header()
    for marker, start, end in limits.counted(_segments(data, len(_START))):
        body = data[start + 4 : end]
        if marker == _SCAN and header.process and end < len(data):
            header.first_scan = start
            return header
        if marker in _FRAMES:
            if header.process:
                break
            header.process = marker
            header.bits, height, width, header.components = struct.unpack_from(">BHHB", body)
            header.size = width, height
            header.essentials.append(data[start:end])
        elif marker in _TABLES or (
            marker in _COLOUR_SPACES and len(body) >= 12 and body[:5] == _COLOUR_SPACES[marker]
        ):
            header.essentials.append(data[start:end])
            if len(header.essentials) > limits.MAX_SCANS:
                raise limits.too_much_work("the JPEG file has too many tables")
        elif marker == _EXIF and body.startswith(b"Exif\0") and not header.exif:
            header.exif = body[6:]
        elif marker == _PROFILE and body.startswith(b"ICC_PROFILE\0"):
            header.profile_parts.append(body[12:])
    raise ValueError("no frame header and scan")
