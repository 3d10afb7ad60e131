"""JPEG XL, through the `jxl` extra. Its library cannot read only the header, so we do."""

from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image

from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.orientation import upright_size
from tilegate.imaging.readers import jpeg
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
    from pillow_jxl import Decoder  # its Pillow plug-in cannot load under Pillow 13.1

    is_jpeg, info, decoded, profile, *_ = Decoder()(data)
    reading.has_gaps |= header.may_be_animated  # the library gives one frame
    if is_jpeg:  # a losslessly recompressed JPEG, for which the library returns the original file
        yield from jpeg.frames(bytes(decoded), reading)
        return
    mode = "F" if info.mode == "F;16" else info.mode  # the library widens half floats
    image = Image.frombytes(mode, (info.width, info.height), decoded)  # already upright
    yield Frame(eight_bit(image), profile=profile)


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
