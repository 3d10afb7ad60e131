"""JPEG XL, through the `jxl` extra. It decodes on opening, so the header is read here."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.orientation import read_orientation, upright_size
from tilegate.imaging.readers.boxes import boxes

_CODESTREAM = b"\xff\x0a"
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_HEADER_BYTES = 64


class _Header(NamedTuple):
    size: Size
    orientation: int = 1
    may_be_animated: bool = False


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")

    def take(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value

    def size(self) -> Size:
        is_small = self.take(1)

        def side() -> int:
            return (
                8 * (self.take(5) + 1) if is_small else self.take((9, 13, 18, 30)[self.take(2)]) + 1
            )

        height = side()
        ratio = _RATIOS.get(self.take(3))
        return height * ratio[0] // ratio[1] if ratio else side(), height


def size(data: bytes) -> Size:
    header = _header(data)
    return upright_size(header.size, header.orientation)


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    header = _header(data)
    reading.admit(header.size)
    from pillow_jxl.JpegXLImagePlugin import JXLImageFile

    image = JXLImageFile(io.BytesIO(data))
    image.load()
    reading.has_gaps |= header.may_be_animated  # the library gives one frame
    # It turns the pixels upright itself, unless the file is a repacked JPEG.
    orientation = read_orientation(image.info.get("exif")) if image.jpeg else 1
    yield Frame(eight_bit(image), orientation=orientation, profile=image.info.get("icc_profile"))


def _header(data: bytes) -> _Header:
    stream = data[:_HEADER_BYTES]
    if not data.startswith(_CODESTREAM):
        skips = {b"jxlc": 0, b"jxlp": 4}
        parts = (box for box in boxes(data) if box.kind in skips)
        stream = b"".join(
            data[box.body + skips[box.kind] : min(box.end, box.body + _HEADER_BYTES)]
            for box in parts
        )
    if not stream.startswith(_CODESTREAM):
        raise ValueError("no codestream")
    bits = _Bits(stream[2:_HEADER_BYTES])
    size = bits.size()
    if bits.take(1) or not bits.take(1):  # all default, or no extra fields
        return _Header(size)
    orientation = bits.take(3) + 1
    if bits.take(1):
        bits.size()  # the intrinsic size
    # The animation flag comes after a preview's header, which is rare enough to leave unread.
    return _Header(size, orientation, bool(bits.take(1) or bits.take(1)))
