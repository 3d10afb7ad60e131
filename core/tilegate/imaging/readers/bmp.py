"""BMP."""

import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from tilegate.errors import ImageError
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.limits import CountedFile
from tilegate.imaging.readers.partial import load

_PLAIN, _RUNS, _FIELDS, _FIELDS_WITH_ALPHA = 0, (1, 2), 3, 6
_INFO = 14
"""The offset of the info header."""
_RUN_WORK = 40
"""The work charged per pixel of a run-length file, which Pillow decodes in Python."""


def size(data: bytes) -> Size:
    width, height = struct.unpack_from("<HH" if data[_INFO] == 12 else "<ii", data, _INFO + 4)
    return width, abs(height)


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    width, height = size(data)
    reading.admit((width, height))
    header = data[_INFO]
    bits, compression = struct.unpack_from("<HI", data, _INFO + 14) if header > 16 else (0, _PLAIN)
    if compression in _RUNS:
        reading.spend(width * height * _RUN_WORK)
    elif compression not in (_PLAIN, _FIELDS, _FIELDS_WITH_ALPHA):
        raise ImageError("the BMP file holds a JPEG or a PNG, or is damaged", "unsupported")

    has_alpha = header >= 56 or compression == _FIELDS_WITH_ALPHA
    alpha = struct.unpack_from("<I", data, _INFO + 52)[0] if has_alpha else 0
    if bits in (16, 32) and compression in (_FIELDS, _FIELDS_WITH_ALPHA):
        image = _unpack(data, bits, (*struct.unpack_from("<3I", data, _INFO + 40), alpha))
    elif bits == 32 and alpha:  # Chromium applies this alpha; no public test file has it
        image = _unpack(data, bits, (0xFF0000, 0xFF00, 0xFF, alpha))
    else:
        image = file = BmpImageFile(CountedFile(data))
        load(file, reading)
    yield Frame(opaque_if_unset(eight_bit(image)), profile=_profile(data))


def opaque_if_unset(image: Image.Image) -> Image.Image:
    """All-zero alpha was never filled in. 4 of 30 public BMP test files need this."""
    return image.convert("RGB") if image.mode == "RGBA" and not image.getbbox() else image


def _unpack(data: bytes, bits: int, masks: tuple[int, ...]) -> Image.Image:
    """Pillow refuses or misreads some channel masks. 3 of 30 public test files need this."""
    width, height = size(data)
    start, stride = int.from_bytes(data[10:14], "little"), (width * bits + 31) // 32 * 4
    rows = min(height, (len(data) - start) // stride)
    if rows <= 0:
        raise ValueError("no pixels")
    words = np.frombuffer(data, f"<u{bits // 8}", rows * stride * 8 // bits, start)
    words = words.reshape(rows, -1)[:, :width].astype(np.uint32)
    pixels = np.zeros((height, width, 4), np.uint8)
    for channel, mask in enumerate(masks):
        if mask:
            pixels[:rows, :, channel] = (words & mask).astype(np.float32) * (255 / mask) + 0.5
    is_top_down = data[_INFO + 11] >= 128
    return Image.fromarray(pixels if is_top_down else pixels[::-1])


def _profile(data: bytes) -> bytes | None:
    if data[_INFO] < 124 or data[_INFO + 56 : _INFO + 60] != b"DEBM":
        return None
    start, length = struct.unpack_from("<II", data, _INFO + 112)
    return data[_INFO + start : _INFO + start + length]
