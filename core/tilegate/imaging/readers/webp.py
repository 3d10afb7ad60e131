"""WebP, still and animated."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace

from PIL.WebPImagePlugin import WebPImageFile

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.imaging import limits
from tilegate.imaging.frames import Frame, Reading, Size, joined
from tilegate.imaging.orientation import read_orientation
from tilegate.imaging.readers.sequence import sequence


def size(data: bytes) -> Size:
    if data[12:16] == b"VP8 ":
        width, height = struct.unpack_from("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("3s3s", data, 24)
    return int.from_bytes(width, "little") + 1, int.from_bytes(height, "little") + 1


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    limits.check_pixels(size(data))  # opening the file allocates two canvases
    image = WebPImageFile(io.BytesIO(_completed(data)))
    orientation = read_orientation(image.info.get("exif"))
    for frame in sequence(image, reading):
        yield frame
        if orientation != 1:  # Chromium ignores it in WebP, and photo viewers do not
            yield replace(frame, name=joined(frame.name, "turned"), orientation=orientation)


def _completed(data: bytes) -> bytes:
    """libwebp refuses truncated files, so pad a cut-off first frame and drop a later one."""
    end = min(len(data), int.from_bytes(data[4:8], "little") + 8)
    at, count, pieces = 12, 0, 0
    while at + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, at)
        following = at + 8 + length + length % 2
        is_first_picture = kind in (b"VP8 ", b"VP8L", b"ANMF") and not count
        if following > end + 1 and not is_first_picture:
            break
        at, count, pieces = following, count + (kind == b"ANMF"), pieces + 1
        limits.check_frames(count)
        limits.check_pieces(pieces)
    if at > MAX_IMAGE_BYTES:
        raise ValueError("impossible chunk length")
    return b"RIFF" + struct.pack("<I", at - 8) + data[8:at].ljust(at - 8, b"\0")
